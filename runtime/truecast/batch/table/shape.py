"""Which fields of the answers get a column, and which lists get a sheet."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from truecast.client.thresholds import field_of
from truecast.constraints.schema.nodes import Node, child_pointer
from truecast.constraints.schema.subschemas import item_nodes, member_names, member_nodes, possible_nodes

MAX_DEPTH = 5
MAX_MEMBERS = 1000
"""An object that is deeper or has more keys is written as JSON in one cell."""

Keys = tuple[str, ...]


@dataclass
class Shape:
    """What the schema and the answers show of one field."""

    members: dict[str, "Shape"] = field(default_factory=dict)
    items: "Shape | None" = None
    """The shape of its items, if it is a list of objects."""

    is_one_cell: bool = False
    """Whether its value is never divided into columns."""

    has_plain_value: bool = False
    """Whether an answer had something other than an object here, which needs a column of its own."""

    def observe(self, value: Any, depth: int = 0) -> None:
        if self.is_one_cell or depth > MAX_DEPTH or value is None:
            return
        if isinstance(value, dict):
            for key, inner in value.items():
                (self.members.get(key) or self.members.setdefault(key, Shape())).observe(inner, depth + 1)
            if len(self.members) > MAX_MEMBERS:
                self.members, self.is_one_cell = {}, True
            return
        self.has_plain_value = True
        if value and is_list_of_objects(value):
            self.items = self.items or Shape()
            for item in value:
                self.items.observe(item, depth + 1)

    def columns(self, keys: Keys = ()) -> Iterator[tuple[Keys, "Shape"]]:
        if self.has_plain_value or self.items or not self.members:
            yield keys, self
        for key, member in self.members.items():
            yield from member.columns((*keys, key))

    def pointers(self, pointer: str = "") -> Iterator[tuple[str, "Shape"]]:
        """Yield itself and each field within it, with `*` for a list's index."""
        yield field_of(pointer), self
        for key, member in self.members.items():
            yield from member.pointers(child_pointer(pointer, key))
        if self.items:
            yield from self.items.pointers(f"{pointer}/*")

    def cells(self, value: Any, keys: Keys = ()) -> Iterator[tuple[Keys, Any]]:
        """Yield the value of each column that has one."""
        if isinstance(value, dict) and self.members:
            for key, inner in value.items():
                yield from self.members[key].cells(inner, (*keys, key))
        else:
            yield keys, value


def is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def declared_shape(schema: Node) -> Shape:
    """The shape that the schema gives, so that a field has its column even if no answer has it."""
    shape = _shape_of([schema], ())
    shape.is_one_cell = False
    return shape


def _shape_of(nodes: list[Node], above: tuple[frozenset[Node], ...]) -> Shape:
    if len(above) > MAX_DEPTH or frozenset(nodes) in above:
        return Shape(is_one_cell=True)
    above += (frozenset(nodes),)
    possible = possible_nodes(nodes)
    members = {key: _shape_of(member_nodes(possible, key), above) for key in member_names(possible)}
    items = _shape_of(inner, above) if (inner := item_nodes(possible)) else Shape()
    return Shape(members, items if items.members else None, is_one_cell=not (members or items.members))
