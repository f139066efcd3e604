"""Keeps the caches of finished answers, so that what prompts share is read once: a schema, tools or earlier turns."""

from collections.abc import Iterable, Sequence
from typing import Generic

from truecast.engines.batching.runner import Cache

KEPT_CACHES = 8
KEPT_TOKENS = 8192
"""For a runner whose memory has no fixed size. On another, a cache is kept until its room is needed."""


class PrefixCache(Generic[Cache]):
    def __init__(self, max_tokens: int) -> None:
        self._max_tokens = max_tokens
        self._kept: list[Cache] = []
        """The one that was used last is at the end."""

    def __len__(self) -> int:
        return len(self._kept)

    def add(self, cache: Cache) -> None:
        self._kept.append(cache)
        while len(self._kept) > KEPT_CACHES or sum(len(kept.tokens) for kept in self._kept) > self._max_tokens:
            self.evict()

    def evict(self) -> None:
        self._kept.pop(0).free()

    def longest(self, prompt: Sequence[int], salt: str | None, running: Iterable[Cache]) -> tuple[Cache | None, int]:
        """The cache with the longest usable prefix, and that length. The last token is left out, for its logits."""
        best, most = None, 0
        for cache in (*running, *reversed(self._kept)) if self._max_tokens else ():
            length = min(shared_length(cache.tokens, prompt), len(prompt) - 1) if cache.salt == salt else 0
            if length > most and cache.can_continue_from(length):
                best, most = cache, length
        if best in self._kept:
            self._kept.sort(key=lambda cache: cache is best)
        return best, most


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    differences = (index for index, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))
