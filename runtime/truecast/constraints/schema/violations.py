"""The cases in which a value fails one of a node's own keywords. This is the negation of `schema.keywords`."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import pairwise
from typing import Any

from truecast.constraints.schema.cases import (
    ANY_OF_KIND,
    IMPOSSIBLE,
    Arrays,
    Bound,
    Case,
    Conjunction,
    Constants,
    Containing,
    Count,
    MemberRequirement,
    Numbers,
    Objects,
    Step,
    Strings,
    conjunction_of,
    with_checked,
)
from truecast.constraints.schema.drafts import BOUNDS
from truecast.constraints.schema.keywords import (
    constant,
    containing_of,
    count_of,
    extensions_of,
    forbidding,
    forms_of,
    kind_of,
)
from truecast.constraints.schema.nodes import ALWAYS, Node


def own_violations(node: Node, cause: str) -> Iterator[Case]:
    """`cause` points to the keyword that negates the node. It becomes `checked` if a case cannot be exact."""
    types = node.keywords.get("type", ANY_OF_KIND)
    for kind, anything in ANY_OF_KIND.items():
        if kind == "number" and kind not in types and "integer" in types:
            yield Numbers(steps=(Step(Fraction(1), cause, negated=True),))
        elif kind not in types:
            yield anything
            continue
        if kind in _BY_KIND:
            yield from _BY_KIND[kind](node, cause)
        yield from (each.compile_negated(anything, node, cause) for each in extensions_of(node, kind))
    if "const" in node.keywords:
        yield from _all_but([node.keywords["const"]], cause)
    if "enum" in node.keywords:
        yield from _all_but(node.keywords["enum"], cause)


def _outside(count: Count, cause: str) -> Iterator[Count]:
    if count.least:
        yield Count(0, count.least - 1, cause, cause)
    if count.most is not None:
        yield Count(count.most + 1, None, cause, cause)


def _numbers(node: Node, cause: str) -> Iterator[Case]:
    for keyword, value in node.keywords.items():
        if keyword == "multipleOf":
            yield Numbers(steps=(Step(Fraction(value), cause, negated=True),))
        elif keyword in BOUNDS:
            bound = Bound(Fraction(value), not keyword.startswith("exclusive"))
            yield Numbers(high=bound) if keyword.endswith("inimum") else Numbers(low=bound)


def _strings(node: Node, cause: str) -> Iterator[Case]:
    yield from map(Strings, _outside(count_of(node, "Length"), cause))
    yield from (Strings(forms=(form._replace(pointer=cause, negated=True),)) for form in forms_of(node))


def _arrays(node: Node, cause: str) -> Iterator[Case]:
    keywords = node.keywords
    yield from (Arrays(length=length) for length in _outside(count_of(node, "Items"), cause))
    prefix = keywords.get("prefixItems", [])
    yield from (
        _with_item(index, conjunction_of(item, cause), cause) for index, item in enumerate(prefix) if item.keywords
    )
    if (items := keywords.get("items", ALWAYS)).keywords:
        some = Containing(conjunction_of(items, cause), conjunction_of(items), Count(1), cause, start=len(prefix))
        yield Arrays(length=Count(len(prefix) + 1, None, cause), containing=(some,))
    if "contains" in keywords:
        containing = containing_of(node)
        for number in _outside(containing.number, cause):
            yield Arrays(containing=(containing._replace(number=number, pointer=cause),))
    if keywords.get("uniqueItems"):
        yield with_checked(Arrays(length=Count(2, None, cause)), cause)
    if keywords.get("unevaluatedItems", ALWAYS).keywords:
        yield with_checked(Arrays(length=Count(1, None, cause)), cause)


def _objects(node: Node, cause: str) -> Iterator[Case]:
    keywords = node.keywords
    properties, patterns = keywords.get("properties", {}), keywords.get("patternProperties", {})
    yield from map(forbidding, keywords.get("required", ()))
    yield from (
        _with_member(name, conjunction_of(inner, cause)) for name, inner in properties.items() if inner.keywords
    )
    yield from (Objects(size=size) for size in _outside(count_of(node, "Properties"), cause))
    for name, needed in keywords.get("dependentRequired", {}).items():
        yield from (Objects({name: (), other: IMPOSSIBLE}, required=(name,)) for other in needed if other != name)
    for pattern, inner in patterns.items():
        if inner.keywords:
            yield Objects(requirements=(MemberRequirement(conjunction_of(inner, cause), cause, pattern),))
    if (additional := keywords.get("additionalProperties", ALWAYS)).keywords:
        yield Objects(
            requirements=(
                MemberRequirement(conjunction_of(additional, cause), cause, None, frozenset(properties), (*patterns,)),
            )
        )
    if any(keywords.get(keyword, ALWAYS).keywords for keyword in ("propertyNames", "unevaluatedProperties")):
        yield with_checked(Objects(size=Count(1, None, cause)), cause)


_BY_KIND = {"number": _numbers, "string": _strings, "array": _arrays, "object": _objects}


def _with_item(index: int, conjunction: Conjunction, cause: str) -> Arrays:
    return Arrays(prefix=(*[()] * index, conjunction), length=Count(index + 1, None, cause))


def _with_member(name: str, conjunction: Conjunction) -> Objects:
    return Objects({name: conjunction}, required=(name,), negation_keys=frozenset({name}))


def _all_but(values: list[Any], cause: str) -> Iterator[Case]:
    for kind, anything in ANY_OF_KIND.items():
        found = [value for value in values if kind_of(value) == kind]
        if not found:
            yield anything
        elif isinstance(anything, Constants):
            if left := tuple(value for value in anything.values if value not in found):
                yield Constants(kind, left)
        elif kind == "string":
            yield Strings(excluded=tuple(found), excluded_at=cause)
        elif kind == "number":
            ends = [Bound(Fraction(value), exclusive=True) for value in sorted(set(found))]
            yield from (Numbers(low, high) for low, high in pairwise([None, *ends, None]))
        elif len(found) > 1:
            yield with_checked(anything, cause)
        else:
            yield from _different_from(found[0], cause)


def _different_from(value: list[Any] | dict[str, Any], cause: str) -> Iterator[Case]:
    if isinstance(value, list):
        yield from (Arrays(length=length) for length in _outside(Count(len(value), len(value)), cause))
        yield from (_with_item(index, constant(item, cause, cause), cause) for index, item in enumerate(value))
    else:
        yield from map(forbidding, value)
        yield from (_with_member(name, constant(inner, cause, cause)) for name, inner in value.items())
        yield Objects(requirements=(MemberRequirement((), cause, except_names=frozenset(value)),))
