"""The stage that reads an answer's chunks as its content and its tool calls."""

from contextlib import aclosing

from truecast.engines.interface import Finish
from truecast.generation.events import Answer, Chunk, ContentDelta, Delta, Events
from truecast.generation.output.reader import reader_for
from truecast.generation.plan import Plan
from truecast.generation.tokenizer import Tokenizer

_BATCH_CHARACTERS = 256


async def reading(events: Events, plan: Plan, answer: Answer, tokenizer: Tokenizer, *, is_streamed: bool) -> Events:
    """Yield deltas if anything needs them. For scoring, each chunk is passed on before its deltas."""
    request, is_scored, held = plan.request, plan.request.is_scored, ""
    deltas: list[Delta] = []
    reader = reader_for(plan.output, deltas.append if is_streamed or is_scored else None, plan.reading)
    # Text is cheaper to read in larger pieces, unless something has to happen at each token.
    by_token = is_streamed or is_scored or request.stop.strings or plan.output.turn.answer_closing
    if plan.echo:
        yield ContentDelta(plan.echo)
    async with aclosing(events):
        async for event in events:
            if not isinstance(event, Chunk):
                yield event
                continue
            text, tokens, finish, _ = event
            answer.tokens += len(tokens)
            held += tokenizer.without_control_tokens(text) if plan.skips_control_tokens else text
            if not (by_token or finish or len(held) > _BATCH_CHARACTERS):
                continue
            answer.truncated, reader.obeys_stop = finish is Finish.LENGTH, answer.tokens > plan.sampling.min_tokens
            reader.feed(held)
            held, answer.markup_length = "", reader.opening_length
            if is_scored:
                yield event
            for delta in deltas:
                yield delta
            deltas.clear()
            if reader.stopped_at:
                break
    answer.is_well_formed = reader.finish()
    answer.content, answer.calls, answer.markup_length = plan.echo + reader.content, reader.calls, reader.opening_length
    answer.stop_string = reader.stopped_at if reader.stopped_at in request.stop.strings else None
    if answer.force_closed and plan.output.allows_prose and not answer.calls:  # prose has no ending to force
        answer.force_closed, answer.truncated = False, True
    for delta in deltas:
        yield delta
