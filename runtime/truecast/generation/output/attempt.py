"""One attempt at sampling an answer: its thinking within a budget, then its content or calls."""

import asyncio
import json
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing

from truecast.constraints.source import Source
from truecast.engines.interface import EngineRequest, Finish, Step
from truecast.generation.ending_finder import EndingFinder
from truecast.generation.events import Answer, ContentDelta, Emit, ReasoningDelta, TokenCount
from truecast.generation.family.syntax import BLANK_LINE
from truecast.generation.output.buffer import Scanner
from truecast.generation.output.confidence import ALTERNATIVES, field_confidence
from truecast.generation.output.detokenizer import (
    TextChunk,
    TextChunks,
    detokenize,
    only,
    starting_with,
    without_leading,
)
from truecast.generation.output.force_close import Checkpoint, ForceCloser
from truecast.generation.output.logprobs import ContentLogprobs
from truecast.generation.output.reader import Reader, reader_for
from truecast.generation.planner import Plan
from truecast.generation.request import Stop
from truecast.generation.tokenizer import Tokenizer, TooManyTokensError
from truecast.grammars.compiled import CompiledGrammar

Generate = Callable[[EngineRequest, Callable[[int], None]], AsyncGenerator[Step, None]]
"""Starts generation. Its second argument is a callback that gets the number of cached prompt tokens."""


class Attempt:
    def __init__(
        self, plan: Plan, generate: Generate, tokenizer: Tokenizer, endings: EndingFinder, emit: Emit | None
    ) -> None:
        self._plan = plan
        self._generate = generate
        self._tokenizer = tokenizer
        self._endings = endings
        self._emit = emit
        self._reasoning: list[str] = []
        self._thinking_tokens: list[int] = []
        self._cached_tokens: int | None = None
        self._is_thinking = plan.output.thinking and not plan.output.thinking_is_optional
        self.well_formed = True
        """False when the text ended in the middle of a call."""

    async def run(self) -> Answer:
        plan = self._plan
        logprobs = None if plan.logprobs is None else ContentLogprobs(self._tokenizer, plan.logprobs, self._emit)
        reader = reader_for(plan.output, logprobs.emit if logprobs else self._emit, plan.reading)
        reader.on_opening = logprobs.skip if logprobs else None
        if plan.echo and self._emit:
            self._emit(ContentDelta(plan.echo))
        async with aclosing(self._chunks(plan.prompt, plan.grammar, plan.output.thinking)) as first:
            chunks = await self._read_opening(first) if plan.output.thinking_is_optional else first
            if self._is_thinking:
                chunks = await self._read_thinking(chunks)
            if (
                plan.is_chat
                and plan.guide is None
                and not plan.output.is_continued
                and self._tokenizer.starts_with_space
            ):
                chunks = without_leading(" ", chunks)
            closer = None if plan.shortest_answer is None else await self._closer()
            tokens, finish = len(self._thinking_tokens), None
            kept: list[TextChunk] | None = [] if plan.confidence else None
            async with aclosing(closer.watch(chunks) if closer else chunks) as answer:
                async for chunk in answer:
                    text, finish = chunk.text, chunk.finish
                    tokens += len(chunk.tokens)
                    if logprobs:
                        logprobs.add(chunk)
                    if kept is not None:
                        kept.append(chunk)
                    if plan.streams_token_counts and self._emit:
                        self._emit(TokenCount(tokens))
                    reader.obeys_stop = tokens > plan.sampling.min_tokens
                    reader.feed(self._tokenizer.without_control_tokens(text) if plan.skips_control_tokens else text)
                    if finish or reader.stopped_at:
                        break
        self.well_formed = reader.finish()
        closed = closer is not None and closer.closed
        # Prose cannot be force-closed, so at the token limit it counts as truncated.
        truncated_prose = closed and plan.output.allows_prose and not reader.calls
        return Answer(
            reasoning="".join(self._reasoning),
            content=plan.echo + reader.content,
            calls=reader.calls,
            truncated=finish is Finish.LENGTH or truncated_prose,
            force_closed=closed and not truncated_prose,
            tokens=tokens,
            reasoning_tokens=len(self._thinking_tokens),
            cached_tokens=self._cached_tokens or 0,
            stop_string=reader.stopped_at if reader.stopped_at in plan.reading.stop.strings else None,
            logprobs=tuple(logprobs.released) if logprobs else None,
            field_confidence=await self._confidence(kept, reader) if kept and finish is Finish.END else None,
        )

    async def _confidence(self, chunks: list[TextChunk], reader: Reader) -> dict[str, float] | None:
        content = self._plan.output.format
        if content is None or reader.calls:
            return None
        spellings, source = self._tokenizer.spellings, content.source
        is_choice = isinstance(source, Source) and source.kind == "choices"
        return await asyncio.to_thread(
            lambda: field_confidence(
                chunks,
                reader.opening_length,
                spellings,
                is_json=content.is_json,
                choices=json.loads(source.text) if is_choice else (),
            )
        )

    @property
    def _tokens_left(self) -> int:
        return self._plan.sampling.max_tokens - len(self._thinking_tokens)

    def _chunks(self, prompt: Sequence[int], grammar: CompiledGrammar | None, thinking: bool) -> TextChunks:
        guide = self._plan.guide
        read, progress = 0, None

        async def may_end(text: str) -> bool:
            nonlocal read, progress
            if guide is None or self._is_thinking:
                return True  # during the thinking, an end token ends only the thinking
            rules = guide.rules if thinking else guide.answer_rules
            ending = await self._endings.shortest(rules, text[read:], progress)
            if ending is not None:
                read, progress = len(text), ending.progress
            return ending is not None and not ending.text

        sampling = self._plan.sampling
        least = min(max(sampling.min_tokens - len(self._thinking_tokens), 0), self._tokens_left)
        sampling = sampling._replace(max_tokens=self._tokens_left, min_tokens=least)
        plan = self._plan
        logprobs = max(plan.logprobs or 0, ALTERNATIVES) if plan.confidence else plan.logprobs
        request = EngineRequest(
            prompt, sampling, grammar, plan.cache_salt, logprobs, int(plan.is_flex), plan.images, plan.adapter
        )
        steps = self._generate(request, self._record_cached_tokens)
        # The thinking budget, a forced close and stop strings each need exact token counts.
        by_token = thinking or self._plan.shortest_answer is not None or bool(self._plan.reading.stop.strings)
        return detokenize(steps, self._tokenizer, _never if sampling.ignore_eos else may_end, by_token=by_token)

    def _record_cached_tokens(self, count: int) -> None:
        """Keep only the first count. A request that resumes after the thinking hits the cache that it filled itself."""
        if self._cached_tokens is None:
            self._cached_tokens = count

    async def _read_opening(self, chunks: TextChunks) -> TextChunks:
        """Read far enough to know whether the model has begun to think, and return the chunks from there on."""
        turn = self._plan.output.turn
        start, text, held = turn.thinking_start.strip(), "", list[TextChunk]()
        tags = (start, turn.thinking_end)
        async for chunk in chunks:
            held.append(chunk)
            text = "".join(each.text for each in held).removeprefix("\n").removeprefix(" ")
            if chunk.finish or text.startswith(tags) or not any(tag.startswith(text) for tag in tags):
                break
        if not text.startswith(tags):
            return starting_with(held, chunks)
        self._is_thinking = True
        self._thinking_tokens += [token for each in held for token in each.tokens]
        return without_leading("\n", starting_with([TextChunk(text.removeprefix(start))], chunks))

    async def _read_thinking(self, chunks: TextChunks) -> TextChunks:
        """Read the thinking, and return the chunks of the answer."""
        output, budget = self._plan.output, self._plan.thinking_budget
        scanner = Scanner([output.turn.thinking_end])
        gap = BLANK_LINE if output.tells_thinking_apart else output.turn.after_end
        # The first chunk of optional thinking has been counted already, and may hold its end.
        is_counted = output.thinking_is_optional
        while is_counted or len(self._thinking_tokens) < budget:
            chunk = await anext(chunks)
            if not is_counted and (chunk.finish or len(self._thinking_tokens) + len(chunk.tokens) > budget):
                break
            is_counted = False
            self._thinking_tokens += chunk.tokens
            scan = scanner.feed(chunk.text)
            self._add_reasoning(scan.before)
            if scan.delimiter is not None:
                self._is_thinking = False
                return without_leading(gap, starting_with([TextChunk(scan.after)], chunks))
        self._is_thinking = False
        await chunks.aclose()
        self._add_reasoning(scanner.flush())
        return self._resume_with_the_answer()

    def _resume_with_the_answer(self) -> TextChunks:
        """End the thinking and start a second engine request for the answer.

        A grammar does not count tokens, so it cannot enforce the budget. The prefix cache makes the second
        request cheap.
        """
        grammar = self._plan.answer_grammar
        self._thinking_tokens += self._tokenizer.encode(self._plan.output.turn.forced_end)[: self._tokens_left]
        if not self._tokens_left:
            return only(TextChunk("", (), Finish.LENGTH))
        return self._chunks([*self._plan.prompt, *self._thinking_tokens], grammar, thinking=False)

    def _add_reasoning(self, text: str) -> None:
        if text and self._plan.returns_reasoning:
            self._reasoning.append(text)
            if self._emit and self._plan.streams_token_counts:
                self._emit(TokenCount(len(self._thinking_tokens)))
            if self._emit:
                self._emit(ReasoningDelta(text))

    async def _closer(self) -> ForceCloser | None:
        guide, shortest, output = self._plan.guide, self._plan.shortest_answer, self._plan.output
        if guide is None or shortest is None:
            return None

        async def as_chunk(text: str) -> TextChunk:
            tokens = await asyncio.to_thread(self._tokenizer.encode, text, limit=self._plan.sampling.max_tokens)
            return TextChunk(text, tuple(tokens))

        async def advance(checkpoint: Checkpoint, text: str) -> Checkpoint | None:
            ending = await self._endings.shortest(guide.answer_rules, text, checkpoint.progress)
            try:
                return None if ending is None else Checkpoint(await as_chunk(ending.text), ending.progress)
            except TooManyTokensError:
                return None

        async def is_valid(text: str) -> bool:
            reader = reader_for(output, None, self._plan.reading._replace(stop=Stop()))
            reader.feed(text)
            if not reader.finish():
                return False
            validator, texts = self._endings.validator, self._plan.user_texts
            return not (await validator.validate(output, guide, reader.content, reader.calls, texts)).violation

        return ForceCloser(Checkpoint(await as_chunk(shortest)), self._tokens_left, advance, is_valid)


async def _never(_: str) -> bool:
    return False
