"""The chunks of an answer so far, with the fields that they spell and the tokens of each."""

import math
import re
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from truecast.engines.interface import Finish
from truecast.engines.mask_report import MaskReport
from truecast.generation.events import Chunk
from truecast.generation.output.fields.finder import Field, FieldFinder, Kind
from truecast.generation.plan import Plan

_UNKNOWN_END_TOKEN = -1
_NEXT_MARK = re.compile(rb"\s*\S")
# A comma after a number may be the model's separator of thousands, which only the next character shows.
_AFTER_A_NUMBER = re.compile(rb",[\s\S]|\s*[^\s,]|\s+,")


class Token(NamedTuple):
    id: int
    spelling: bytes
    start: int
    chunk: int
    report: MaskReport | None
    """None if the model did not write the token, or if its report is no longer needed."""


class Transcript:
    def __init__(self, plan: Plan, spellings: Sequence[bytes], chunks: Iterable[Chunk] = ()) -> None:
        assert plan.guide
        self.chunks: list[Chunk] = []
        self.settled: deque[Field] = deque()
        """The fields that no later token can bear on, in their order. The caller takes them out."""

        self.spellings = spellings
        self._starts: list[int] = []
        self._refusals: list[int] = []
        self._ended: deque[Field] = deque()
        self.finder = FieldFinder(plan.output, plan.reading, plan.guide.outlines, self._ended.append)
        self.text = self.finder.text
        for chunk in chunks:
            self.append(chunk)

    @property
    def has_ended(self) -> bool:
        return bool(self.chunks and self.chunks[-1].finish)

    @property
    def token_ids(self) -> list[int]:
        return [token for chunk in self.chunks for token in chunk.tokens]

    def append(self, chunk: Chunk) -> None:
        if has_refusal(chunk):
            self._refusals.append(len(self.chunks))
        self._starts.append(len(self.text))
        self.chunks.append(chunk)
        self.finder.feed(chunk.text)
        if chunk.finish is Finish.END:
            self.finder.finish()
        while self._ended and (chunk.finish or self._last_byte(self._ended[0]) < len(self.text)):
            self.settled.append(self._ended.popleft())

    def unsettled_since(self, first: int) -> int:
        """The first chunk, from this one on, with which a short value begins that is not settled yet."""
        if not self.text:
            return first
        leads = [each.lead for each in self._ended if not each.range.has_free_text]
        for lead in (*leads, self.finder.short_value_since):
            if lead is not None and (chunk := self.chunk_at(lead)) >= first:
                return chunk
        return len(self.chunks)

    def chunk_at(self, offset: int) -> int:
        """The answer begins with its first chunk, even if that is only a leading space, which has no text."""
        return bisect_right(self._starts, offset) - 1 if offset else 0

    def spelling(self, token: int) -> bytes:
        """It is empty for an end token, and for the padding of a model's vocabulary."""
        return self.spellings[token] if 0 <= token < len(self.spellings) else b""

    def tokens(self, field: Field) -> list[Token]:
        """Those from the punctuation before the value through the one that shows that the value has ended."""
        chunks = range(self.chunk_at(field.lead), self._last_chunk(field) + 1)
        return [token for index in chunks for token in self._tokens_of(index)]

    def refusals(self, start: int, field: Field) -> list[Token]:
        """The tokens from this offset through the field's last, at which the mask forbade the model's favourite."""
        if not self._refusals or self._refusals[-1] < (first := self.chunk_at(start)):
            return []
        since = bisect_left(self._refusals, first)
        until = bisect_right(self._refusals, self._last_chunk(field))
        return [token for index in self._refusals[since:until] for token in self._tokens_of(index)]

    def _last_chunk(self, field: Field) -> int:
        return bisect_right(self._starts, self._last_byte(field)) - 1

    def _last_byte(self, field: Field) -> int:
        """The end of the text stands for the end token, and for what has yet to come."""
        if field.kind not in (Kind.STRING, Kind.WORD, Kind.TEXT):
            return field.end - 1
        is_number = field.kind is Kind.WORD and field.is_member and self.text[field.end - 1 : field.end].isdigit()
        found = (_AFTER_A_NUMBER if is_number else _NEXT_MARK).match(self.text, field.end)
        return found.end() - 1 if found else len(self.text)

    def _tokens_of(self, index: int) -> Iterator[Token]:
        chunk, start = self.chunks[index], self._starts[index]
        if chunk.finish is Finish.END:
            report = next(iter(chunk.masks or [_as_report(each, None) for each in chunk.logprobs]), None)
            ends = (token for token, score in report.allowed.items() if score == report.logprob) if report else iter(())
            yield Token(next(ends, _UNKNOWN_END_TOKEN), b"", start, index, report)
        elif (chunk.text or not index) and (reports := chunk.masks or [*map(_as_report, chunk.logprobs, chunk.tokens)]):
            for token, report in zip(chunk.tokens, reports, strict=True):
                yield Token(token, self.spelling(token), start, index, report)
                start += len(self.spelling(token))
        elif chunk.text:
            yield Token(_UNKNOWN_END_TOKEN, chunk.text.encode(), start, index, None)


def has_refusal(chunk: Chunk) -> bool:
    """Whether the mask forbade the model's favourite at one of the chunk's tokens."""
    return any(next(iter(report.favourites)) not in report.allowed for report in chunk.masks)


def _as_report(logprobs: Mapping[int, float], token: int | None) -> MaskReport:
    """An engine that does not report on its masks says only what the model thought of the allowed tokens."""
    return MaskReport(0, -math.inf if token is None else logprobs[token], logprobs, logprobs)
