"""The stage that force-closes an answer: it stops while the shortest valid ending still fits, and appends that."""

import asyncio
from collections.abc import Iterator
from contextlib import aclosing
from typing import NamedTuple

from truecast.constraints.cfg.recognizer import PackedProgress
from truecast.engines.interface import Finish
from truecast.generation.ending_finder import EndingFinder
from truecast.generation.events import Answer, Chunk, Events
from truecast.generation.output.doubts import settled_calls
from truecast.generation.output.reader import reader_for
from truecast.generation.output.rewriting import plain_form
from truecast.generation.plan import Plan
from truecast.generation.request import Stop
from truecast.generation.tokenizer import Tokenizer, TooManyTokensError

# One token can lengthen the ending by any amount, so text is held back until an ending after it is known to fit.
CHUNKS_PER_CHECK = 8
# A check takes time in proportion to the ending and the parser's state, which grow with the depth of nesting. Checks
# then become rarer in the same proportion, so that the work for each token stays constant.
_BYTES_PER_HELD_CHUNK = 128


class _Checkpoint(NamedTuple):
    """A place in the answer, and the shortest ending from there."""

    ending: Chunk
    progress: PackedProgress | None = None
    """None at the start of the answer."""


class Closer:
    def __init__(self, plan: Plan, answer: Answer, tokenizer: Tokenizer, endings: EndingFinder) -> None:
        assert plan.guide and plan.shortest_answer
        self._plan, self._guide = plan, plan.guide
        self._answer = answer
        self._tokenizer = tokenizer
        self._endings = endings
        self._safe = _Checkpoint(plan.shortest_answer)
        self._released: list[Chunk] = []
        self._released_tokens = 0

    async def closing(self, events: Events) -> Events:
        held: list[Chunk] = []
        end = None
        async with aclosing(events):
            async for event in events:
                if not isinstance(event, Chunk):
                    yield event
                    continue
                if event.finish:
                    end = event if event.finish is Finish.END else None
                    break
                held.append(event)
                if len(held) < self._chunks_per_check:
                    continue
                if not (safe := await self._checkpoint_after(held)):
                    break
                self._safe = safe
                self._released += held
                self._released_tokens += _tokens(held)
                for each in held:
                    yield each
                held = []
        self._answer.force_closed = end is None
        for each in [*held, end] if end else [*await self._closed(held), Chunk("", (), Finish.END)]:
            yield each

    @property
    def _chunks_per_check(self) -> int:
        size = len(self._safe.ending.text) + len(self._safe.progress or b"")
        return max(CHUNKS_PER_CHECK, size // _BYTES_PER_HELD_CHUNK)

    async def _checkpoint_after(self, chunks: list[Chunk]) -> _Checkpoint | None:
        """None if no ending fits after the chunks."""
        if not chunks:
            return self._safe
        ending = await self._endings.shortest(self._guide.answer_rules, _text(chunks), self._safe.progress)
        if ending is None:
            return None
        limit = self._plan.sampling.max_tokens
        try:
            tokens = await asyncio.to_thread(self._tokenizer.encode, ending.text, limit=limit)
        except TooManyTokensError:
            return None
        used = self._answer.reasoning_tokens + self._released_tokens + _tokens(chunks)
        return _Checkpoint(Chunk(ending.text, tokens), ending.progress) if used + len(tokens) <= limit else None

    async def _closed(self, held: list[Chunk]) -> list[Chunk]:
        """As many of the held chunks as can be kept, and then the ending.

        An ending that the grammar allows can still be invalid: cutting the key `item_12` short may repeat `item_1`.
        """
        fitting = []
        for count in _counting_down(len(held)):
            if checkpoint := await self._checkpoint_after(held[:count]):
                fitting.append([*held[:count], checkpoint.ending])
                if await self._is_valid(_text(self._released + fitting[-1])):
                    return fitting[-1]
        return fitting[0]

    async def _is_valid(self, text: str) -> bool:
        plan = self._plan
        reader = reader_for(plan.output, None, plan.reading._replace(stop=Stop()))
        await asyncio.to_thread(reader.feed, text)
        if not reader.finish():
            return False
        validator, texts = self._endings.validator, plan.request.user_texts
        calls = await settled_calls(reader, plan, validator)
        content, calls = await asyncio.to_thread(plain_form, self._guide, reader.content, calls)
        return not (await validator.validate(plan.output, self._guide, content, calls, texts)).violation


def _text(chunks: list[Chunk]) -> str:
    return "".join(chunk.text for chunk in chunks)


def _tokens(chunks: list[Chunk]) -> int:
    return sum(len(chunk.tokens) for chunk in chunks)


def _counting_down(start: int) -> Iterator[int]:
    """From `start` to 0, in steps that double after the first few."""
    back = 0
    while back < start:
        yield start - back
        back = back + 1 if back < CHUNKS_PER_CHECK else 2 * back
    yield 0
