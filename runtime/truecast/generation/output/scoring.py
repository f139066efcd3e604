"""The stage that says how sure the model was: the log probability of each token, and the confidence of each field."""

import asyncio
import heapq
import json
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import aclosing

from truecast.constraints.source import Source
from truecast.generation.constraint.spec import Format
from truecast.generation.events import Answer, Chunk, ContentDelta, Events, TokenLogprob
from truecast.generation.output.confidence import field_confidence
from truecast.generation.plan import Plan
from truecast.generation.tokenizer import Tokenizer


async def scoring(events: Events, plan: Plan, answer: Answer, tokenizer: Tokenizer) -> Events:
    alternatives, chunks, scored = plan.request.logprobs, list[Chunk](), list[TokenLogprob]()
    # The reader holds text back and drops markup, so each chunk waits here, with its start, until its text is content.
    waiting: deque[tuple[int, Chunk]] = deque()
    received = content_length = 0
    async with aclosing(events):
        async for event in events:
            if isinstance(event, Chunk):
                chunks.append(event)
                if event.text:
                    waiting.append((received, event))
                    received += len(event.text)
            elif isinstance(event, ContentDelta) and alternatives is not None:
                content_length, first = content_length + len(event.text), len(scored)
                while waiting and waiting[0][0] < answer.markup_length + content_length:
                    start, chunk = waiting.popleft()
                    if start + len(chunk.text) > answer.markup_length:
                        scored += _logprobs(chunk, alternatives, tokenizer.all_spellings)
                yield ContentDelta(event.text, tuple(scored[first:]))
            else:
                yield event
    answer.logprobs = None if alternatives is None else tuple(scored)
    if plan.request.confidence and plan.output.format and not (answer.truncated or answer.calls):
        arguments = (plan.output.format, chunks, answer.markup_length, tokenizer.spellings)
        answer.field_confidence = await asyncio.to_thread(_confidence, *arguments)


def _logprobs(chunk: Chunk, alternatives: int, spellings: Sequence[bytes]) -> Iterator[TokenLogprob]:
    # The ending of a forced close has tokens, but the model gave them no probability.
    for token, logprobs in zip(chunk.tokens, chunk.logprobs, strict=False):
        likeliest = heapq.nlargest(alternatives, logprobs, key=logprobs.__getitem__)
        yield TokenLogprob(spellings[token], logprobs[token], tuple((spellings[at], logprobs[at]) for at in likeliest))


def _confidence(content: Format, chunks: list[Chunk], markup_length: int, spellings: list[bytes]) -> dict[str, float]:
    source = content.source
    choices = json.loads(source.text) if isinstance(source, Source) and source.kind == "choices" else ()
    return field_confidence(chunks, markup_length, spellings, is_json=content.is_json, choices=choices)
