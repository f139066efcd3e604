"""Writes a prompt's log probabilities as JSON: in vLLM's form, and in that of OpenAI's `echo`.

There can be hundreds of thousands. So each token's are written out at once, which keeps them small, and other requests
get their turn in between.
"""

import asyncio
import sys
from collections.abc import AsyncIterator, Sequence

import numpy
import orjson

from truecast.api.reply import Json, characters_in, token_text
from truecast.engines.interface import PromptLogprobs
from truecast.generation.plan import Plan

_LOGPROBS_PER_TURN = 1024
_IMPOSSIBLE = -9999.0
"""In place of minus infinity, which JSON cannot write. OpenAI and vLLM send the same."""


async def by_token_id(scores: PromptLogprobs, alternatives: int, spellings: Sequence[bytes]) -> list[object]:
    """The field `prompt_logprobs`."""
    written: list[object] = [None]
    async for tokens, logprobs, rank in _rows(scores, alternatives):
        entries = {
            str(token): {"logprob": logprob, "rank": place or rank, "decoded_token": token_text(spellings[token])}
            for place, (token, logprob) in enumerate(zip(tokens, logprobs, strict=True))
        }
        written.append(_compact(entries))
    return written


async def echoed(plan: Plan, scores: PromptLogprobs, spellings: Sequence[bytes]) -> Json:
    """The prompt's part of a completion's `logprobs`."""
    first = spellings[plan.prompt[0]]
    texts, lengths = [token_text(first)], [characters_in(first)]
    own: list[float | None] = [None]
    likeliest: list[object] = [None]
    async for tokens, logprobs, _ in _rows(scores, plan.request.logprobs or 0):
        row = [token_text(spellings[token]) for token in tokens]
        texts.append(sys.intern(row[0]))
        lengths.append(characters_in(spellings[tokens[0]]))
        own.append(logprobs[0])
        likeliest.append(_compact(dict(zip(row, logprobs, strict=True)) | {row[0]: logprobs[0]}))
    # They count back from the end, since the echo has no start token, and has the text that was truncated.
    offsets = len(plan.echo) - numpy.cumsum(lengths[::-1])[::-1]
    return {"tokens": texts, "token_logprobs": own, "top_logprobs": likeliest, "text_offset": offsets.clip(0).tolist()}


def _compact(entries: Json) -> orjson.Fragment:
    return orjson.Fragment(orjson.dumps(entries).decode())  # orjson's own bytes keep a kilobyte of spare room


async def _rows(scores: PromptLogprobs, alternatives: int) -> AsyncIterator[tuple[list[int], list[float], int]]:
    width = 1 + alternatives
    size = _LOGPROBS_PER_TURN // width
    for start in range(0, len(scores.ranks), size):
        tokens, logprobs, ranks = (each[start : start + size] for each in scores)
        finite = numpy.fmax(logprobs[:, :width], _IMPOSSIBLE)
        for row in zip(tokens[:, :width].tolist(), finite.tolist(), ranks.tolist(), strict=True):
            yield row
        await asyncio.sleep(0)
