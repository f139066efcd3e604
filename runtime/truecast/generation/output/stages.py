"""An answer is a stream of events that passes through stages, each of which does one thing:

    decoding -> thinking -> repairing -> closing -> reading -> scoring -> rewriting -> quoting

A stage handles the events that it knows, passes on the others, and fills in its own fields of the Answer. An answer
gets only the stages that its request needs. A stage that wants other tokens than the model wrote closes its input, and
asks the decoder to resume from any earlier token.
"""

from contextlib import aclosing

from truecast.generation.ending_finder import EndingFinder
from truecast.generation.events import Answer, Chunk, Emit, Events, TokenCount
from truecast.generation.output.buffer import drop_leading
from truecast.generation.output.closing import Closer
from truecast.generation.output.decoding import Decoder, Generate
from truecast.generation.output.fields.transcript import Transcript
from truecast.generation.output.narrowing import Narrowing
from truecast.generation.output.quoting import naming_dead_ends, quoting
from truecast.generation.output.reading import reading
from truecast.generation.output.repairing import Repairer
from truecast.generation.output.resumption import Resumption
from truecast.generation.output.rewriting import rewriting
from truecast.generation.output.scoring import scoring
from truecast.generation.output.thinking import Thinker
from truecast.generation.plan import Plan
from truecast.generation.tokenizer import Tokenizer


async def sample(
    plan: Plan, start: Resumption, generate: Generate, tokenizer: Tokenizer, endings: EndingFinder, emit: Emit | None
) -> Answer:
    """One answer, which has yet to be validated. `emit` gets its deltas if the reply is streamed."""
    (answer, kept), request = start, plan.request
    unmasked = Decoder(plan.unmasked, Answer(), generate, tokenizer, endings)
    if plan.narrowed_grammar:
        generate = Narrowing(generate, plan, tokenizer.spellings, at_once=answer.samples > 1).generate
    if plan.guide and plan.guide.has_quotes:
        generate = naming_dead_ends(generate, plan, answer, tokenizer.spellings)
    decoder = Decoder(plan, answer, generate, tokenizer, endings)
    if kept:
        events: Events = decoder.resume([*answer.thought, *kept.token_ids])
    else:
        events = Thinker(decoder, plan, answer, tokenizer).thinking() if plan.output.thinking else decoder.resume(())
        events = _without_leading_space(events) if plan.drops_leading_space else events
    if kept or plan.has_reports:
        transcript = kept or Transcript(plan, tokenizer.spellings)
        events = Repairer(plan, answer, decoder, unmasked, endings.validator, transcript).repairing(events)
    if plan.shortest_answer:
        events = Closer(plan, answer, tokenizer, endings).closing(events)
    if request.returns_token_ids:
        events = _noting_tokens(events, answer)
    events = reading(events, plan, answer, tokenizer, endings.validator)
    if request.is_scored:
        events = scoring(events, plan, answer, tokenizer)
    if plan.guide and plan.guide.shapes:
        events = rewriting(events, plan, answer, endings.validator)
    if request.user_texts:
        events = quoting(events, plan, answer)
    counts_tokens = request.streams_token_counts
    async with aclosing(events):
        async for event in events:
            if emit and not isinstance(event, Chunk):
                if counts_tokens:
                    emit(TokenCount(answer.tokens))
                emit(event)
    return answer


async def _noting_tokens(events: Events, answer: Answer) -> Events:
    async with aclosing(events):
        async for event in events:
            if isinstance(event, Chunk):
                answer.token_ids += event.tokens
            yield event


async def _without_leading_space(events: Events) -> Events:
    space = " "
    async with aclosing(events):
        async for event in events:
            if space and isinstance(event, Chunk):
                space, text = drop_leading(space, event.text)
                event = event._replace(text=text)
            yield event
