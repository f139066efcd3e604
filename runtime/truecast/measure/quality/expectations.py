"""Refusing expected values that no valid answer could have, since they would pass for the model's mistakes."""

import difflib
from collections.abc import Iterator
from typing import Any

from truecast.constraints.schema.nodes import Node
from truecast.measure.cases import Case
from truecast.measure.schema import Schema
from truecast.spec.documents import DocumentError

_ALTERNATIVES = ("anyOf", "oneOf")
_MAY_NAME_MORE = {"if", "patternProperties", "dependentSchemas", "dependencies", "$dynamicRef", "$recursiveRef"}


def check_expectations(placed: list[tuple[str, Case]], schema: Schema) -> None:
    for place, case in placed:
        if not case.expected:
            raise DocumentError(f"{place}: expected: give the right value of at least one field")
        try:
            fault = next(_faults(case.expected, schema.nodes[:1], schema, "expected"), None)
        except (ValueError, RecursionError) as error:
            fault = f"expected: {error}"
        if fault:
            raise DocumentError(f"{place}: {fault}")


def _faults(value: Any, nodes: list[Node], schema: Schema, place: str) -> Iterator[str]:
    """An object may be a part of an answer, so only its members are checked. Null may stand for a missing field."""
    if isinstance(value, dict):
        binding, possible = _in_place(nodes, ("allOf",)), _in_place(nodes, ("allOf", *_ALTERNATIVES))
        names = [name for node in possible for name in node.keywords.get("properties", {})]
        for key, member in value.items():
            if names and key not in names and not any(map(_takes_other_keys, possible)):
                hint = "".join(f" (did you mean {name}?)" for name in difflib.get_close_matches(key, names, n=1))
                yield f"{place}.{key}: the schema has no such property{hint}"
            inner = [node.keywords["properties"][key] for node in binding if key in node.keywords.get("properties", {})]
            yield from _faults(member, inner, schema, f"{place}.{key}")
    elif value is not None:
        for complaint in filter(None, (schema.complaint(value, node) for node in nodes)):
            yield f"{place}: {complaint}, so no valid answer could be right"


def _in_place(nodes: list[Node], keywords: tuple[str, ...]) -> list[Node]:
    """The nodes, and those that references and these keywords apply to the same value."""
    found = list(nodes)
    for node in found:
        reference = [node.keywords["$ref"]] if "$ref" in node.keywords else []
        listed = [inner for keyword in keywords for inner in node.keywords.get(keyword, ())]
        found += [inner for inner in (*reference, *listed) if inner not in found]
    return found


def _takes_other_keys(node: Node) -> bool:
    others = node.keywords.get("additionalProperties")
    return not _MAY_NAME_MORE.isdisjoint(node.keywords) or (others is not None and others.keywords.get("enum") != [])
