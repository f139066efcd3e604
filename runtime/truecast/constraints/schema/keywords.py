"""The cases that a node's own keywords admit, before its combinators."""

import math
from collections.abc import Iterable
from dataclasses import replace
from fractions import Fraction
from typing import Any

from truecast.constraints.schema.cases import (
    ANY_COUNT,
    ANY_OF_KIND,
    IMPOSSIBLE,
    Arrays,
    Bound,
    Case,
    Conjunction,
    Constants,
    Containing,
    Count,
    Evaluated,
    Form,
    Numbers,
    Objects,
    OtherKeys,
    Step,
    Strings,
    conjoin,
    conjunction_of,
)
from truecast.constraints.schema.drafts import BOUNDS
from truecast.constraints.schema.extensions import EXTENSIONS
from truecast.constraints.schema.extensions.extension import Extension
from truecast.constraints.schema.formats import FORMATS
from truecast.constraints.schema.intersect import intersect
from truecast.constraints.schema.nodes import ALWAYS, Node

KEYWORDS_OF_KIND = {
    "object": frozenset(
        {"properties", "required", "patternProperties", "additionalProperties", "propertyNames"}
        | {"minProperties", "maxProperties"}
    ),
    "array": frozenset({"items", "prefixItems", "contains", "minItems", "maxItems", "uniqueItems"}),
    "string": frozenset({"pattern", "format", "minLength", "maxLength"}),
    "number": BOUNDS,
}
_KINDS = {dict: "object", list: "array", str: "string", bool: "boolean", type(None): "null"}
_INTEGERS = Numbers(integer=True)


def kind_of(value: Any) -> str:
    return _KINDS.get(type(value), "number")


def own_cases(node: Node) -> list[Case]:
    """Return the cases that the node's own keywords admit. `enum` and `const` are handled as combinators."""
    types = node.keywords.get("type", ANY_OF_KIND)
    cases: list[Case] = []
    for kind, anything in ANY_OF_KIND.items():
        if kind not in types and not (kind == "number" and "integer" in types):
            continue
        case: Case | None = anything if kind in types else _INTEGERS
        if case and not node.keywords.keys().isdisjoint(KEYWORDS_OF_KIND.get(kind, ())):
            case = _narrowed(case, node)
        if case:
            for extension in extensions_of(node, kind):
                case = extension.compile(case, node)
            cases.append(case)
    return cases


def extensions_of(node: Node, kind: str) -> list[Extension]:
    return [each for name, each in EXTENSIONS.items() if name in node.keywords and kind in each.kinds]


def constant_cases(values: Iterable[Any], pointer: str) -> list[Case]:
    scalars: dict[str, dict[Any, None]] = {}
    cases: list[Case] = []
    for value in values:
        if isinstance(value, dict):
            members = {name: constant(inner, pointer) for name, inner in value.items()}
            cases.append(Objects(members, (*value,), (*value,), others=(OtherKeys(pointer, (), IMPOSSIBLE),)))
        elif isinstance(value, list):
            items = tuple(constant(item, pointer) for item in value)
            cases.append(Arrays(items, IMPOSSIBLE, Count(len(value), len(value), pointer, pointer)))
        else:
            scalars.setdefault(kind_of(value), {})[value] = None
    return [*cases, *(Constants(kind, tuple(found)) for kind, found in scalars.items())]


def constant(value: Any, pointer: str, negated_by: str | None = None) -> Conjunction:
    owner, _, keyword = pointer.rpartition("/")
    return conjunction_of(Node(owner, {"const": value}, older_names={"const": keyword}), negated_by)


def count_of(node: Node, what: str, least: int = 0) -> Count:
    low, high = f"min{what}", f"max{what}"
    if low not in node.keywords and high not in node.keywords and not least:
        return ANY_COUNT
    return Count(node.keywords.get(low, least), node.keywords.get(high), node.at(low), node.at(high))


def forms_of(node: Node) -> tuple[Form, ...]:
    return tuple(
        Form(keyword, text, node.at(keyword))
        for keyword in ("format", "pattern")
        if (text := node.keywords.get(keyword)) is not None and (keyword == "pattern" or text in FORMATS)
    )


def containing_of(node: Node) -> Containing:
    matching, pointer = node.keywords["contains"], node.at("contains")
    return Containing(
        conjunction_of(matching), conjunction_of(matching, pointer), count_of(node, "Contains", least=1), pointer
    )


def requiring(*names: str) -> Objects:
    return Objects(dict.fromkeys(names, ()), required=names)


def forbidding(name: str) -> Objects:
    return Objects({name: IMPOSSIBLE})


def _narrowed(case: Case, node: Node) -> Case | None:
    match case:
        case Numbers():
            return _numbers(case, node)
        case Strings():
            length = count_of(node, "Length")
            return Strings(length, forms_of(node)) if length.admits(length.least) else None
        case Arrays():
            return _arrays(node)
        case _:
            return _objects(node)


def _numbers(numbers: Numbers, node: Node) -> Case | None:
    case: Case | None = numbers
    for keyword, value in node.keywords.items():
        if case and keyword == "multipleOf":
            case = intersect(case, Numbers(steps=(Step(Fraction(value), node.at(keyword)),)))
        elif case and keyword in BOUNDS:
            bound = Bound(Fraction(value), keyword.startswith("exclusive"))
            case = intersect(case, Numbers(low=bound) if keyword.endswith("inimum") else Numbers(high=bound))
    return case


def _arrays(node: Node) -> Arrays | None:
    keywords, length = node.keywords, count_of(node, "Items")
    prefix = tuple(conjunction_of(item) for item in keywords.get("prefixItems", ()))
    arrays = Arrays(
        prefix=prefix,
        rest=conjunction_of(keywords.get("items", ALWAYS)),
        length=length,
        containing=(containing_of(node),) if "contains" in keywords else (),
        unique_at=node.at("uniqueItems") if keywords.get("uniqueItems") else None,
        evaluated=math.inf if "items" in keywords else len(prefix),
    )
    return arrays if length.admits(length.least) else None


def _objects(node: Node) -> Objects | None:
    keywords = node.keywords
    properties, required = keywords.get("properties", {}), tuple(keywords.get("required", ()))
    patterns = tuple(
        (pattern, conjunction_of(inner)) for pattern, inner in keywords.get("patternProperties", {}).items()
    )
    additional = conjunction_of(keywords.get("additionalProperties", ALWAYS))
    others = OtherKeys(node.at("patternProperties" if patterns else "additionalProperties"), patterns, additional)
    unnamed = Objects(others=(others,) if patterns or additional else ())
    members = {name: conjunction_of(inner) for name, inner in properties.items()}
    for name in members if patterns else ():
        members[name] = conjoin(members[name], OtherKeys("", patterns).conjunction(unnamed.matched_by(name)))
    members |= {name: unnamed.member(name) for name in required if name not in members}
    size = count_of(node, "Properties")
    if not size.admits(max(size.least, len(required))):
        return None
    return replace(
        unnamed,
        members=members,
        declared=tuple(properties),
        declared_at=node.at("properties") if properties else "",
        required=required,
        writes_other_keys="additionalProperties" in keywords and additional is not IMPOSSIBLE,
        names=conjunction_of(keywords.get("propertyNames", ALWAYS)),
        size=size,
        evaluated=Evaluated(frozenset(properties), tuple(dict(patterns)), "additionalProperties" in keywords),
    )
