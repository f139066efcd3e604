"""A tree that describes text with constrained parts. Each node can build its grammar, or match text without it.

`ends` returns the offsets at which a node can end if it starts at any of `starts`. `follow` is the node's FOLLOW set:
one of its literals must come next unless the text ends. It is None if anything may come next. It avoids validating a
part against every possible end.
"""

import json
from dataclasses import dataclass
from typing import Protocol

from truecast.constraints.cfg.rules import Symbols
from truecast.constraints.errors import ConstraintError
from truecast.constraints.source import Source
from truecast.generation.constraint.composition import Composition
from truecast.generation.constraint.validator_cache import violation

Follow = tuple[str, ...] | None

_DECODER = json.JSONDecoder()


class Node(Protocol):
    def symbols(self, composition: Composition) -> Symbols: ...

    def first(self, follow: Follow) -> Follow:
        """The node's FIRST set, which is the `follow` of the node before it."""

    def ends(self, text: str, starts: set[int], follow: Follow) -> set[int]: ...


@dataclass(frozen=True)
class Fixed:
    value: str

    def symbols(self, composition: Composition) -> Symbols:
        return composition.literal(self.value)

    def first(self, follow: Follow) -> Follow:
        return (self.value,) if self.value else follow

    def ends(self, text: str, starts: set[int], follow: Follow) -> set[int]:
        return {start + len(self.value) for start in starts if text.startswith(self.value, start)}


@dataclass(frozen=True)
class Constrained:
    source: Source
    pointer: str

    def symbols(self, composition: Composition) -> Symbols:
        try:
            return composition.constraint(self.source, label=self.pointer)
        except ConstraintError as error:
            raise ConstraintError(error.reason, self.pointer + error.pointer, error.hint) from None

    def first(self, follow: Follow) -> Follow:
        return None

    def ends(self, text: str, starts: set[int], follow: Follow) -> set[int]:
        if self.source.kind == "json_schema":
            return {end for start in starts for end in _ends_of_json(text, start) if self._accepts(text[start:end])}
        after = range(min(starts, default=len(text)), len(text))
        candidates = [*(end for end in after if follow is None or text.startswith(follow, end)), len(text)]
        return {end for start in starts for end in candidates if start <= end and self._accepts(text[start:end])}

    def _accepts(self, text: str) -> bool:
        return violation(self.source, text) is None


@dataclass(frozen=True)
class Free:
    excluded: tuple[str, ...]

    def symbols(self, composition: Composition) -> Symbols:
        return composition.text_without(self.excluded)

    def first(self, follow: Follow) -> Follow:
        return None

    def ends(self, text: str, starts: set[int], follow: Follow) -> set[int]:
        ends: set[int] = set()
        covered = 0
        for start in sorted(starts):
            found = (at + len(word) - 1 for word in self.excluded if (at := text.find(word, start)) >= 0)
            last = min(found, default=len(text))
            ends.update(range(max(start, covered), last + 1))
            covered = last
        return ends


@dataclass(frozen=True)
class Chain:
    nodes: tuple[Node, ...]

    def symbols(self, composition: Composition) -> Symbols:
        return tuple(symbol for node in self.nodes for symbol in node.symbols(composition))

    def first(self, follow: Follow) -> Follow:
        for node in reversed(self.nodes):
            follow = node.first(follow)
        return follow

    def ends(self, text: str, starts: set[int], follow: Follow) -> set[int]:
        for index, node in enumerate(self.nodes):
            if starts:
                starts = node.ends(text, starts, Chain(self.nodes[index + 1 :]).first(follow))
        return starts


@dataclass(frozen=True)
class OneOf:
    nodes: tuple[Node, ...]

    def symbols(self, composition: Composition) -> Symbols:
        return composition.one_of(node.symbols(composition) for node in self.nodes)

    def first(self, follow: Follow) -> Follow:
        return _either(*(node.first(follow) for node in self.nodes))

    def ends(self, text: str, starts: set[int], follow: Follow) -> set[int]:
        return {end for node in self.nodes for end in node.ends(text, starts, follow)}


@dataclass(frozen=True)
class Separated:
    """One or more repetitions of `node`, with `separator` between them."""

    node: Node
    separator: Node

    def symbols(self, composition: Composition) -> Symbols:
        return composition.separated(self.node.symbols(composition), self.separator.symbols(composition))

    def first(self, follow: Follow) -> Follow:
        return self.node.first(None)

    def ends(self, text: str, starts: set[int], follow: Follow) -> set[int]:
        before_item = self.first(follow)
        after_item = _either(follow, self.separator.first(before_item))
        ends: set[int] = set()
        while new := self.node.ends(text, starts, after_item) - ends:
            ends |= new
            starts = self.separator.ends(text, new, before_item)
        return ends


def optional(node: Node) -> Node:
    return OneOf((node, Fixed("")))


def _ends_of_json(text: str, start: int) -> range:
    """The offsets at which the JSON value at `start` can end. Only a number has more than one."""
    try:
        value, end = _DECODER.raw_decode(text, start)
    except (ValueError, RecursionError):
        return range(0)
    return range(start + 1 if isinstance(value, int | float) else end, end + 1)


def _either(*follows: Follow) -> Follow:
    return None if None in follows else tuple(word for follow in follows for word in follow or ())
