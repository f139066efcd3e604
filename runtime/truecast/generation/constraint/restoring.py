"""Gives each quote of a JSON text the characters of its source, as the text arrives.

The model may write a space for a line break, or a straight quotation mark for a curly one.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from truecast.constraints.outline import Outline, Places
from truecast.constraints.spans import exact_spans, loose_spans
from truecast.generation.request import Call, UserText
from truecast.protocol.json_lexer import lexer, reopening

_LEXEME = lexer(r'[][{},]|[^][{},"]+')


@dataclass(slots=True)
class _Container:
    places: Places
    step: str | int | None
    """The key or the index of the value that is being read. None where a key comes next."""


class QuoteRestorer:
    def __init__(self, outline: Outline, texts: Sequence[UserText]) -> None:
        self._outline = outline
        self._texts = [each.text for each in latest_first(texts)]
        self._containers: list[_Container] = []
        self._unread = ""
        self._passed = 0
        """How much of `_unread` has been returned already."""

    def feed(self, text: str, *, is_last: bool = False) -> str:
        """Return what is certain. A quote waits until it ends, and other values do not."""
        parts, passed, text = [], self._passed, self._unread + text
        self._unread, self._passed = "", 0
        for found in _LEXEME.finditer(text):
            lexeme = found[0]
            if not found["string"]:
                self._follow(lexeme)
            elif not (opening := reopening(lexeme)):
                lexeme = self._string(lexeme)
            elif not is_last and (self._expects_key() or self._may_be_a_quote()):
                self._unread, lexeme = lexeme, ""
            else:
                self._unread, self._passed = opening, len(opening)
            parts.append(lexeme)
        return "".join(parts)[passed:]

    def _follow(self, mark: str) -> None:
        if mark in ("{", "["):
            self._containers.append(_Container(self._places(), None if mark == "{" else 0))
        elif mark in ("}", "]"):
            del self._containers[-1:]
        elif mark == "," and self._containers:
            inner = self._containers[-1]
            inner.step = inner.step + 1 if isinstance(inner.step, int) else None

    def _string(self, written: str) -> str:
        if self._expects_key():
            self._containers[-1].step = _value_of(written)
        elif self._may_be_a_quote() and (quote := _value_of(written)):
            is_listed = json.dumps(quote, ensure_ascii=False) in self._outline.listed(self._places())
            if not is_listed and (source := self._source_of(quote)) != quote:
                return json.dumps(source, ensure_ascii=False)
        return written

    def _source_of(self, quote: str) -> str:
        for spans_of in (exact_spans, loose_spans):
            for text in self._texts:
                for start, end in spans_of(quote, text):
                    return text[start:end]
        return quote

    def _expects_key(self) -> bool:
        return bool(self._containers) and self._containers[-1].step is None

    def _may_be_a_quote(self) -> bool:
        return self._outline.range(self._places()).may_quote

    def _places(self) -> Places:
        if not self._containers:
            return (0,)
        inner = self._containers[-1]
        return () if inner.step is None else self._outline.inside(inner.places, inner.step)


def restored(
    outlines: Mapping[str, Outline], texts: Sequence[UserText], content: str, calls: Sequence[Call]
) -> tuple[str, tuple[Call, ...]]:
    """The same for a whole answer."""

    def whole(name: str, text: str) -> str:
        outline = outlines.get(name)
        return QuoteRestorer(outline, texts).feed(text, is_last=True) if outline and outline.has_quotes else text

    return whole("", content), tuple(replace(call, arguments=whole(call.name, call.arguments)) for call in calls)


def latest_first(texts: Sequence[UserText]) -> list[UserText]:
    """The order in which a quote is looked for, since earlier messages are often only examples."""
    return sorted(texts, key=lambda each: -each.message)


def _value_of(string: str) -> str:
    """It is empty for a malformed string, which the validator then refuses."""
    try:
        value: str = json.loads(string)
    except ValueError:
        return ""
    return value
