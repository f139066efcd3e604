"""The stage that says how sure the model was: the log probability of each token, and the confidence of each field."""

import asyncio
import heapq
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import aclosing

from truecast.generation.events import Answer, Chunk, ContentDelta, Events, TokenLogprob
from truecast.generation.output.fields.confidence import field_confidence
from truecast.generation.output.fields.transcript import Transcript
from truecast.generation.output.marks import with_call_id
from truecast.generation.plan import Plan
from truecast.generation.tokenizer import Tokenizer


async def scoring(events: Events, plan: Plan, answer: Answer, tokenizer: Tokenizer) -> Events:
    alternatives, scored = plan.request.logprobs, list[TokenLogprob]()
    # The reader holds text back and drops markup, so each chunk waits here, with its start, until its text is content.
    waiting: deque[tuple[int, Chunk]] = deque()
    received = content_length = 0
    async with aclosing(events):
        async for event in events:
            if isinstance(event, Chunk):
                if event.text and alternatives is not None:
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
    if plan.request.confidence and not answer.truncated:
        answer.field_confidence = await asyncio.to_thread(_confidence, plan, answer, tokenizer.spellings)


def _logprobs(chunk: Chunk, alternatives: int, spellings: Sequence[bytes]) -> Iterator[TokenLogprob]:
    # The ending of a forced close has tokens, but the model gave them no probability.
    for token, logprobs in zip(chunk.tokens, chunk.logprobs, strict=False):
        likeliest = heapq.nlargest(alternatives, logprobs, key=logprobs.__getitem__)
        yield TokenLogprob(spellings[token], logprobs[token], tuple((spellings[at], logprobs[at]) for at in likeliest))


def _confidence(plan: Plan, answer: Answer, spellings: list[bytes]) -> dict[str, float]:
    found = field_confidence(Transcript(plan, spellings, answer.chunks))
    return {with_call_id(pointer, answer.calls): confidence for pointer, confidence in found.items()}
