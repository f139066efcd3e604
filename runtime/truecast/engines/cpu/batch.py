"""The running batch, which sequences join and leave between any two steps."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from truecast.engines.cpu.kv_cache import KvCache, PrefixCache
from truecast.engines.cpu.model import Chunk, PackedModel
from truecast.engines.cpu.sampler import Sampler
from truecast.engines.interface import EngineError, Finish, Step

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
        logits = self._model.forward(list(scheduled.values()))
        results = [
            (generation, self._sample(generation, row)) for generation, row in zip(scheduled, logits, strict=True)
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
        """The next token of each answer, and up to `budget` tokens of the prompts."""
        scheduled = {}
        for generation in generations:
            if budget and not generation.cache.tokens:
                running = [other.cache for other in self._running]
                generation.cache = self._prefixes.longest(generation.tokens, generation.cache.salt, running)
                generation.cached_tokens = len(generation.cache.tokens)
            unread = generation.unread
            if len(unread) > 1:
                unread = unread[:budget]
                budget -= len(unread)
            if unread:
                scheduled[generation] = Chunk(generation.cache, unread)
        return scheduled

    def _sample(self, generation: Generation, logits: torch.Tensor) -> Step | EngineError:
        cached_tokens, generation.cached_tokens = generation.cached_tokens, None
        if len(generation.cache.tokens) < len(generation.tokens):
            return Step((), None, cached_tokens)
        try:
            token, logprobs = generation.sampler.next_token(logits)
        except EngineError as error:
            return error
        if token in generation.sampler.stop_tokens:
            return Step((), Finish.END, cached_tokens, () if logprobs is None else (logprobs,))
        generation.tokens.append(token)
        generation.tokens_left -= 1
        finish = None if generation.tokens_left else Finish.LENGTH
        return Step((token,), finish, cached_tokens, () if logprobs is None else (logprobs,))

    def _remove(self, generations: Sequence[Generation]) -> None:
        for generation in generations:
            self._running.remove(generation)
            self._prefixes.add(generation.cache)
