"""The last stage: gives each quote its source's exact text. It also names the quote that has no span to choose from."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from truecast.engines.interface import EngineRequest, Step, UnusableGrammarError
from truecast.generation.constraint.restoring import QuoteRestorer, restored
from truecast.generation.events import Answer, ArgumentsDelta, CallStart, ContentDelta, Events
from truecast.generation.output.decoding import Generate
from truecast.generation.output.fields.finder import FieldFinder
from truecast.generation.plan import Plan
from truecast.grammars.matcher import MaskFault


class NoSpanError(UnusableGrammarError):
    """The dead end of a quote whose other keywords allow no span of the text."""

    def __init__(self, field: str) -> None:
        super().__init__(MaskFault.DEAD_END)
        self.args = (f"the text has no span that can be quoted for {field}, given its other keywords",)


async def quoting(events: Events, plan: Plan, answer: Answer) -> Events:
    outlines, texts = plan.guide.outlines if plan.guide else {}, plan.request.user_texts

    def restorer_for(name: str) -> QuoteRestorer | None:
        outline = outlines.get(name)
        return QuoteRestorer(outline, texts) if plan.request.is_streamed and outline and outline.has_quotes else None

    restorer, last = restorer_for(""), None
    async with aclosing(events):
        async for event in events:
            if isinstance(event, CallStart):
                restorer, last = restorer_for(event.name), None
            elif restorer and isinstance(event, ContentDelta | ArgumentsDelta):
                # Only the end of a string starts a search, which a long text makes slow.
                text = event.text
                text = await asyncio.to_thread(restorer.feed, text) if '"' in text else restorer.feed(text)
                event = last = event._replace(text=text)
                if not (text or (isinstance(event, ContentDelta) and event.logprobs)):
                    continue
            yield event
    if restorer and last and (rest := restorer.feed("", is_last=True)):  # the answer was cut off within a string
        yield last._replace(text=rest) if isinstance(last, ArgumentsDelta) else ContentDelta(rest)
    answer.content, answer.calls = await asyncio.to_thread(restored, outlines, texts, answer.content, answer.calls)


def naming_dead_ends(generate: Generate, plan: Plan, answer: Answer, spellings: Sequence[bytes]) -> Generate:
    """Wraps the engine, so that a dead end raises NoSpanError."""

    async def steps_of(request: EngineRequest) -> AsyncGenerator[Step, None]:
        tokens = list(request.resume)
        try:
            async with aclosing(generate(request)) as steps:
                async for step in steps:
                    tokens += step.token_ids
                    yield step
        except UnusableGrammarError as error:
            if error.fault is not MaskFault.DEAD_END:
                raise
            written = tokens if plan.grammar_after_thinking is request.grammar else tokens[len(answer.thought) :]
            text = b"".join(map(spellings.__getitem__, written)).decode(errors="ignore")
            raise NoSpanError(await asyncio.to_thread(_next_field, plan, text)) from None

    return steps_of


def _next_field(plan: Plan, text: str) -> str:
    assert plan.guide
    finder = FieldFinder(plan.output, plan.reading, plan.guide.outlines, lambda _: None)
    finder.feed(text)
    pointer = finder.pointer
    return f"{finder.tool}#{pointer.partition('#')[2]}" if finder.tool else pointer or "the answer"
