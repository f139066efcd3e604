"""Splits an answer into its content and its tool calls as the text arrives, for plain and streamed replies alike."""

import re
import secrets
from collections.abc import Callable, Mapping
from functools import lru_cache
from io import StringIO
from types import MappingProxyType
from typing import NamedTuple

import regex

from truecast.constraints.markup import GAP, Keywords
from truecast.generation.constraint.frame import frame_of
from truecast.generation.constraint.spec import Calls, OutputSpec
from truecast.generation.events import ArgumentsDelta, CallStart, ContentDelta, Emit, ReasoningDelta
from truecast.generation.family.probes import TAG
from truecast.generation.family.syntax import BLANK_LINE, NAME_CHARACTERS, pattern_of
from truecast.generation.output.arguments import read_json, read_keywords
from truecast.generation.output.buffer import Buffer, Parser, compiled
from truecast.generation.output.one_line import OneLine
from truecast.generation.output.tagged import CallEnd, TaggedArguments, Types
from truecast.generation.request import Call, Stop

_PIECE_LENGTH = 1024
"""Each read copies the unread text, so a whole answer is fed in pieces."""


class ReaderSettings(NamedTuple):
    stop: Stop = Stop()
    one_line: bool = False
    """Whether the whitespace that the model writes in JSON is removed."""

    argument_types: Mapping[str, Types] = MappingProxyType({})


class Doubt(NamedTuple):
    """An argument that was read as another type than a string, which only the validator can confirm."""

    position: int
    key: str
    start: int
    end: int
    """The span of its JSON in the call's arguments."""

    as_string: str


class Reader:
    """Reads content that has no markup and no stop strings. `emit` gets each delta, if any are wanted."""

    def __init__(self, emit: Emit | None) -> None:
        self._emit = emit
        self._content: list[str] = []
        self.obeys_stop = True
        self.opening_length = 0
        """How many characters of markup come before the content, or before its latest message."""

        self.reasoning = ""
        """The thinking that came after some of the content."""

        self.doubts: list[Doubt] = []

        self.stopped_at: str | None = None
        """The text at which the answer has ended, although the model would have gone on."""

    @property
    def content(self) -> str:
        return "".join(self._content)

    @property
    def calls(self) -> tuple[Call, ...]:
        return ()

    @property
    def unread(self) -> str:
        """The text that has been fed, and comes after what the latest delta was made from."""
        return ""

    @property
    def could_end_open_string(self) -> bool:
        """Whether the calls are complete but for a string's closing tag. The grammar does not let the model end so."""
        return False

    def feed(self, text: str) -> None:
        self._add_content(text)

    def finish(self) -> bool:
        """Release the text that was held back. Returns False if the answer ended in the middle of a call."""
        return True

    def _add_content(self, text: str) -> None:
        if text:
            self._content.append(text)
            if self._emit:
                self._emit(ContentDelta(text))


class OneLineReader(Reader):
    def __init__(self, emit: Emit | None) -> None:
        super().__init__(emit)
        self._one_line = OneLine()

    def feed(self, text: str) -> None:
        self._add_content(self._one_line(text))


class MarkupReader(Reader):
    def __init__(self, emit: Emit | None, output: OutputSpec, settings: ReaderSettings) -> None:
        super().__init__(emit)
        self._output = output
        self._settings = settings
        self._frame = frame_of(output)
        self._source = Buffer()
        self._fed = 0
        self._started: list[tuple[CallStart, StringIO]] = []
        self._is_well_formed = True
        self._is_in_open_string = False
        self._parser = self._read()

    @property
    def calls(self) -> tuple[Call, ...]:
        return tuple(Call(start.id, start.name, arguments.getvalue()) for start, arguments in self._started)

    @property
    def unread(self) -> str:
        return self._source.text

    @property
    def could_end_open_string(self) -> bool:
        return self._is_in_open_string and self._only_closing_is_left

    @property
    def _only_closing_is_left(self) -> bool:
        return bool(re.fullmatch(pattern_of(self._frame.closings), self._source.text))

    def feed(self, text: str) -> None:
        for start in range(0, len(text), _PIECE_LENGTH):
            self._source.text += (piece := text[start : start + _PIECE_LENGTH])
            self._fed += len(piece)
            self._resume()

    def finish(self) -> bool:
        self._source.has_ended = True
        self._resume()
        return self._is_well_formed

    def _resume(self) -> None:
        try:
            next(self._parser, None)
        except EOFError:
            self._is_well_formed = False

    def _read(self) -> Parser[None]:
        while (yield from self._read_message()):
            yield from self._read_thoughts()

    def _read_message(self) -> Parser[bool]:
        """Read the content and any calls. Return whether that was only a preamble, after which the turn goes on."""
        source, output, calls, turn = self._source, self._output, self._output.calls, self._output.turn
        openings = (*(GAP + each for each in self._frame.openings), *self._frame.at_start)
        if not output.is_continued and (yield from self._read_calls(openings)):
            return False
        opening = yield from source.take(*turn.answer_openings)
        if opening and self._content:
            self._add_content(BLANK_LINE)
        self.opening_length = self._fed - len(source.text)
        if not opening and any(each.startswith(source.text) for each in turn.answer_openings):
            source.read()  # the answer was cut off within its opening
        if output.format is not None:
            on_content = self._filter(output.format.is_json)
            yield from source.until((), lambda text: self._add_content(on_content(text)))
        elif calls and source.has_ended and (calls.required or source.text.lstrip().startswith(calls.syntax.triggers)):
            self._is_well_formed = not source.text
        elif end := (yield from self._read_prose()):
            is_preamble = opening and opening == turn.preamble and end == turn.answer_closing
            if is_preamble and (yield from source.take(turn.thinking_end.removeprefix(end))):
                return True
            self.stopped_at = end
        return False

    def _read_thoughts(self) -> Parser[None]:
        turn = self._output.turn
        while (yield from self._source.take(turn.thinking_start)):
            self._add_reasoning(BLANK_LINE)
            yield from self._source.until([turn.thinking_end], self._add_reasoning)

    def _add_reasoning(self, text: str) -> None:
        self.reasoning += text
        if text and self._emit:
            self._emit(ReasoningDelta(text))

    def _read_prose(self) -> Parser[str | None]:
        """Read prose and any calls after it. Return the stop string or the closing that has ended the prose."""
        source, frame, stop, closing = self._source, self._frame, self._settings.stop, self._output.turn.answer_closing
        delimiters = [*frame.triggers, *frame.in_prose, *stop.strings, *filter(None, [closing])]
        while found := (yield from source.until(delimiters, self._add_content)):
            if found in stop.strings and self.obeys_stop:
                self._add_content(found if stop.is_included else "")
                break
            if found == closing:
                break
            source.text = found + source.text
            if (yield from self._read_calls(frame.openings + frame.in_prose)):
                return None
            if found in frame.triggers:
                self._is_well_formed = False
                return None
            self._add_content(source.read(len(found)))
        return found

    def _read_calls(self, openings: tuple[str, ...]) -> Parser[bool]:
        """Read the rest of the turn if a call comes next, and return whether one did."""
        source, calls = self._source, self._output.calls
        if not calls or not (head := (yield from call_head(source, calls, openings))):
            return False
        while head:
            source.read(head.start("end"))
            yield from self._read_call(calls, head["name"])
            head = yield from call_head(source, calls, self._frame.separators)
        while not source.has_ended:
            yield
        self._is_well_formed = self._only_closing_is_left
        return True

    def _read_call(self, calls: Calls, name: str) -> Parser[None]:
        start, arguments = CallStart(len(self._started), f"call_{secrets.token_hex(12)}", name), StringIO()
        source, markup, emit = self._source, calls.syntax.markup, self._emit
        on_arguments = self._filter(markup is None)
        self._started.append((start, arguments))
        if emit:
            emit(start)

        def write(text: str) -> None:
            if text := on_arguments(text):
                arguments.write(text)
                if emit:
                    emit(ArgumentsDelta(start.position, name, text))

        def doubt(key: str, value: str, as_string: str) -> None:
            at = arguments.tell()
            self.doubts.append(Doubt(start.position, key, at, at + len(value), as_string))

        if markup is None:
            return read_json(source, write)
        if isinstance(markup, Keywords):
            return read_keywords(source, markup, write)
        types = self._settings.argument_types.get(name, {})
        tag = TAG.search(closing := calls.syntax.closings[0])
        call_end = CallEnd(closing[: tag.end()], lambda: self._call_ends(calls)) if tag else None
        return TaggedArguments(source, markup, types, call_end, write, doubt).read()

    def _call_ends(self, calls: Calls) -> Parser[bool]:
        """Whether the next call or the end of the turn comes next."""
        self._is_in_open_string = True
        head = yield from call_head(self._source, calls, self._frame.separators)
        self._is_in_open_string = False
        return bool(head) or (self._source.has_ended and self._only_closing_is_left)

    def _filter(self, is_json: bool) -> Callable[[str], str]:
        return OneLine() if is_json and self._settings.one_line else str


def call_head(source: Buffer, calls: Calls, openings: tuple[str, ...]) -> Parser[regex.Match[str] | None]:
    """Match all before a call's arguments, if one of the openings and a tool's name come next. Nothing is read."""
    found = yield from source.match(_head(openings, calls.syntax.before_arguments))
    return found if found and any(tool.name == found["name"] for tool in calls.tools) else None


@lru_cache(maxsize=64)
def _head(openings: tuple[str, ...], before_arguments: tuple[str, ...]) -> regex.Pattern[str]:
    # Where nothing marks the end of the name, the next character must show it.
    lookahead = "" if any(before_arguments) else f"[^{NAME_CHARACTERS}]"
    name = f"(?P<name>[{NAME_CHARACTERS}]{{1,512}}?)"
    return compiled(f"{pattern_of(openings)}{name}{pattern_of(before_arguments)}(?P<end>){lookahead}")


def reader_for(output: OutputSpec, emit: Emit | None, settings: ReaderSettings = ReaderSettings()) -> Reader:  # noqa: B008
    if output.calls or settings.stop.strings or output.turn.answer_openings or output.turn.answer_closing:
        return MarkupReader(emit, output, settings)
    return OneLineReader(emit) if settings.one_line and output.format and output.format.is_json else Reader(emit)
