"""What a constraint says about each place of an answer, in a form that is quick to follow as the answer is written.

It is a summary and enforces nothing. Where it is unsure, it says that the place allows more than it does.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import islice
from typing import Any

from truecast.constraints.schema.extensions.quote import Quote
from truecast.constraints.schema.nodes import Node
from truecast.constraints.schema.resolve import resolve
from truecast.constraints.source import Source, read_choices

MAX_PLACES = 128
"""Where more subschemas than this apply to one value, the outline says nothing about what is in it."""
MAX_LISTED_VALUES = 256
MAX_LISTED_CHARACTERS = 256 << 10
"""For a whole outline. References could otherwise repeat a long list for each of thousands of places."""
LONGEST_SHORT_TEXT = 100
"""A string that may have more characters than this, and has no other constraint, is free text."""

ANY_STEP = "*"
_INDEX = re.compile("[0-9]{1,9}")
_CONSTRAINS_TEXT = frozenset({"const", "enum", "format", "pattern", Quote.name})

Places = tuple[int, ...]
"""The subschemas that may apply to one value. If there is none, the schema says nothing about it."""


@dataclass(frozen=True, slots=True)
class Range:
    """The values that one place allows."""

    values: tuple[str, ...] | None = None
    """The text of each, if the constraint lists a few."""

    has_free_text: bool = True
    max_lengths: tuple[int, ...] = ()
    max_items: tuple[int, ...] = ()
    """The sizes at which a string or an array is made to end, where it might also have ended sooner."""

    may_quote: bool = False
    has_strings: bool = True
    has_format: bool = False

    @property
    def is_fixed(self) -> bool:
        return self.values is not None and len(self.values) == 1


@dataclass(frozen=True, slots=True)
class Place:
    range: Range
    members: Mapping[str, int] = field(default_factory=dict)
    other_members: Places = ()
    prefix: Places = ()
    other_items: Places = ()
    in_place: Places = ()
    """The subschemas that apply to the same value."""

    required: frozenset[str] = frozenset()

    @property
    def has_inner_places(self) -> bool:
        return bool(self.members or self.other_members or self.prefix or self.other_items)


@dataclass(frozen=True, slots=True)
class Outline:
    places: tuple[Place, ...]
    """That of the whole answer is first. They refer to each other by index, since a schema may recurse."""

    has_bounds: bool = False
    has_quotes: bool = False

    @property
    def size(self) -> int:
        """The approximate size in bytes."""
        listed = (text for each in self.places for text in (*each.members, *each.required, *(each.range.values or ())))
        return 400 * len(self.places) + sum(100 + len(text) for text in listed)

    def inside(self, places: Places, step: str | int) -> Places:
        """The places of one member of an object, or of one item of an array."""
        found: list[int] = []
        for place in self._applied(places):
            if isinstance(step, int):
                found += place.prefix[step : step + 1] or place.other_items
            else:
                found += (place.members[step],) if step in place.members else place.other_members
        return tuple(dict.fromkeys(found)) if len(found) <= MAX_PLACES else ()

    def range(self, places: Places) -> Range:
        return self.places[places[0]].range if len(places) == 1 else _either([self.places[at].range for at in places])

    def listed(self, places: Places) -> set[str]:
        """The texts of the values that any branch lists, whatever the others allow."""
        return {text for place in self._applied(places) for text in place.range.values or ()}

    def names(self, places: Places, key: str) -> bool:
        """Whether the schema itself has the key, so that the model did not have to think of it."""
        return any(key in place.members for place in self._applied(places))

    def requires(self, places: Places, key: str) -> bool:
        return any(key in place.required for place in self._applied(places))

    def label(self, pointer: str) -> str:
        """The pointer with ANY_STEP for each index and each key that the model chose. A schema has few such labels."""
        places: Places = (0,)
        label, seen = "", set[int]()
        for step in pointer.split("/")[1:]:
            holders = {at for at in _reached(self.places, places) if self.places[at].has_inner_places}
            if holders <= seen:  # the schema says no more, or it recurses and so has no end of pointers
                return f"{label}/{ANY_STEP}"
            seen |= holders
            key = step.replace("~1", "/").replace("~0", "~")
            label += f"/{step if self.names(places, key) else ANY_STEP}"
            places = self.inside(places, key) + (self.inside(places, int(key)) if _INDEX.fullmatch(key) else ())
        return label

    def at_bounds(self, document: Any) -> Iterator[tuple[str | int, ...]]:
        """The paths of the strings and arrays that are as long as they may be."""
        waiting: list[tuple[tuple[str | int, ...], Any, Places]] = [((), document, (0,))]
        while waiting:
            path, value, places = waiting.pop()
            if isinstance(value, str | list):
                allowed = self.range(places)
                if len(value) in (allowed.max_lengths if isinstance(value, str) else allowed.max_items):
                    yield path
            if places and isinstance(value, dict | list):
                members = list(value.items() if isinstance(value, dict) else enumerate(value))
                waiting += [((*path, step), inner, self.inside(places, step)) for step, inner in reversed(members)]

    def _applied(self, places: Places) -> Iterator[Place]:
        return map(self.places.__getitem__, _reached(self.places, places))


UNKNOWN = Outline((Place(Range()),))


def outline_of(source: Source) -> Outline:
    """Raises ConstraintError."""
    if source.kind != "json_schema":
        choices = read_choices(source.text) if source.kind == "choices" else None
        return Outline((Place(Range(_listed(choices), has_free_text=source.kind == "ebnf")),))
    nodes = resolve(source.text)
    indices = {node: index for index, node in enumerate(nodes)}

    @cache
    def range_of(node: Node) -> Range:
        return _range(node, range_of)

    room = MAX_LISTED_CHARACTERS

    def within_room(found: Range) -> Range:
        nonlocal room
        room -= sum(map(len, found.values or ())) + len(found.max_lengths) + len(found.max_items)
        if room >= 0:
            return found
        return replace(found, values=None, max_lengths=found.max_lengths[:1], max_items=found.max_items[:1])

    def places(found: Iterable[Any]) -> Places:
        return tuple(indices[each] for each in found if each in indices)

    def other_members(node: Node) -> Places:
        found = [node.keywords.get("additionalProperties"), *node.keywords.get("patternProperties", {}).values()]
        return places(each for each in found if each and each.written is not False)

    outline = tuple(
        Place(
            within_room(range_of(node)),
            {key: indices[each] for key, each in node.keywords.get("properties", {}).items() if each in indices},
            other_members(node),
            places(node.keywords.get("prefixItems", ())),
            places([node.keywords.get("items")]),
            places([*_parts(node), *(each for branches in _branches(node) for each in branches)]),
            frozenset(node.keywords.get("required", ())),
        )
        for node in nodes
    )
    has_bounds = any(each.range.max_lengths or each.range.max_items for each in outline)
    return Outline(outline, has_bounds, any(each.range.may_quote for each in outline))


def _reached(outline: Sequence[Place], places: Places) -> list[int]:
    found, seen = list(places), set(places)
    for at in found:
        if len(found) + len(outline[at].in_place) > MAX_PLACES:
            return []
        for inner in outline[at].in_place:
            if inner not in seen:
                seen.add(inner)
                found.append(inner)
    return found


def _parts(node: Node) -> list[Node]:
    return [*node.keywords.get("allOf", ()), *filter(None, map(node.keywords.get, ("$ref", "$dynamicRef")))]


def _branches(node: Node) -> list[Sequence[Node]]:
    return [node.keywords[name] for name in ("anyOf", "oneOf") if name in node.keywords]


def _range(node: Node, range_of: Callable[[Node], Range]) -> Range:
    keywords = node.keywords
    types, longest = keywords.get("type", ("string",)), keywords.get("maxLength", LONGEST_SHORT_TEXT + 1)
    values = [keywords["const"]] if "const" in keywords else [None] if [*types] == ["null"] else keywords.get("enum")
    own = Range(
        None if values is None else _listed(json.dumps(each, ensure_ascii=False, default=float) for each in values),
        "string" in types and longest > LONGEST_SHORT_TEXT and _CONSTRAINS_TEXT.isdisjoint(keywords),
        _bound(keywords, "minLength", "maxLength"),
        _bound(keywords, "minItems", "maxItems"),
        Quote.name in keywords,
        "string" in types and (values is None or any(isinstance(each, str) for each in values)),
        "format" in keywords,
    )
    ranges = [own, *map(range_of, _parts(node)), *(_either([*map(range_of, each)]) for each in _branches(node))]
    listed = [each.values for each in ranges if each.values is not None]
    return _joined(ranges, min(listed, key=len, default=None), all)


def _either(ranges: Sequence[Range]) -> Range:
    if not ranges:
        return Range()
    is_listed = all(each.values is not None for each in ranges)
    values = _listed(text for each in ranges for text in each.values or ()) if is_listed else None
    return _joined(ranges, values, any)


def _joined(ranges: Sequence[Range], values: tuple[str, ...] | None, join: Callable[[Iterable[bool]], bool]) -> Range:
    """`join` is `all` if a value must be in each of the ranges, and `any` if one will do."""
    has_free_text, has_strings = join(each.has_free_text for each in ranges), join(each.has_strings for each in ranges)
    lengths = {size for each in ranges for size in each.max_lengths} if values is None else ()
    items = {size for each in ranges for size in each.max_items}
    may_quote, has_format = any(each.may_quote for each in ranges), any(each.has_format for each in ranges)
    return Range(values, has_free_text, (*lengths,), (*items,), may_quote, has_strings, has_format)


def _listed(values: Iterable[str] | None) -> tuple[str, ...] | None:
    first = None if values is None else list(islice(values, MAX_LISTED_VALUES + 1))
    return None if first is None or len(first) > MAX_LISTED_VALUES else tuple(dict.fromkeys(first))


def _bound(keywords: Mapping[str, Any], least: str, most: str) -> tuple[int, ...]:
    return (int(keywords[most]),) if keywords.get(most, 0) > keywords.get(least, 0) else ()
