"""An engine's tokens as pieces of text."""

import codecs
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from typing import NamedTuple

from truecast.answers.lexicon import Lexicon
from truecast.engines.interface import EngineError, Finish, Step


class Piece(NamedTuple):
    """Whole characters, and the tokens that spell them."""

    text: str
    tokens: tuple[int, ...] = ()
    finish: Finish | None = None
    """Set on the last piece, which has no text."""


Pieces = AsyncGenerator[Piece, None]


async def read_pieces(
    steps: AsyncGenerator[Step, None], lexicon: Lexicon, may_end: Callable[[str], Awaitable[bool]]
) -> Pieces:
    """A second end token ends the text where `may_end` allows. Elsewhere it is text, as the grammar took it to be."""
    spellings, other_ends = lexicon.spellings, lexicon.other_end_tokens
    texts: list[str] = []
    undecoded = b""
    tokens: tuple[int, ...] = ()
    async with aclosing(steps):
        async for step in steps:
            for token in step.token_ids:
                if token in other_ends and not undecoded and await may_end("".join(texts)):
                    yield Piece("", tokens, Finish.END)
                    return
                undecoded += spellings[token]
                tokens += (token,)
                text, used = codecs.utf_8_decode(undecoded, "replace", False)
                if used == len(undecoded):
                    texts.append(text)
                    yield Piece(text, tokens)
                    undecoded, tokens = b"", ()
            if step.finish:
                if tokens:  # the last character is incomplete, but those before it are not
                    yield Piece(codecs.utf_8_decode(undecoded, "replace", False)[0], tokens)
                yield Piece("", (), step.finish)
                return
    raise EngineError("the engine ended the answer without saying why")


async def only(piece: Piece) -> Pieces:
    yield piece


async def starting_with(first: Piece, pieces: Pieces) -> Pieces:
    async with aclosing(pieces):
        yield first
        async for piece in pieces:
            yield piece


async def without_leading(gap: str, pieces: Pieces) -> Pieces:
    """Drop as much of `gap` as the text starts with."""
    async with aclosing(pieces):
        async for piece in pieces:
            text = piece.text
            while gap and text:
                gap, text = (gap[1:], text[1:]) if text[0] == gap[0] else ("", text)
            yield piece._replace(text=text)
