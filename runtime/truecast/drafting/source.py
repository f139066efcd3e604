"""The text that an answer may copy from: its prompt, and the caller's prediction. Places in it are byte offsets."""

import re
import string
from bisect import bisect_right
from functools import cached_property
from itertools import chain, islice
from typing import NamedTuple

MAX_SOURCE_TOKENS = 8192
_PROPERTY_BYTES = 1024
_MAX_CHOICES = 32

_LETTERS = string.ascii_letters.encode()
_SEPARATORS = b"\n\r\t\"'([$:=#"
_ONE_LINE = bytes.maketrans(b"\n\r\t", b"   ")
_FOLDED = bytes.maketrans(_SEPARATORS + _LETTERS[26:], b" " * len(_SEPARATORS) + _LETTERS[:26])
_SHAPES = bytes.maketrans(
    _LETTERS + b"0123456789" + bytes(range(128, 256)), b"a" * 26 + b"A" * 26 + b"9" * 10 + b"a" * 128
)

_KEY = re.compile(rb'": ?\{')
_KEYWORDS = {b"properties", b"items", b"parameters", b"function", b"definitions", b"$defs", b"additionalProperties"}
_KIND = re.compile(rb'"type": ?\[?"(\w{3})|"(\$ref|enum)"|"default": ?(tru|fal)')
_REFERENCE = re.compile(rb'[^}]{0,256}"\$ref": ?"[^"]*/([^"/]+)"')
_REQUIRED = re.compile(rb'"required": ?\[([^\]]{0,1024})')
_TOOL = re.compile(rb'"name": ?"([^"\n]{1,64})", ?"(?:description|parameters)"')
_WORD_OF_A_NAME = re.compile(rb"[A-Za-z][a-z]{2,}")
_QUOTED = re.compile(rb'[\[,:] ?"([^"\\\n]{1,64})"(?=[,\]}])')
_NUMBER = re.compile(rb"(?<![\w.])[0-9]")
_NAME = re.compile(rb"(?<=[ (]['\"])\w|(?<=[a-z,:] )[A-Z0-9]")


def shape_of(text: bytes) -> bytes:
    """Keeps only the kind of each letter and digit."""
    return text.translate(_SHAPES)


class Property(NamedTuple):
    """What the prompt's schema shows of one property."""

    kind: bytes
    sequel: int
    """0 if it is its object's last, 1 if only optional ones follow, and 2 if a required one does."""


class Source:
    def __init__(self, prompt: bytes, prediction: bytes = b"") -> None:
        self.text = text = prompt + b"\n" + prediction
        self.prediction = len(prompt) + 1 if prediction else -1
        self.one_line = text.translate(_ONE_LINE)
        """As it is copied into a string."""

        self._folded = text.translate(_FOLDED)
        self.shape = shape_of(text)
        self._properties: dict[int, Property] = {}
        self.question = max(prompt.rfind(b"}}"), prompt.rfind(b"]}"), prompt.rfind(b"false}"), 0)
        """Where the text after the schemas and tools starts."""

    def end_of_value(self, start: bytes, since: int) -> int:
        """Where the source goes on after a value's first bytes, or -1."""
        needle = b" " + start.translate(_FOLDED)
        at = self._folded.find(needle, since)
        if at < 0 and (at := self._folded.find(needle, self.question)) < 0:
            at = self._folded.rfind(needle)
        return at + len(needle) if at >= 0 else -1

    def end_of(self, text: bytes, since: int) -> int:
        """Where the source goes on after the text, or -1."""
        needle = text.translate(_FOLDED)
        if (at := self._folded.find(needle, since)) < 0:
            at = self._folded.rfind(needle, 0, since + len(needle))
        return at + len(needle) if at >= 0 else -1

    def surroundings(self, value: bytes) -> tuple[bytes, bytes] | None:
        """The label before a value and the value's shape, by which to find its like in another source."""
        if (at := self._find(self.one_line, value)) < 1:
            return None
        return self._folded[max(at - 8, 0) : at], self.shape[at - 1 : at + min(len(value) + 1, 12)]

    def after_label(self, label: bytes) -> int:
        at = self._find(self._folded, label)
        return at + len(label) if at >= 0 else -1

    def with_shape(self, shape: bytes) -> int:
        at = self._find(self.shape, shape)
        return at + 1 if at >= 0 else -1

    def next_number(self, since: int) -> int:
        match = _NUMBER.search(self.text, since)
        return match.start() if match else -1

    def next_name(self, since: int) -> int:
        match = _NAME.search(self.text, since)
        return match.start() if match else -1

    def keys_after(self, at: int, count: int) -> list[int]:
        """Where the next properties of a schema start. After the last comes the first, since $defs may be anywhere."""
        first = bisect_right(self._keys, at)
        keys = self._keys[first : first + count]
        return keys + self._keys[: min(count - len(keys), first)]

    def keys_within(self, at: int) -> list[int]:
        """The properties of the object that is a property's value, or of the outermost one."""
        if reference := at and _REFERENCE.match(self.text, at):
            at = self.find_key(reference[1], 0)
        return self._family[0].get(at) or self.keys_after(at, _MAX_CHOICES)

    def keys_beside(self, at: int) -> list[int]:
        """The other properties of a property's object, starting with those after it."""
        children, parents = self._family
        keys = children.get(parents.get(at, -1), [])
        index = bisect_right(keys, at)
        return keys[index:] + keys[: max(index - 1, 0)] or self.keys_after(at, _MAX_CHOICES)

    def find_earlier_key(self, key: bytes, before: int) -> int:
        places = self._places_of_keys.get(key)
        return places[bisect_right(places, before) - 1] if places else before

    def find_key(self, key: bytes, since: int) -> int:
        """Where a schema declares the key, or `since` if none does."""
        places = self._places_of_keys.get(key)
        return places[bisect_right(places, since) % len(places)] if places else since

    def find_tool(self, name: bytes, otherwise: int) -> int:
        return self.tools.get(name, otherwise)

    def is_required(self, at: int) -> bool:
        return self.text[at : self.text.find(b'"', at)] in self._required

    def property_at(self, at: int) -> Property:
        if (known := self._properties.get(at)) is None:
            index = bisect_right(self._keys, at)
            following = self._keys[index] if index < len(self._keys) else None
            text = self.text[at : min(following or self.question + 2, at + _PROPERTY_BYTES)]
            kind = b"".join(match.group(match.lastindex or 0) for match in islice(_KIND.finditer(text), 2))
            children, parents = self._family
            later = [each for each in children.get(parents.get(at, -1), ()) if each > at][:_MAX_CHOICES]
            sequel = bool(later) + any(map(self.is_required, later))
            known = self._properties[at] = Property(kind, sequel) if at else Property(b"", -9)
        return known

    def choices_after(self, at: int) -> list[tuple[int, bool]]:
        """Where the strings in one property's schema start, and whether the question has each."""
        end = min(self.text.find(b"}", at) + 1, at + _PROPERTY_BYTES) if at else 0
        return [
            (match.start(1), self._folded.find(b" " + match[1].translate(_FOLDED), self.question) >= 0)
            for match in islice(_QUOTED.finditer(self.text, at, end), _MAX_CHOICES)
            if not self.text.endswith((b'"type"', b'"description"', b'"title"'), 0, match.start())
        ]

    def likely_tools(self, latest: int) -> list[tuple[int, bool]]:
        """The tool whose name the question comes closest to, and the one after the latest."""
        if not latest:
            question = self._folded[self.question :][-_PROPERTY_BYTES:]
            scores = {
                at: sum(word.lower()[:5] in question for word in _WORD_OF_A_NAME.findall(name))
                for name, at in islice(self.tools.items(), _MAX_CHOICES)
            }
            return [(max(scores, key=scores.__getitem__), True)]
        return [(at, False) for at in self.tools.values() if at > latest][:1]

    def _find(self, text: bytes, needle: bytes) -> int:
        """In the question if it is there, since a prompt may also have its schema last."""
        at = text.find(needle, self.question)
        return at if at >= 0 else text.find(needle, 0, self.question)

    @cached_property
    def tools(self) -> dict[bytes, int]:
        return {match[1]: match.start(1) for match in _TOOL.finditer(self.text)}

    @cached_property
    def _places_of_keys(self) -> dict[bytes, list[int]]:
        places: dict[bytes, list[int]] = {}
        for match in _KEY.finditer(self.text):
            end = match.start()
            start = self.text.rfind(b'"', max(end - 64, 0), end) + 1
            if start and (key := self.text[start:end]) not in _KEYWORDS:
                places.setdefault(key, []).append(start)
        return places

    @cached_property
    def _keys(self) -> list[int]:
        return sorted(chain.from_iterable(self._places_of_keys.values()))

    @cached_property
    def _family(self) -> tuple[dict[int, list[int]], dict[int, int]]:
        """Each property's or tool's children, and each property's parent, going by the braces between them."""
        children: dict[int, list[int]] = {}
        parents: dict[int, int] = {}
        open_keys, depth, last = [(-len(self.text), 0)], 0, 0
        for at in sorted((*self._keys, *self.tools.values())):
            depth += self.text.count(b"{", last, at) - self.text.count(b"}", last, at)
            while open_keys[-1][0] >= depth:
                open_keys.pop()
            parents[at], last = open_keys[-1][1], at
            if self.text.endswith(b'"properties": {"', 0, at) and not parents[at] and not self.tools:
                children[0] = []  # those before it were definitions
            children.setdefault(parents[at], []).append(at)
            open_keys.append((depth, at))
        return children, parents

    @cached_property
    def _required(self) -> set[bytes]:
        return {key for keys in _REQUIRED.findall(self.text) for key in keys.split(b'"')[1::2]}
