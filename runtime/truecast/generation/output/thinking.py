"""The stage that takes the model's thinking off the front of an answer, and ends it when its budget runs out."""

from collections.abc import AsyncIterator

from truecast.generation.events import Answer, Chunk, Events, ReasoningDelta
from truecast.generation.family.syntax import BLANK_LINE, TurnSyntax
from truecast.generation.output.buffer import Scanner, drop_leading
from truecast.generation.output.decoding import Decoder
from truecast.generation.plan import Plan


async def thinking(decoder: Decoder, plan: Plan, answer: Answer) -> Events:
    """Yield the thinking as deltas, and then the chunks that follow it."""
    output, turn, chunks = plan.output, plan.output.turn, decoder.resume(())
    try:
        held, text = await _opening(chunks, turn) if output.thinking_is_optional else ([], "")
        gap = ""
        if text is not None:
            decoder.is_thinking = True
            tokens, thoughts = [token for each in held for token in each.tokens], []
            scanner, padding = Scanner([turn.thinking_end]), "\n" if held else ""
            while True:
                padding, text = drop_leading(padding, text)
                thought, end, after = scanner.feed(text)
                answer.tokens = len(tokens)
                if thought and plan.request.thinking.is_returned:
                    thoughts.append(thought)
                    yield ReasoningDelta(thought)
                if end or not (chunk := await _next_within(chunks, plan.thinking_budget - len(tokens))):
                    break
                tokens += chunk.tokens
                text = chunk.text
            decoder.is_thinking = False
            held, gap = [Chunk(after)], BLANK_LINE if output.tells_thinking_apart else turn.after_end
            if not end:
                if (thought := scanner.flush()) and plan.request.thinking.is_returned:
                    thoughts.append(thought)
                    yield ReasoningDelta(thought)
                # A grammar does not count tokens, so the server writes the end. The prefix cache makes that cheap.
                await chunks.aclose()
                tokens += plan.end_of_thinking[: plan.sampling.max_tokens - len(tokens)]
                chunks, gap = decoder.resume(tokens), gap.removeprefix(turn.after_end)
            answer.reasoning, answer.thought, answer.tokens = "".join(thoughts), tokens, len(tokens)
        while rest := held.pop(0) if held else await anext(chunks, None):
            if gap:
                gap, text = drop_leading(gap, rest.text)
                rest = rest._replace(text=text)
            yield rest
    finally:
        await chunks.aclose()


async def _opening(chunks: AsyncIterator[Chunk], turn: TurnSyntax) -> tuple[list[Chunk], str | None]:
    """Read until it is clear whether the model thinks. Return what was read, and the thinking so far or None."""
    start, text, held = turn.thinking_start.strip(), "", list[Chunk]()
    tags = (start, turn.thinking_end)
    async for chunk in chunks:
        held.append(chunk)
        text = "".join(each.text for each in held).removeprefix("\n").removeprefix(" ")
        if chunk.finish or text.startswith(tags) or not any(tag.startswith(text) for tag in tags):
            break
    return held, text.removeprefix(start) if text.startswith(tags) else None


async def _next_within(chunks: AsyncIterator[Chunk], budget: int) -> Chunk | None:
    chunk = await anext(chunks) if budget > 0 else None
    return chunk if chunk and not chunk.finish and len(chunk.tokens) <= budget else None
