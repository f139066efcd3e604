"""Comparing an answer with the expected values, field by field."""

from collections.abc import Iterator
from typing import Any

from truecast.constraints.schema.nodes import child_pointer


def fields(value: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value by its JSON pointer. Objects are entered, and an array is one value."""
    for key, member in value.items():
        pointer = child_pointer(prefix, key)
        if isinstance(member, dict) and member:
            yield from fields(member, pointer)
        else:
            yield pointer, member


def marks(expected: dict[str, Any], answer: Any) -> dict[str, bool]:
    """Whether each expected field is right. A field that is left out is right where null is expected."""
    if not isinstance(answer, dict):
        return {pointer: False for pointer, _ in fields(expected)}
    given = dict(fields(answer))
    entered = {pointer[:end] for pointer in given for end, character in enumerate(pointer) if character == "/"}
    return {pointer: pointer not in entered and _same(value, given.get(pointer)) for pointer, value in fields(expected)}


def _same(expected: Any, given: Any) -> bool:
    """As in JSON: 1 equals 1.0, but not true."""
    if isinstance(expected, list) and isinstance(given, list):
        return len(expected) == len(given) and all(map(_same, expected, given))
    if isinstance(expected, dict) and isinstance(given, dict):
        return expected.keys() == given.keys() and all(_same(value, given[key]) for key, value in expected.items())
    return bool(expected == given) and isinstance(expected, bool) == isinstance(given, bool)
