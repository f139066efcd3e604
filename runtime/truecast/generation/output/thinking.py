"""The stage that takes the model's thinking off the front of an answer, and ends it when its budget runs out."""

import re

import regex

from truecast.constraints.cfg.rules import shared_length
from truecast.generation.constraint.frame import frame_of
from truecast.generation.constraint.spec import JSON_STARTS, OutputSpec
from truecast.generation.events import Answer, Chunk, Events, ReasoningDelta
from truecast.generation.family.syntax import BLANK_LINE
from truecast.generation.output.buffer import Buffer, Parser, Write, drop_leading
from truecast.generation.output.decoding import Decoder
from truecast.generation.output.reader import call_head
from truecast.generation.plan import Plan
from truecast.generation.tokenizer import Tokenizer


class Thinker:
    def __init__(self, decoder: Decoder, plan: Plan, answer: Answer, tokenizer: Tokenizer) -> None:
        self._decoder = decoder
        self._plan = plan
        self._answer = answer
        self._tokenizer = tokenizer
        self._chunks = decoder.resume(())
        self._held: list[Chunk] = []
        """The chunks that have been read, and are not part of any thought so far."""

        self._tokens: list[int] = []
        self._thoughts: list[str] = []
        self._gap = ""
        """The whitespace that may follow the thinking, and is no part of the answer."""

        self._was_ended = False

    async def thinking(self) -> Events:
        """Yield the thinking as deltas, and then the chunks that follow it."""
        output, turn = self._plan.output, self._plan.output.turn
        later = _later_openings(output)
        first = rf"\n? ?(?:{re.escape(turn.thinking_start.strip())}|(?={re.escape(turn.thinking_end)}))|{later}"
        try:
            text = await self._after(first) if output.thinking_is_optional else ""
            while text is not None:
                async for delta in self._thought(text, "\n" if self._tokens else ""):
                    yield delta
                text = await self._after(f"\n*(?:{later})") if turn.preamble else None
            self._answer.first_reasoning = "".join(self._thoughts)
            while rest := self._held.pop(0) if self._held else await anext(self._chunks, None):
                if self._gap:
                    self._gap, text = drop_leading(self._gap, rest.text)
                    rest = rest._replace(text=text)
                yield rest
        finally:
            await self._chunks.aclose()

    async def _after(self, opening: str) -> str | None:
        """Read until it is clear whether this pattern comes next. If so, return the text after it."""
        pattern, held = regex.compile(opening), self._held
        while (found := pattern.match(text := "".join(each.text for each in held), partial=True)) and found.partial:
            if (held and held[-1].finish) or not (chunk := await anext(self._chunks, None)):
                return None
            held.append(chunk)
        if not found:
            return None
        self._tokens += (token for each in held for token in each.tokens)
        held.clear()
        return text[found.end() :]

    async def _thought(self, text: str, padding: str) -> Events:
        """Yield the deltas of one thought. `text` is what has been read of it, and `padding` is dropped from that."""
        plan, output, answer, source, pieces = self._plan, self._plan.output, self._answer, Buffer(), list[str]()
        parser, joint = _read_thought(source, output, pieces.append), BLANK_LINE if self._thoughts else ""
        self._decoder.is_thinking = True
        while True:
            padding, text = drop_leading(padding, text)
            source.text += text
            is_open = next(parser, False) is None
            answer.tokens = len(self._tokens)
            if (thought := "".join(pieces)) and plan.request.thinking.is_returned:
                self._thoughts.append(joint + thought)
                joint = ""
                yield ReasoningDelta(self._thoughts[-1])
            pieces.clear()
            if not is_open:
                break
            # What may be the head of a call is read to its end, since the grammar may allow nothing else by now.
            budget = plan.sampling.max_tokens if source.text else plan.thinking_budget
            chunk = await self._next_within(budget - len(self._tokens))
            self._tokens += chunk.tokens if chunk else ()
            text, source.has_ended = chunk.text if chunk else "", chunk is None
        self._decoder.is_thinking = False
        self._held = [Chunk(source.read())]
        self._gap = BLANK_LINE if output.tells_thinking_apart else output.turn.after_end
        if source.has_ended:
            await self._end()
        answer.thought, answer.tokens = self._tokens, len(self._tokens)

    async def _next_within(self, budget: int) -> Chunk | None:
        chunk = await anext(self._chunks) if budget > 0 else None
        return chunk if chunk and not chunk.finish and len(chunk.tokens) <= budget else None

    async def _end(self) -> None:
        """End the thought for the model, and resume after that. A grammar cannot, since it does not count tokens."""
        plan, ending = self._plan, [*self._plan.end_of_thinking]
        await self._chunks.aclose()
        if self._was_ended:  # the model has begun to think again, and would go on doing so
            self._held = [Chunk(opening := _past_thinking(plan.output))]
            ending += self._tokenizer.encode_markup(opening)
        self._was_ended = True
        self._tokens += ending[: plan.sampling.max_tokens - len(self._tokens)]
        self._chunks = self._decoder.resume(self._tokens)
        self._gap = self._gap.removeprefix(plan.output.turn.after_end)


def _read_thought(source: Buffer, output: OutputSpec, write: Write) -> Parser[None]:
    """Read a thought through its end, or up to a call that begins within it."""
    cues = frame_of(output).in_thinking
    while (found := (yield from source.until([output.turn.thinking_end, *cues], write))) and found in cues:
        source.text = found + source.text
        if output.calls and (yield from call_head(source, output.calls, cues)):
            return
        write(source.read(len(found)))


def _later_openings(output: OutputSpec) -> str:
    """A pattern for the openings of the further messages that are thinking."""
    start, preamble = re.escape(output.turn.thinking_start), output.turn.preamble
    if preamble and output.preamble_is_thinking:
        return f"{start}|{re.escape(preamble)}(?=[^{re.escape(JSON_STARTS)}])"
    return start


def _past_thinking(output: OutputSpec) -> str:
    """The beginning of a message that is no thought. If the model has tools, it may still become a call."""
    preamble = output.turn.preamble or ""
    if output.calls is None or not output.calls.tools:
        return output.turn.answer_openings[0]
    return preamble[: max(shared_length(preamble, each) for each in output.calls.syntax.openings)]
