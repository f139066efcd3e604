"""A resolved schema is a graph of nodes that follow draft 2020-12."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any


@dataclass(eq=False, slots=True)
class Node:
    """One subschema.

    `keywords` holds only assertions and applicators, in the author's order. Subschemas and references are nodes.
    """

    pointer: str
    keywords: dict[str, Any] = field(default_factory=dict)
    written: Any = None
    """The subschema as its author wrote it."""
    older_names: dict[str, str] = field(default_factory=dict)

    def at(self, keyword: str) -> str:
        """The pointer of a keyword in the author's document."""
        if self.written is False:
            return self.pointer
        return f"{self.pointer}/{self.older_names.get(keyword, keyword)}"

    def applied_in_place(self) -> Iterator["Node"]:
        """The subschemas that apply to the same value as this one."""
        for keyword, value in self.keywords.items():
            if keyword in ("$ref", "$dynamicRef", "not", "if", "then", "else"):
                yield value
            elif keyword in ("allOf", "anyOf", "oneOf"):
                yield from value
            elif keyword == "dependentSchemas":
                yield from value.values()


ALWAYS = Node("", written=True)
NEVER = Node("", {"enum": []}, written=False)


def child_pointer(pointer: str, key: str | int) -> str:
    return f"{pointer}/{str(key).replace('~', '~0').replace('/', '~1')}"


def is_within(pointer: str, outer: str) -> bool:
    return f"{pointer}/".startswith(f"{outer}/")


def leaves(value: Any, pointer: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each scalar and each empty array or object of a JSON value, with its pointer, in the order of the text."""
    if not isinstance(value, dict | list) or not value:
        yield pointer, value
        return
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield from leaves(inner, child_pointer(pointer, key))
