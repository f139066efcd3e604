"""The stage that reads an answer's chunks as its content and its tool calls."""

from contextlib import aclosing

from truecast.engines.interface import Finish
from truecast.generation.events import Answer, Chunk, Delta, Events
from truecast.generation.output.reader import reader_for
from truecast.generation.plan import Plan
from truecast.generation.tokenizer import Tokenizer


async def reading(events: Events, plan: Plan, answer: Answer, tokenizer: Tokenizer) -> Events:
    """Yield deltas if anything needs them. For scoring, each chunk is passed on before its deltas."""
    request, is_scored, min_tokens = plan.request, plan.request.is_scored, plan.sampling.min_tokens
    keeps_chunks = request.confidence or (plan.guide and not request.is_streamed)  # to score it, or to resume it
    deltas: list[Delta] = []
    reader = reader_for(plan.output, deltas.append if request.is_streamed or is_scored else None, plan.reading)
    async with aclosing(events):
        async for event in events:
            if not isinstance(event, Chunk):
                yield event
                continue
            text, tokens, finish, _, _ = event
            if keeps_chunks:
                answer.chunks.append(event)
            answer.tokens += len(tokens)
            reader.obeys_stop = answer.tokens > min_tokens
            reader.feed(tokenizer.without_control_tokens(text) if plan.skips_control_tokens else text)
            if finish:
                answer.truncated = finish is Finish.LENGTH
            if is_scored:
                answer.markup_length = reader.opening_length
                yield event
            while deltas:
                yield deltas.pop(0)
            if reader.stopped_at:
                break
    answer.is_well_formed = reader.finish()
    answer.content, answer.calls, answer.markup_length = reader.content, reader.calls, reader.opening_length
    answer.stop_string = reader.stopped_at if reader.stopped_at in request.stop.strings else None
    if answer.force_closed and plan.output.allows_prose and not answer.calls:  # prose has no ending to force
        answer.force_closed, answer.truncated = False, True
    for delta in deltas:
        yield delta
