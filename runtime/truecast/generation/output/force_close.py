"""Force-closes an answer: stops it while its shortest valid ending still fits in the token limit, and appends that."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import aclosing
from typing import NamedTuple

from truecast.constraints.cfg.recognizer import PackedProgress
from truecast.engines.interface import Finish
from truecast.generation.output.detokenizer import TextChunk, TextChunks

# One token can lengthen the ending by any amount, so text is held back until an ending after it is known to fit.
CHUNKS_PER_CHECK = 8
# A check takes time in proportion to the ending and the parser's state, which grow with the depth of nesting. Checks
# then become rarer in the same proportion, so that the work for each token stays constant.
_BYTES_PER_HELD_CHUNK = 128


class Checkpoint(NamedTuple):
    """A place in the answer, and the shortest ending from there."""

    ending: TextChunk
    progress: PackedProgress | None = None
    """None at the start of the answer."""


Advance = Callable[[Checkpoint, str], Awaitable[Checkpoint | None]]
"""Gives the checkpoint after some more text, or None if no ending can follow that text."""


class ForceCloser:
    def __init__(
        self, start: Checkpoint, tokens_left: int, advance: Advance, is_valid: Callable[[str], Awaitable[bool]]
    ) -> None:
        """`tokens_left` is the number of tokens that the answer may use. The ending of `start` must fit in it."""
        self._safe = start
        self._tokens_left = tokens_left
        self._advance = advance
        self._is_valid = is_valid
        self._released: list[str] = []
        self.closed = False

    async def watch(self, chunks: TextChunks) -> TextChunks:
        held: list[TextChunk] = []
        end = TextChunk("", (), Finish.END)
        async with aclosing(chunks):
            async for chunk in chunks:
                if chunk.finish is Finish.END:
                    end = end._replace(logprobs=chunk.logprobs)
                    break
                if chunk.finish is None:
                    held.append(chunk)
                    if len(held) < self._chunks_per_check:
                        continue
                if chunk.finish or not (safe := await self._checkpoint_after(held)):
                    held, self.closed = await self._closed(held), True
                    break
                self._safe = safe
                for each in held:
                    self._tokens_left -= len(each.tokens)
                    self._released.append(each.text)
                    yield each
                held = []
        for each in held:
            yield each
        yield end

    @property
    def _chunks_per_check(self) -> int:
        size = len(self._safe.ending.text) + len(self._safe.progress or b"")
        return max(CHUNKS_PER_CHECK, size // _BYTES_PER_HELD_CHUNK)

    async def _checkpoint_after(self, chunks: list[TextChunk]) -> Checkpoint | None:
        """None if the ending after the chunks does not fit."""
        if not chunks:
            return self._safe
        checkpoint = await self._advance(self._safe, _text(chunks))
        fits = checkpoint and sum(len(each.tokens) for each in (*chunks, checkpoint.ending)) <= self._tokens_left
        return checkpoint if fits else None

    async def _closed(self, held: list[TextChunk]) -> list[TextChunk]:
        """As many of the held chunks as can be kept, and then the ending.

        An ending that the grammar allows can still be invalid: cutting the key `item_12` short may repeat `item_1`.
        """
        fitting = []
        for count in _counting_down(len(held)):
            if checkpoint := await self._checkpoint_after(held[:count]):
                fitting.append([*held[:count], checkpoint.ending])
                if await self._is_valid("".join(self._released) + _text(fitting[-1])):
                    return fitting[-1]
        return fitting[0]


def _text(chunks: list[TextChunk]) -> str:
    return "".join(chunk.text for chunk in chunks)


def _counting_down(start: int) -> Iterator[int]:
    """From `start` to 0, in steps that double after the first few."""
    back = 0
    while back < start:
        yield start - back
        back = back + 1 if back < CHUNKS_PER_CHECK else 2 * back
    yield 0
