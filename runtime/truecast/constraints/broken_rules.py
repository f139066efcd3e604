"""Finds the rule that an answer breaks, and the fields that break it, as soon as the answer's beginning shows that.

The validator has the last word on a finished answer. It cannot read an unfinished one, and under `anyOf` it does not
say which keyword failed. So this follows the schema only where it is certain which subschema applies.
"""

import json
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from truecast.constraints.limits import Budget
from truecast.constraints.schema.extensions.rules import Rules
from truecast.constraints.schema.keywords import kind_of
from truecast.constraints.schema.nodes import Node, child_pointer
from truecast.constraints.schema.resolve import resolve
from truecast.constraints.source import Source
from truecast.protocol.json_lexer import lexer

_PUNCTUATION = lexer(r"[][{},]")


class BrokenRule(NamedTuple):
    pointer: str
    """That of the rule in the schema."""

    message: str
    fields: tuple[str, ...]
    """The pointers of the values in the answer that break it, in the order in which they were written."""

    def __str__(self) -> str:
        return f"the answer breaks the rule at {self.pointer}: {self.message}"


def broken_rule(root: Node, document: Any, budget: Budget, unfinished: Collection[int] = ()) -> BrokenRule | None:
    """Raises TooComplexError. `unfinished` has the ids of the objects and arrays that may still grow.

    In an unfinished answer, only the last two members of each of those are looked at, since the others were before.
    """
    for node, value, at in _applied(root, document, "", budget, unfinished):
        for index, rule in enumerate(node.keywords.get(Rules.name, ()) if value is not None else ()):
            if failure := rule.failure(value, budget, unfinished):
                fields = tuple(_innermost(value, at, set(failure.fields))) or (at,)
                return BrokenRule(f"{node.at(Rules.name)}/{index}", rule.describe(failure), fields)
    return None


def fields_of_rules(source: Source) -> frozenset[str]:
    """The keys that the schema's rules read, or stand on. The end of such a key's value may decide a rule."""
    nodes = resolve(source.text) if Rules.may_be_in(source) else []
    read = {name for node in nodes for rule in node.keywords.get(Rules.name, ()) for name in rule.fields}
    members = (member for node in nodes for member in node.keywords.get("properties", {}).items())
    return frozenset(read.union(name for name, node in members if _has_rules(node)))


def _has_rules(node: Node) -> bool:
    return Rules.name in node.keywords or any(map(_has_rules, node.applied_in_place()))


def read_beginning(text: str, decoder: json.JSONDecoder) -> tuple[Any, set[int]]:
    """Return the JSON up to its last bracket or comma, and the ids of the objects and arrays that are open there.

    Raises ValueError if there is none.
    """
    end, closers = 0, list[str]()
    for found in _PUNCTUATION.finditer(text):
        if not found["string"]:
            end = found.start() if found[0] == "," else found.end()
            if found[0] in "{[":
                closers.append("}" if found[0] == "{" else "]")
            elif found[0] != ",":
                del closers[-1:]
    document = value = decoder.decode(text[:end] + "".join(reversed(closers)))
    unfinished: set[int] = set()
    for _ in closers:
        unfinished.add(id(value))
        value = next(reversed(value.values() if isinstance(value, dict) else value), None)
    return document, unfinished


def _applied(
    node: Node, value: Any, at: str, budget: Budget, unfinished: Collection[int]
) -> Iterator[tuple[Node, Any, str]]:
    """Yield each subschema that certainly applies, with its value and the value's pointer. Inner values come first."""
    budget.spend()
    keywords, members = node.keywords, _members(value)
    budget.spend(len(members) // 100)
    for key, inner in members[-2:] if id(value) in unfinished else members:
        if schema := _schema_of_member(node, key):
            yield from _applied(schema, inner, child_pointer(at, key), budget, unfinished)
    in_place = _binding(node)
    for branches in filter(None, map(keywords.get, ("anyOf", "oneOf"))):
        possible = [each for each in branches if _may_match(each, value, budget)]
        in_place += possible if len(possible) == 1 else ()
    for inner in in_place:
        yield from _applied(inner, value, at, budget, unfinished)
    yield node, value, at


def _members(value: Any) -> list[tuple[Any, Any]]:
    return list(value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ())


def _binding(node: Node) -> list[Node]:
    return [*node.keywords.get("allOf", ()), *filter(None, map(node.keywords.get, ("$ref", "$dynamicRef")))]


def _schema_of_member(node: Node, key: str | int) -> Any:
    keywords = node.keywords
    if isinstance(key, int):
        prefix = keywords.get("prefixItems", ())
        return prefix[key] if key < len(prefix) else keywords.get("items")
    other = None if "patternProperties" in keywords else keywords.get("additionalProperties")
    return keywords.get("properties", {}).get(key, other)


def _may_match(node: Node, value: Any, budget: Budget) -> bool:
    """False if the value's type rules the branch out, or a string of the value that tells the branches apart."""
    budget.spend()
    keywords, kind = node.keywords, kind_of(value)
    if "type" in keywords and not {kind, "integer" if kind == "number" else kind} & set(keywords["type"]):
        return False
    if kind == "string" and (keywords.get("const", value) != value or value not in keywords.get("enum", [value])):
        return False
    tags = [(inner, value[key]) for key, inner in keywords.get("properties", {}).items() if _has_string(value, key)]
    return all(_may_match(*each, budget) for each in [*tags, *((inner, value) for inner in _binding(node))])


def _has_string(value: Any, key: str) -> bool:
    return isinstance(value, dict) and isinstance(value.get(key), str)


def _innermost(value: Any, at: str, read: Collection[tuple[int, str | int]]) -> Iterator[str]:
    """The pointers of the fields that were read, without those that were read only to reach another."""
    for key, inner in _members(value):
        deeper = list(_innermost(inner, child_pointer(at, key), read))
        yield from deeper or [child_pointer(at, key)] * ((id(value), key) in read)
