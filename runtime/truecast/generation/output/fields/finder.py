"""Finds where each value is in the model's own text, as that arrives.

A reader turns the content and every kind of call into JSON, so only JSON is parsed here. Offsets count bytes of the
model's text, because a token may hold part of a character.
"""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from truecast.constraints.markup import Keywords, Tags
from truecast.constraints.outline import UNKNOWN, Outline, Places, Range
from truecast.constraints.schema.nodes import child_pointer
from truecast.generation.constraint.spec import OutputSpec
from truecast.generation.events import ArgumentsDelta, CallStart, ContentDelta, Delta
from truecast.generation.output.reader import ReaderSettings, reader_for

# All markup ends with punctuation or a line break. So after each piece, the reader has passed on all that it can.
_PIECES = re.compile(r"[\w ]*[^\w ]|[\w ]+")
_STRING = re.compile(rb'(?:[^"\\]++|\\.)*+', re.DOTALL)
_LEXEME = re.compile(rb'\s+|[][{},:"]|(?P<word>[^][{},:"\s]+)')
_SPACE = re.compile(rb"\s*")
_WORD = re.compile(rb"[-+.\w]*")


class Kind(Enum):
    TEXT = auto()
    """A whole answer that is not JSON."""

    STRING = auto()
    WORD = auto()
    """A number, a boolean or null."""

    EMPTY = auto()
    """An array or an object with nothing in it."""

    OPENING = auto()
    """The bracket that opens an array or an object. It is no value, but the model may have wanted another type."""

    CLOSING = auto()
    """The bracket that closes an array with items. The model may have wanted more."""


class Key(NamedTuple):
    """One that the schema constrains and does not require, so that it is the model's choice."""

    start: int
    end: int
    is_declared: bool


class Field(NamedTuple):
    pointer: str
    """In a call's arguments, it starts with the call's position and #."""

    kind: Kind
    range: Range
    lead: int
    """Where the punctuation before the value is. A token can hold both, so the choice of a value begins there."""

    start: int
    end: int
    joints: tuple[int, ...] = ()
    """The offsets at which the model might have closed the array or the object, and left this value out."""

    is_member: bool = False
    key: Key | None = None

    @property
    def is_value(self) -> bool:
        return self.kind not in (Kind.OPENING, Kind.CLOSING)

    @property
    def is_root(self) -> bool:
        return "/" not in self.pointer


class _Slot(NamedTuple):
    """A place whose value comes next."""

    pointer: str
    places: Places
    range: Range
    lead: int
    after_lead: int
    joints: tuple[int, ...] = ()
    is_member: bool = False
    key: Key | None = None


@dataclass(slots=True)
class _Container:
    slot: _Slot
    is_array: bool
    size: int = 0
    joints: tuple[int, ...] = ()


class FieldFinder:
    def __init__(
        self,
        output: OutputSpec,
        settings: ReaderSettings,
        outlines: Mapping[str, Outline],
        found: Callable[[Field], None],
    ) -> None:
        self.text = bytearray()
        self.tool: str | None = None
        self.document: list[str] = []
        """The JSON of the content, or of the arguments of the latest call, which is to `tool`."""

        self._output = output
        self._outlines = outlines
        self._found = found
        self._reader = reader_for(output, self._read, settings._replace(one_line=False))
        self._markup = output.calls.syntax.markup if output.calls else None
        self._slot: _Slot | None = None
        self._in_word = False
        self._begin("", None)

    @property
    def short_value_since(self) -> int | None:
        """The lead of the value that is being written, unless that may be free text."""
        if self._slot:
            return None if self._slot.range.has_free_text else self._slot.lead
        # After a key without quotes, the reader waits to see whether a value follows, or more of the key.
        mark = self._markup.assignment.encode() if self._open and isinstance(self._markup, Keywords) else None
        at = self.text.rfind(mark, self._read_to) if mark and not self._is_verbatim else -1
        return at if at >= 0 else None

    @property
    def pointer(self) -> str:
        """Of the value that is being written or comes next. Between two members, it is that of their object."""
        return (self._slot or (self._open[-1].slot if self._open else self._root(0))).pointer

    @property
    def quote_since(self) -> int | None:
        """Where the value starts that is being written or comes next, if that may be a quote."""
        return self._slot.after_lead if self._slot and self._slot.range.may_quote else None

    def feed(self, text: str) -> None:
        for piece in _PIECES.findall(text) if self._output.calls else (text,):
            self.text += piece.encode()
            self._reader.feed(piece)

    def finish(self) -> None:
        """Call it if the answer is complete."""
        self._reader.finish()
        content = self._output.format
        if content and not content.is_json and self.tool is None:
            slot = self._slot or self._root(len(self.text))
            self._found(Field("", Kind.TEXT, slot.range, slot.lead, slot.lead, len(self.text)))
        elif self._in_word:
            self._end_word()
        self._slot = None

    def _begin(self, prefix: str, tool: str | None) -> None:
        self.tool, self.document, self._prefix = tool, [], prefix
        self._outline = self._outlines.get(tool or "", UNKNOWN)
        self._is_verbatim = tool is None or self._markup is None
        self._open: list[_Container] = []
        self._slot = None
        self._in_string = self._in_word = False
        self._key = self._escape = b""
        self._key_span = 0, 0
        self._read_to = 0

    def _root(self, start: int) -> _Slot:
        return _Slot(self._prefix, (0,), self._outline.range((0,)), start, start)

    def _read(self, delta: Delta) -> None:
        content = self._output.format
        if isinstance(delta, CallStart):
            self._begin(f"{delta.position}#", delta.name)
        elif isinstance(delta, ArgumentsDelta) or (isinstance(delta, ContentDelta) and content):
            data = delta.text.encode()
            if not self.document:
                self._slot = self._root(max(len(self.text) - len(data), 0))
            self.document.append(delta.text)
            if self.tool or (content and content.is_json):
                self._scan(self._escape + data)

    def _scan(self, data: bytes) -> None:
        at, self._escape = 0, b""
        while at < len(data):
            found = (_STRING if self._in_string else _LEXEME).match(data, at)
            assert found
            lexeme, at = found[0], found.end()
            if self._in_string:
                if self._slot is None:
                    self._key += lexeme
                if data[at : at + 1] != b'"':
                    self._escape = data[at:]
                    return
                at += 1
            # The reader passes JSON on as it is. What it makes of other markup has only the place where it was made.
            unread = len(data) - at if self._is_verbatim else len(self._reader.unread.encode())
            self._read_to = after = len(self.text) - unread
            if self._in_string:
                self._end_string(after)
            elif found["word"]:
                self._in_word = True
            else:
                self._punctuation(lexeme, after)

    def _punctuation(self, mark: bytes, after: int) -> None:
        if self._in_word:
            self._end_word()
        inner = self._open[-1] if self._open else None
        if mark == b'"':
            self._in_string, self._key, self._key_span = True, b"", (after - 1, after)
            if inner and not inner.size and self._slot is None:
                inner.joints = (after - 1,)
        elif mark in b"[{" and (slot := self._slot):
            if inner:
                self._report(Kind.OPENING, after)
            self._slot = None
            self._open.append(_Container(slot, mark == b"["))
            if mark == b"[":
                self._expect_item(self._open[-1], after)
        elif inner is None:
            return
        elif mark == b",":
            inner.joints += (after - 1,)
            if inner.is_array:
                self._expect_item(inner, after)
        elif mark == b":":
            self._expect_member(inner, after)
        elif mark in b"]}":
            self._close(after)

    def _expect_item(self, array: _Container, after: int) -> None:
        pointer, places = f"{array.slot.pointer}/{array.size}", self._outline.inside(array.slot.places, array.size)
        self._slot = _Slot(pointer, places, self._outline.range(places), after - 1, after, array.joints)
        array.size, array.joints = array.size + 1, ()

    def _expect_member(self, holder: _Container, after: int) -> None:
        key = self._key.decode()
        if "\\" in key:
            with suppress(ValueError):  # the validator refuses the answer
                key = json.loads(f'"{key}"')
        outline, outer = self._outline, holder.slot.places
        pointer, places = child_pointer(holder.slot.pointer, key), outline.inside(outer, key)
        is_chosen = places and self._is_verbatim and not outline.requires(outer, key)
        chosen = Key(*self._key_span, outline.names(outer, key)) if is_chosen else None
        self._slot = _Slot(pointer, places, outline.range(places), after - 1, after, holder.joints, True, chosen)
        holder.size += 1
        if places:  # an undeclared member is dropped, so the model was made to go on for the next one
            holder.joints = ()

    def _close(self, after: int) -> None:
        closed = self._open.pop()
        is_empty = closed.size == (1 if closed.is_array and self._slot else 0)
        self._slot = closed.slot
        if is_empty and (self._is_verbatim or self._open):
            self._report(Kind.EMPTY, after)
        elif closed.is_array:
            self._found(Field(closed.slot.pointer, Kind.CLOSING, closed.slot.range, after - 1, after - 1, after))
        self._slot = None

    def _end_string(self, after: int) -> None:
        self._in_string = False
        if self._slot is None:
            self._key_span = self._key_span[0], after
            return
        tags = self._markup if self.tool and isinstance(self._markup, Tags) else None
        closings = [each.encode() for each in (tags.after_value, tags.closing_tag)] if tags else []
        self._report(
            Kind.STRING, after - next((len(each) for each in closings if self.text.endswith(each, 0, after)), 0)
        )
        self._slot = None

    def _end_word(self) -> None:
        if self._slot:
            self._report(Kind.WORD, _end_of(_WORD, self.text, _end_of(_SPACE, self.text, self._slot.after_lead)))
        self._slot, self._in_word = None, False

    def _report(self, kind: Kind, end: int) -> None:
        assert self._slot
        pointer, _, allowed, lead, after_lead, joints, is_member, key = self._slot
        if (start := _end_of(_SPACE, self.text, after_lead)) < end:
            end = start + 1 if kind is Kind.OPENING else end
            self._found(Field(pointer, kind, allowed, lead, start, end, joints, is_member, key))


def _end_of(pattern: re.Pattern[bytes], text: bytearray, start: int) -> int:
    found = pattern.match(text, start)
    return found.end() if found else start
