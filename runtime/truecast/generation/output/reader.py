"""Splits an answer into its content and its tool calls as the text arrives, for plain and streamed replies alike."""

import re
import secrets
from collections.abc import Callable, Mapping
from functools import lru_cache
from types import MappingProxyType
from typing import NamedTuple

import regex

from truecast.generation.constraint.spec import Calls, OutputSpec
from truecast.generation.events import ArgumentsDelta, CallStart, ContentDelta, Emit
from truecast.generation.family.syntax import NAME_CHARACTERS, CallSyntax, pattern_of
from truecast.generation.output.arguments import Types, read_arguments
from truecast.generation.output.buffer import Buffer, Parser
from truecast.generation.output.one_line import OneLine
from truecast.generation.request import Call, Stop


class ReaderSettings(NamedTuple):
    stop: Stop = Stop()
    one_line: bool = False
    """Whether the whitespace that the model writes in JSON is removed."""

    argument_types: Mapping[str, Types] = MappingProxyType({})


class Reader:
    """Reads content that has no markup and no stop strings. `emit` gets each delta, if any are wanted."""

    def __init__(self, emit: Emit | None) -> None:
        self._emit = emit
        self._content: list[str] = []
        self.obeys_stop = True
        self.opening_length = 0
        """How many characters of markup come before the content."""

        self.stopped_at: str | None = None
        """The text at which the answer has ended, although the model would have gone on."""

    @property
    def content(self) -> str:
        return "".join(self._content)

    @property
    def calls(self) -> tuple[Call, ...]:
        return ()

    def feed(self, text: str) -> None:
        if text:
            self._content.append(text)
            if self._emit:
                self._emit(ContentDelta(text))

    def finish(self) -> bool:
        """Release the text that was held back. Returns False if the answer ended in the middle of a call."""
        return True

    _add_content = feed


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
        self._source = Buffer()
        self._started: list[tuple[CallStart, list[str]]] = []
        self._is_well_formed = True
        self._parser = self._read()

    @property
    def calls(self) -> tuple[Call, ...]:
        return tuple(Call(start.id, start.name, "".join(parts)) for start, parts in self._started)

    def feed(self, text: str) -> None:
        self._source.text += text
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
        source, output, calls = self._source, self._output, self._output.calls
        if calls and not output.is_continued and (name := (yield from self._name(_patterns(calls.syntax).first))):
            yield from self._read_calls(calls, name)
            return
        openings = (*output.turn.answer_openings, *filter(None, [calls.syntax.preamble if calls else None]))
        opening = yield from source.take(*openings)
        self.opening_length = len(opening or "")
        if not opening and any(each.startswith(source.text) for each in openings):
            source.read()  # the answer was cut off within its opening
        if output.format is not None:
            on_content = self._filter(output.format.is_json)
            yield from source.until((), lambda text: self._add_content(on_content(text)))
        elif calls and source.has_ended and (calls.required or source.text.lstrip().startswith(calls.syntax.triggers)):
            self._is_well_formed = not source.text
        elif (yield from self._read_prose()) and calls:
            name = yield from self._name(_patterns(calls.syntax).first)
            yield from self._read_calls(calls, name)

    def _read_prose(self) -> Parser[bool]:
        """Return whether a trigger has ended it."""
        stop, closing, calls = self._settings.stop, self._output.turn.answer_closing, self._output.calls
        triggers = calls.syntax.triggers if calls else ()
        delimiters = [*triggers, *stop.strings, *filter(None, [closing])]
        while (found := (yield from self._source.until(delimiters, self._add_content))) in stop.strings:
            if self.obeys_stop:
                break
            self._add_content(found or "")
        if found is not None and found in triggers:
            self._source.text = found + self._source.text
            return True
        if stop.is_included and found in stop.strings:
            self._add_content(found or "")
        self.stopped_at = found
        return False

    def _name(self, head: regex.Pattern[str]) -> Parser[str | None]:
        """Read the markup up to the arguments, if a call comes next."""
        found = yield from self._source.match(head)
        assert self._output.calls
        if found is None or all(tool.name != found["name"] for tool in self._output.calls.tools):
            return None
        self._source.read(found.start("end"))
        return found["name"]

    def _read_calls(self, calls: Calls, name: str | None) -> Parser[None]:
        source, patterns = self._source, _patterns(calls.syntax)
        while name:
            write = self._start_call(name, is_json=calls.syntax.markup is None)
            yield from read_arguments(source, calls.syntax.markup, self._settings.argument_types.get(name, {}), write)
            name = yield from self._name(patterns.later)
        while not source.has_ended:
            yield
        self._is_well_formed = bool(self._started and patterns.closing.fullmatch(source.text))

    def _start_call(self, name: str, *, is_json: bool) -> Callable[[str], None]:
        """Return the function that adds text to the call's arguments."""
        start, parts = CallStart(len(self._started), f"call_{secrets.token_hex(12)}", name), list[str]()
        emit, on_arguments = self._emit, self._filter(is_json)
        self._started.append((start, parts))
        if emit:
            emit(start)

        def write(text: str) -> None:
            if text := on_arguments(text):
                parts.append(text)
                if emit:
                    emit(ArgumentsDelta(start.position, name, text))

        return write

    def _filter(self, is_json: bool) -> Callable[[str], str]:
        return OneLine() if is_json and self._settings.one_line else str


class _Patterns(NamedTuple):
    first: regex.Pattern[str]
    later: regex.Pattern[str]
    closing: re.Pattern[str]


@lru_cache(maxsize=8)
def _patterns(syntax: CallSyntax) -> _Patterns:
    # Where nothing marks the end of the name, the next character must show it.
    lookahead = "" if any(syntax.before_arguments) else f"[^{NAME_CHARACTERS}]"
    rest = f"(?P<name>[{NAME_CHARACTERS}]{{1,512}}?){pattern_of(syntax.before_arguments)}(?P<end>){lookahead}"
    bare = pattern_of(filter(None, [syntax.bare_opening]))
    return _Patterns(
        regex.compile(rf"(?:\s{{0,8}}{pattern_of(syntax.openings)}|{bare}){rest}"),
        regex.compile(pattern_of(syntax.separators) + rest),
        re.compile(pattern_of(syntax.closings)),
    )


def reader_for(output: OutputSpec, emit: Emit | None, settings: ReaderSettings = ReaderSettings()) -> Reader:  # noqa: B008
    if output.calls or settings.stop.strings or output.turn.answer_openings or output.turn.answer_closing:
        return MarkupReader(emit, output, settings)
    return OneLineReader(emit) if settings.one_line and output.format and output.format.is_json else Reader(emit)
