"""The first stage: asks the engine for tokens, from any point of an answer on, and decodes them into chunks of text."""

import codecs
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import aclosing

from truecast.constraints.cfg.recognizer import PackedProgress
from truecast.drafting.answers import Hints
from truecast.engines.interface import EngineError, EngineRequest, Finish, Step
from truecast.engines.mask_report import MaskReport
from truecast.generation.ending_finder import EndingFinder
from truecast.generation.events import Answer, Chunk
from truecast.generation.output.fields.confidence import ALTERNATIVES
from truecast.generation.plan import Plan
from truecast.generation.tokenizer import Tokenizer

Generate = Callable[[EngineRequest], AsyncGenerator[Step, None]]

_TOKENS_PER_CHUNK = 64


class Decoder:
    def __init__(
        self, plan: Plan, answer: Answer, generate: Generate, tokenizer: Tokenizer, endings: EndingFinder
    ) -> None:
        self.is_thinking = False
        """While it is set, any end token ends the chunks, whether or not the grammar is complete."""

        self._plan = plan
        self._answer = answer
        self._generate = generate
        self._tokenizer = tokenizer
        self._endings = endings
        self._has_begun = False
        self._parsed: tuple[int, PackedProgress | None] = (0, None)

    async def resume(self, kept: Sequence[int]) -> AsyncGenerator[Chunk, None]:
        """The chunks that follow these tokens of the answer, with one engine request. The last chunk has a finish.

        The grammar must allow the tokens. They may end within a character, which the first chunk then completes.
        """
        plan, request, tokenizer = self._plan, self._plan.request, self._tokenizer
        if len(kept) >= plan.sampling.max_tokens:
            yield Chunk("", (), Finish.LENGTH)
            return
        spellings, chunk_of, other_ends = tokenizer.spellings, tokenizer.chunk_of, tokenizer.other_end_tokens
        # A thinking budget, a forced close, stop strings and a repair each need the tokens one by one.
        by_token = plan.output.thinking or plan.shortest_answer or request.stop.strings or plan.has_reports
        # Larger chunks are cheaper for every stage, but a stream and whatever may end the answer cannot wait for them.
        may_end_early = by_token or other_ends or plan.output.turn.answer_closing
        may_wait = not (may_end_early or request.is_streamed or request.is_scored)
        waiting: list[int] = []
        undecoded = b"".join(map(spellings.__getitem__, kept))
        before, used = codecs.utf_8_decode(undecoded, "replace", False)
        texts, undecoded, self._parsed = [before], undecoded[used:], (0, None)
        tokens: tuple[int, ...] = ()
        logprobs: tuple[Mapping[int, float], ...] = ()
        masks: tuple[MaskReport, ...] = ()
        is_first, self._has_begun = not (self._has_begun or kept), True
        async with aclosing(self._generate(self._engine_request(kept))) as steps:
            async for step in steps:
                token_ids, finish, step_logprobs, step_masks = step.token_ids, step.finish, step.logprobs, step.masks
                if step.cached_tokens and is_first:  # a later engine request hits the cache that the first has filled
                    self._answer.cached_tokens = step.cached_tokens
                self._answer.accepted_drafts += step.drafts.accepted
                self._answer.rejected_drafts += step.drafts.rejected
                if may_wait:
                    waiting += token_ids
                    if len(waiting) < _TOKENS_PER_CHUNK and not finish:
                        continue
                    token_ids, waiting = waiting, []
                if not (undecoded or step_logprobs):  # the usual case, in which each token is whole characters
                    is_one = len(token_ids) == 1
                    if chunk := chunk_of(token_ids[0]) if is_one else None if by_token else self._joined(token_ids):
                        texts.append(chunk.text)
                        yield (
                            Chunk(chunk.text, chunk.tokens, None, (), step_masks[:1])
                            if step_masks and plan.has_reports
                            else chunk
                        )
                        if not finish:
                            continue
                        token_ids, step_masks = (), step_masks[len(token_ids) :]
                for index, token in enumerate(token_ids):
                    if token in other_ends and not undecoded and await self._may_end("".join(texts)):
                        yield Chunk(
                            "", tokens, Finish.END, step_logprobs[index : index + 1], step_masks[index : index + 1]
                        )
                        return
                    undecoded += spellings[token]
                    tokens += (token,)
                    logprobs += tuple(step_logprobs[index : index + 1])
                    masks += tuple(step_masks[index : index + 1])
                    text, used = codecs.utf_8_decode(undecoded, "replace", False)
                    if used == len(undecoded):
                        texts.append(text)
                        yield Chunk(text, tokens, None, logprobs, masks)
                        undecoded, tokens, logprobs, masks = b"", (), (), ()
                if finish:
                    if tokens:  # the last character is incomplete, but those before it are not
                        yield Chunk(codecs.utf_8_decode(undecoded, "replace", False)[0], tokens, None, logprobs, masks)
                    yield Chunk("", (), finish, step_logprobs[len(token_ids) :], step_masks[len(token_ids) :])

    def _joined(self, tokens: Sequence[int]) -> Chunk | None:
        texts = [chunk.text for chunk in map(self._tokenizer.chunk_of, tokens) if chunk]
        return Chunk("".join(texts), tokens) if tokens and len(texts) == len(tokens) else None

    def _engine_request(self, kept: Sequence[int]) -> EngineRequest:
        plan, request, sampling = self._plan, self._plan.request, self._plan.sampling
        prompt, grammar = plan.prompt.tolist(), plan.grammar
        needs_alternatives = request.confidence and not plan.has_reports
        if kept:
            left = sampling.max_tokens - len(kept)
            sampling = sampling._replace(max_tokens=left, min_tokens=min(max(sampling.min_tokens - len(kept), 0), left))
            if plan.grammar_after_thinking:
                if tuple(kept[-len(plan.end_of_thinking) :]) != tuple(plan.end_of_thinking):
                    raise EngineError("this engine can resume an answer only at the end of its thinking")
                prompt, grammar, kept = [*prompt, *kept], plan.grammar_after_thinking, ()
        return EngineRequest(
            prompt,
            sampling,
            grammar,
            request.cache_salt,
            max(request.logprobs or 0, ALTERNATIVES) if needs_alternatives else request.logprobs,
            request.priority,
            plan.images,
            request.adapter,
            tuple(kept),
            Hints(request.prediction, topic=hash(plan.guide.text) if plan.guide else 0),
        )

    async def _may_end(self, text: str) -> bool:
        """Whether an end token that the engine passed on ends the text. If not, it is text, as it is to the grammar."""
        guide, (length, progress) = self._plan.guide, self._parsed
        if self._plan.sampling.ignore_eos or guide is None or self.is_thinking:
            return not self._plan.sampling.ignore_eos
        ending = await self._endings.shortest(guide.rules, text[length:], progress)
        if ending is not None:
            self._parsed = len(text), ending.progress
        return ending is not None and not ending.text
