"""Refusing expected values that no valid answer could have, since they would pass for the model's mistakes."""

import difflib
from collections.abc import Iterator
from typing import Any

import jsonschema_rs

from truecast.measure.cases import Case
from truecast.measure.schema import Schema, describe
from truecast.spec.documents import DocumentError

# Expected values may be a part of an answer, and a part can break these.
_ABOUT_THE_WHOLE = {"required", "minProperties", "dependentRequired", "dependencies", "anyOf", "oneOf", "not"}
_ON_A_CONDITION = {"then", "else"}
_OPEN_ENDED = {"$ref", "allOf", "anyOf", "oneOf", "if", "patternProperties", "dependentSchemas"}


def check_expectations(placed: list[tuple[str, Case]], schema: Schema) -> None:
    for place, case in placed:
        if not case.expected:
            raise DocumentError(f"{place}: expected: give the right value of at least one field")
        for fault in _faults(case.expected, schema):
            raise DocumentError(f"{place}: expected{fault}")


def _faults(expected: dict[str, Any], schema: Schema) -> Iterator[str]:
    yield from _unknown_fields(expected, schema.document, schema.document)
    for violation in filter(_rules_out_any_answer, schema.violations(expected)):
        yield f"{'' if violation.instance_path else ': '}{describe(violation)}, so the schema forbids it"


def _rules_out_any_answer(violation: jsonschema_rs.ValidationError) -> bool:
    if violation.instance is None or not _ON_A_CONDITION.isdisjoint(violation.schema_path):
        return False  # null also stands for a field that is left out
    return not isinstance(violation.instance, dict) or _ABOUT_THE_WHOLE.isdisjoint(violation.schema_path[-1:])


def _unknown_fields(expected: Any, node: Any, root: dict[str, Any], pointer: str = "") -> Iterator[str]:
    node = _referred_to(node, root)
    if not (isinstance(expected, dict) and isinstance(node, dict) and node.get("properties")):
        return
    named = node["properties"]
    closed = _OPEN_ENDED.isdisjoint(node) and not node.get("additionalProperties")
    for key, value in expected.items():
        if key in named:
            yield from _unknown_fields(value, named[key], root, f"{pointer}/{key}")
        elif closed:
            hint = "".join(f" (did you mean {name}?)" for name in difflib.get_close_matches(key, named, n=1))
            yield f"{pointer}/{key}: the schema has no such property{hint}"


def _referred_to(node: Any, root: dict[str, Any]) -> Any:
    """Follows the kind of reference that pydantic and zod write for a nested object."""
    match node.get("$ref", "").split("/") if isinstance(node, dict) and "properties" not in node else None:
        case ["#", "$defs" | "definitions" as section, name]:
            return root.get(section, {}).get(name)
    return node
