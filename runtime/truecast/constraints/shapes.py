"""What the server must know about each place of a JSON answer to return its plain form, without reading the schema."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Notation = Literal["as written", "integer", "decimal"]


@dataclass(slots=True)
class Shape:
    """One place, for all the branches of the schema that apply there. A child that is None has nothing to rewrite."""

    notation: Notation = "as written"
    unquotes: bool = False
    """Whether a string here can only be a number or a boolean that the model put in quotation marks."""

    members: Mapping[str, int | None] = field(default_factory=dict)
    other_members: int | None = None
    drops_other_keys: bool = False
    omissible: tuple[str, ...] = ()
    """The declared keys that may be absent or null. The model cannot end the object without a value for any other."""

    prefix: tuple[int | None, ...] = ()
    other_items: int | None = None

    def member(self, key: str) -> int | None:
        return self.members.get(key, self.other_members)

    def item(self, index: int) -> int | None:
        return self.prefix[index] if index < len(self.prefix) else self.other_items


@dataclass(frozen=True, slots=True)
class Shapes:
    """The places of one schema, the whole value's first. They refer to each other by index, as a schema may recurse."""

    places: tuple[Shape, ...]

    @property
    def size(self) -> int:
        """The approximate size in bytes."""
        return sum(400 + 100 * len(each.members) for each in self.places)

    def at(self, index: int | None) -> Shape:
        return _AS_WRITTEN if index is None else self.places[index]

    def declares(self, pointer: str) -> bool:
        """False if this place of the model's text is under a key that the reply will not have."""
        indices: set[int | None] = {0}
        for step in pointer.split("/")[1:]:
            key, shapes = step.replace("~1", "/").replace("~0", "~"), [*map(self.at, indices)]
            indices = {each.member(key) for each in shapes if key in each.members or not each.drops_other_keys}
            indices |= {each.item(int(key)) for each in shapes if key.isascii() and key.isdigit()} - {None}
            indices = indices - {None} or indices
        return bool(indices)


_AS_WRITTEN = Shape()
