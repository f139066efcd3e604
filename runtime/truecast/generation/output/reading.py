"""The stage that reads an answer's chunks as its content and its tool calls."""

from collections.abc import Iterator, Sequence
from contextlib import aclosing
from itertools import groupby

from truecast.engines.interface import Finish
from truecast.generation.answer_validator import AnswerValidator
from truecast.generation.events import Answer, ArgumentsDelta, Chunk, Delta, Events, ReasoningDelta
from truecast.generation.output.doubts import settled_calls
from truecast.generation.output.reader import Reader, reader_for
from truecast.generation.plan import Plan
from truecast.generation.request import Call
from truecast.generation.tokenizer import Tokenizer


async def reading(
    events: Events, plan: Plan, answer: Answer, tokenizer: Tokenizer, validator: AnswerValidator
) -> Events:
    """Yield deltas if anything needs them. For scoring, each chunk is passed on before its deltas."""
    request, is_scored, min_tokens = plan.request, plan.request.is_scored, plan.sampling.min_tokens
    keeps_chunks = request.confidence or (plan.guide and not request.is_streamed)  # to score it, or to resume it
    deltas: list[Delta] = []

    def add(delta: Delta) -> None:
        if request.thinking.is_returned or not isinstance(delta, ReasoningDelta):
            deltas.append(delta)

    reader = reader_for(plan.output, add if request.is_streamed or is_scored else None, plan.reading)
    async with aclosing(events):
        async for event in events:
            if not isinstance(event, Chunk):
                yield event
                continue
            is_over = reader.could_end_open_string and _was_kept_from_ending(event, tokenizer)
            if is_over:
                event = Chunk("", (), Finish.END)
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
            while deltas and not reader.doubts:
                yield deltas.pop(0)
            if is_over or reader.stopped_at:
                break
    _fill_in(answer, reader, plan)
    if reader.doubts:
        answer.calls = await settled_calls(reader, plan, validator)
        deltas = list(_revised(deltas, reader.calls, answer.calls))
    for delta in deltas:
        yield delta


def _fill_in(answer: Answer, reader: Reader, plan: Plan) -> None:
    answer.is_well_formed = reader.finish()
    answer.content, answer.calls, answer.markup_length = reader.content, reader.calls, reader.opening_length
    if plan.request.thinking.is_returned:
        answer.later_reasoning = reader.reasoning
    answer.stop_string = reader.stopped_at if reader.stopped_at in plan.request.stop.strings else None
    if answer.force_closed and plan.output.allows_prose and not answer.calls:  # prose has no ending to force
        answer.force_closed, answer.truncated = False, True


def _was_kept_from_ending(chunk: Chunk, tokenizer: Tokenizer) -> bool:
    """Whether the model liked an end token best, in the place of this chunk."""
    return any(next(iter(report.favourites)) in tokenizer.end_tokens for report in chunk.masks[:1])


def _revised(unsent: list[Delta], read: Sequence[Call], settled: Sequence[Call]) -> Iterator[Delta]:
    """The deltas of the settled calls. Those that were sent already came before every doubt."""
    for position, group in groupby(unsent, lambda each: each.position if isinstance(each, ArgumentsDelta) else None):
        if position is None:
            yield from group
        else:
            unsent_length = sum(len(each.text) for each in group if isinstance(each, ArgumentsDelta))
            rest = settled[position].arguments[len(read[position].arguments) - unsent_length :]
            yield ArgumentsDelta(position, read[position].name, rest)
