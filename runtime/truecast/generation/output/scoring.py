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
    # Clients that score a prompt cut off the last entry, so it must be there even if its token spells no text.
    lists_all = plan.request.prompt_options.echoes_logprobs
    async with aclosing(events):
        async for event in events:
            if isinstance(event, Chunk):
                if (event.text or lists_all) and alternatives is not None:
                    waiting.append((received, event))
                    received += len(event.text)
            elif isinstance(event, ContentDelta) and alternatives is not None:
                content_length, first = content_length + len(event.text), len(scored)
                while waiting and waiting[0][0] < answer.markup_length + content_length:
                    start, chunk = waiting.popleft()
                    if lists_all or start + len(chunk.text) > answer.markup_length:
                        scored += _logprobs(chunk, alternatives, tokenizer.all_spellings)
                yield ContentDelta(event.text, tuple(scored[first:]))
            else:
                yield event
    if lists_all:
        rest = [each for _, chunk in waiting for each in _logprobs(chunk, alternatives or 0, tokenizer.all_spellings)]
        scored += rest
        if rest:
            yield ContentDelta("", tuple(rest))
    answer.logprobs = None if alternatives is None else tuple(scored)
    if plan.request.confidence and not answer.truncated:
        answer.field_confidence = await asyncio.to_thread(_confidence, plan, answer, tokenizer.spellings)


def _logprobs(chunk: Chunk, alternatives: int, spellings: Sequence[bytes]) -> Iterator[TokenLogprob]:
    tokens = (
        [next(iter(row)) for row in chunk.logprobs] if chunk.finish else chunk.tokens
    )  # an end token is in no chunk
    # The ending of a forced close has tokens, but the model gave them no probability.
    for token, logprobs in zip(tokens, chunk.logprobs, strict=False):
        likeliest = heapq.nlargest(alternatives, logprobs, key=logprobs.__getitem__)
        yield TokenLogprob(spellings[token], logprobs[token], tuple((spellings[at], logprobs[at]) for at in likeliest))


def _confidence(plan: Plan, answer: Answer, spellings: list[bytes]) -> dict[str, float]:
    found = field_confidence(Transcript(plan, spellings, answer.chunks))
    return {with_call_id(pointer, answer.calls): confidence for pointer, confidence in found.items()}
