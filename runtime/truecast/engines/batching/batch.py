"""The running batch, which sequences join and leave between any two steps."""

import time
from operator import attrgetter
from typing import Generic

import torch

from truecast.drafting.budget import StepTimes, least_odds
from truecast.engines.batching.generation import Generation
from truecast.engines.batching.prefix_cache import KEPT_TOKENS, PrefixCache
from truecast.engines.batching.runner import Cache, CacheFullError, Chunk, ModelRunner
from truecast.engines.interface import EngineError, Step

# A long prompt is prefilled in chunks, so that the other sequences keep getting tokens.
PROMPT_TOKENS_PER_STEP = 256
# A step cannot be interrupted, so this bounds the time for which requests of low priority can delay a new one.
BACKGROUND_TOKENS_PER_STEP = 32

_PRIORITY = attrgetter("priority")


class Batch(Generic[Cache]):
    """When the KV cache is full, kept prefixes are evicted first. Then an answer is preempted, and read again later."""

    def __init__(self, runner: ModelRunner[Cache], *, reuses_prefixes: bool) -> None:
        self._runner, self._limits = runner, runner.limits
        kept_tokens = (self._limits.tokens or KEPT_TOKENS) if reuses_prefixes else 0
        self._prefixes = PrefixCache[Cache](kept_tokens)
        self._generations: list[Generation] = []
        """By priority, and then by arrival."""

        self._caches: dict[Generation, Cache] = {}
        """Of those that run. The others wait."""

        self._step_times = StepTimes()
        self.cache_usage = None if self._limits.tokens is None else 0.0

    def __len__(self) -> int:
        return len(self._generations)

    def add(self, generation: Generation) -> None:
        self._generations.append(generation)
        self._generations.sort(key=_PRIORITY)

    @torch.inference_mode()
    def step(self) -> list[tuple[Generation, Step | EngineError]]:
        """Run one forward pass."""
        for generation in [each for each in self._generations if each.aborted]:
            self._remove(generation)
        scheduled = self._schedule()
        started = time.perf_counter()
        logits = self._forward(scheduled)
        match list(scheduled.values()):
            case [Chunk(_, tokens, rows)] if rows == len(tokens) and not self._limits.has_even_steps:
                self._step_times.add(rows - 1, time.perf_counter() - started)
        results = [(each, self._advance(each, rows)) for each, rows in zip(scheduled, logits, strict=True)]
        if self._limits.tokens:
            self.cache_usage = self._runner.held_tokens([*self._caches.values()]) / self._limits.tokens
        return results

    def _schedule(self) -> dict[Generation, Chunk[Cache]]:
        """Requests with a priority above zero run in the background, and pause while another's prompt is read."""
        foreground = [each for each in self._generations if not each.priority]
        background = self._generations[len(foreground) :][:BACKGROUND_TOKENS_PER_STEP]
        scheduled = self._chunks(foreground, PROMPT_TOKENS_PER_STEP)
        if not background or any(each not in scheduled or len(self._unread(each)) > 1 for each in foreground):
            return scheduled
        return scheduled | self._chunks(background, BACKGROUND_TOKENS_PER_STEP - len(background) + 1)

    def _chunks(self, generations: list[Generation], budget: int) -> dict[Generation, Chunk[Cache]]:
        """The next token of each answer with its draft, and up to `budget` tokens of the prompts."""
        scheduled = {}
        for generation in generations:
            if generation not in self._caches and not (budget and self._start(generation)):
                budget = 0  # or later prompts would keep taking the room that this one waits for
                continue
            cache, unread = self._caches[generation], self._unread(generation)
            if len(unread) == 1:
                draft = self._draft(generation)
                scheduled[generation] = Chunk(cache, unread + draft, 1 + len(draft))
            elif tokens := unread[:budget]:
                budget -= len(tokens)
                rows = len(tokens) if generation.scorer else int(tokens == unread)
                scheduled[generation] = Chunk(cache, tokens, rows)
        return scheduled

    def _unread(self, generation: Generation) -> list[int]:
        return generation.tokens[len(self._caches[generation].tokens) :]

    def _start(self, generation: Generation) -> bool:
        """Give it a cache with the longest known prefix, if there is room for the rest of its tokens."""
        if len(self._caches) >= self._limits.sequences:
            return self._preempt_for(generation)
        room = 1 if generation.starts_cold and not self._caches else self._limits.sequences
        while len(self._caches) + len(self._prefixes) >= room:
            self._prefixes.evict()
        prompt = () if generation.scorer or generation.starts_cold else generation.tokens
        source, length = self._prefixes.longest(prompt, generation.salt, self._caches.values())
        cache = self._caches[generation] = source.fork(length) if source else self._runner.new_cache(generation.salt)
        if len(self._caches) > 1 and not self._has_room():
            self._caches.pop(generation).free()
            return self._preempt_for(generation)
        if generation.cached_tokens is None:
            generation.cached_tokens = len(cache.tokens)
        return True

    def _has_room(self) -> bool:
        if self._limits.tokens is None:
            return True
        unread = sum(len(each.tokens) - len(cache.tokens) for each, cache in self._caches.items())
        return self._runner.held_tokens([*self._caches.values()]) + unread <= self._limits.tokens

    def _preempt_for(self, generation: Generation) -> bool:
        """Start it in the place of answers with a lower priority, if there are any."""
        last = self._last_running()
        if last.priority <= generation.priority:
            return False
        self._release(last)
        return self._start(generation)

    def _last_running(self) -> Generation:
        return next(each for each in reversed(self._generations) if each in self._caches)

    def _draft(self, generation: Generation) -> list[int]:
        limit = generation.tokens_left - 1
        if generation.priority:
            limit = min(limit, BACKGROUND_TOKENS_PER_STEP // len(self) - 1)
        if generation.drafts is None or limit < 1:
            return []
        best_length = self._step_times.best_length if len(self) == 1 else len
        return generation.drafts.draft(least_odds(len(self), self._limits.step_cost), limit, best_length)

    def _forward(self, scheduled: dict[Generation, Chunk[Cache]]) -> tuple[torch.Tensor, ...]:
        """The logits of each chunk. An answer that is preempted leaves `scheduled`."""
        while chunks := list(scheduled.values()):
            try:
                return torch.split(self._runner.forward(chunks), [chunk.rows for chunk in chunks])
            except CacheFullError:
                if self._prefixes:
                    self._prefixes.evict()
                elif len(self._caches) > 1:
                    scheduled.pop(last := self._last_running(), None)
                    self._caches.pop(last).free()
                else:
                    raise  # the server admits no request that is longer than the context
        return ()

    def _advance(self, generation: Generation, logits: torch.Tensor) -> Step | EngineError:
        cache, known = self._caches[generation], len(generation.tokens)
        try:
            result: Step | EngineError = generation.step(cache.tokens, logits)
        except EngineError as error:
            result = error
        kept = known + (result.drafts.accepted if isinstance(result, Step) else 0)
        if len(cache.tokens) > kept:
            if cache.can_continue_from(kept):
                cache.truncate(kept)
            else:
                self._caches.pop(generation).free()
        if isinstance(result, EngineError) or result.finish:
            self._remove(generation)
        return result

    def _remove(self, generation: Generation) -> None:
        self._generations.remove(generation)
        self._release(generation)

    def _release(self, generation: Generation) -> None:
        if cache := self._caches.pop(generation, None):
            self._prefixes.add(cache)
