"""The running batch, which sequences join and leave between any two steps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import torch

from truecast.drafting.answers import Drafts
from truecast.drafting.budget import CPU_STEP_COST, least_odds
from truecast.engines.cpu.kv_cache import KvCache, PrefixCache
from truecast.engines.cpu.model import Chunk, PackedModel
from truecast.engines.cpu.prompt_scorer import PromptScorer
from truecast.engines.cpu.sampler import Sampler
from truecast.engines.interface import DraftCounts, EngineError, Finish, Step

# A long prompt is prefilled in chunks, so that the other sequences keep getting tokens.
PROMPT_TOKENS_PER_STEP = 256
# A step cannot be interrupted, so this bounds the time for which requests of low priority can delay a new one.
BACKGROUND_TOKENS_PER_STEP = 32


@dataclass(eq=False)
class Generation:
    tokens: list[int]
    """The prompt, followed by the tokens sampled so far."""

    sampler: Sampler
    tokens_left: int
    cache: KvCache
    cached_tokens: int | None = None
    """How many prompt tokens came from the prefix cache. It is reset to None once a step has reported it."""

    priority: int = 0
    aborted: bool = False

    scorer: PromptScorer | None = None
    """It is set while a prompt is read whose log probabilities are wanted."""

    start_drafts: Callable[[], Drafts] | None = None
    """The batch's thread calls it after the first token, since the drafters of all answers share their memory."""

    drafts: Drafts | None = None

    @property
    def unread(self) -> list[int]:
        return self.tokens[len(self.cache.tokens) :]


class Batch:
    def __init__(self, model: PackedModel) -> None:
        self._model = model
        self._prefixes = PrefixCache()
        self._running: list[Generation] = []

    def __len__(self) -> int:
        return len(self._running)

    def add(self, generation: Generation) -> None:
        self._running.append(generation)

    @torch.inference_mode()
    def step(self) -> list[tuple[Generation, Step | EngineError]]:
        """Run one forward pass. A sequence that is still in prefill gets an empty step, which shows progress."""
        self._remove([generation for generation in self._running if generation.aborted])
        scheduled = self._schedule()
        if not scheduled:
            return []
        chunks = list(scheduled.values())
        logits = torch.split(self._model.forward(chunks), [chunk.rows for chunk in chunks])
        results = [
            (generation, (self._score if generation.scorer else self._sample)(generation, chunk, rows))
            for (generation, chunk), rows in zip(scheduled.items(), logits, strict=True)
        ]
        self._remove([generation for generation, result in results if isinstance(result, EngineError) or result.finish])
        return [
            (
                generation,
                result._replace(masks=generation.sampler.take_reports()) if isinstance(result, Step) else result,
            )
            for generation, result in results
        ]

    def _schedule(self) -> dict[Generation, Chunk]:
        """Requests with a priority above zero run in the background, and pause while another's prompt is read."""
        scheduled = self._chunks([each for each in self._running if not each.priority], PROMPT_TOKENS_PER_STEP)
        background = sorted((each for each in self._running if each.priority), key=lambda each: each.priority)
        del background[BACKGROUND_TOKENS_PER_STEP:]
        if not background or any(len(each.unread) > 1 for each in scheduled):
            return scheduled
        return scheduled | self._chunks(background, BACKGROUND_TOKENS_PER_STEP - len(background) + 1)

    def _chunks(self, generations: list[Generation], budget: int) -> dict[Generation, Chunk]:
        """The next token of each answer with its draft, and up to `budget` tokens of the prompts."""
        scheduled = {}
        for generation in generations:
            if budget and not generation.cache.tokens and not generation.scorer:
                running = [other.cache for other in self._running]
                generation.cache = self._prefixes.longest(generation.tokens, generation.cache.salt, running)
                generation.cached_tokens = len(generation.cache.tokens)
            unread = generation.unread
            if len(unread) > 1:
                unread = unread[:budget]
                budget -= len(unread)
            if unread and generation.scorer:
                scheduled[generation] = Chunk(generation.cache, unread, len(unread))
            elif unread:
                draft = self._draft(generation)
                scheduled[generation] = Chunk(generation.cache, unread + draft, 1 + len(draft))
        return scheduled

    def _draft(self, generation: Generation) -> list[int]:
        limit = generation.tokens_left - 1
        if generation.priority:
            limit = min(limit, BACKGROUND_TOKENS_PER_STEP // len(self._running) - 1)
        if generation.drafts is None or limit < 1:
            return []
        return generation.drafts.draft(least_odds(len(self._running), CPU_STEP_COST), limit)

    def _score(self, generation: Generation, chunk: Chunk, logits: torch.Tensor) -> Step | EngineError:
        scorer = generation.scorer
        assert scorer
        scorer.add(logits)
        if generation.unread:
            return Step(())
        generation.scorer, step = None, self._sample(generation, chunk._replace(rows=1), logits[-1:])
        return step._replace(prompt_logprobs=scorer.result) if isinstance(step, Step) else step

    def _sample(self, generation: Generation, chunk: Chunk, logits: torch.Tensor) -> Step | EngineError:
        """Samples each position as it would be without a draft, for as long as the draft turns out to be right."""
        cached_tokens, generation.cached_tokens = generation.cached_tokens, None
        if len(generation.cache.tokens) < len(generation.tokens):
            return Step((), None, cached_tokens)
        draft, start = chunk.tokens[len(chunk.tokens) - chunk.rows + 1 :], len(generation.tokens)
        sampled: list[int] = []
        logprobs: list[dict[int, float]] = []
        finish = None
        try:
            for row, drafted in zip_longest(logits, draft):
                token, likeliest = generation.sampler.next_token(row)
                sampled.append(token)
                if likeliest is not None:
                    logprobs.append(likeliest)
                if token in generation.sampler.stop_tokens:
                    finish = Finish.END
                    break
                generation.tokens.append(token)
                if token != drafted:
                    break
        except EngineError as error:
            return error
        finally:
            del generation.cache.tokens[start + max(len(sampled) - 1, 0) :]
        generation.tokens_left -= len(sampled)
        if not finish and not generation.tokens_left:
            finish = Finish.LENGTH
        if generation.start_drafts:
            generation.drafts, generation.start_drafts = generation.start_drafts(), None
        if generation.drafts:
            generation.drafts.extend(sampled)
        counts = DraftCounts(len(sampled) - 1, len(draft) - len(sampled) + 1)
        return Step(generation.tokens[start:], finish, cached_tokens, logprobs, drafts=counts)

    def _remove(self, generations: Sequence[Generation]) -> None:
        for generation in generations:
            self._running.remove(generation)
            self._prefixes.add(generation.cache)
