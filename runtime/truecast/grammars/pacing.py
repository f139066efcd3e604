"""Spacing out the grammars that are slow to load.

An engine's whole batch waits while it loads a grammar. The ceiling on size bounds one such wait, and this bounds how
often it comes. Only those who bring a costly grammar that the engine does not have yet are held back.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Callable

import cachetools
import zstandard

from truecast.grammars import limits
from truecast.grammars.compiled import CompiledGrammar
from truecast.isolation.errors import BusyError

POLL_SECONDS = 0.02


class LoadPacer:
    """While the engine is busy, costly loads get `share` of its time, and a burst of LOAD_BURST_SECONDS."""

    def __init__(self, share: float, engine_is_busy: Callable[[], bool]) -> None:
        self._share = share
        self._engine_is_busy = engine_is_busy
        # A grammar is smaller loaded than serialized, so this forgets one before the engine does.
        self._loaded: cachetools.LRUCache[str, int] = cachetools.LRUCache(limits.LOADED_CACHE_BYTES, lambda size: size)
        self._line: Counter[str] = Counter()  # callers by grammar, in order of arrival
        self._paid_off_at = 0.0

    @property
    def waiting(self) -> int:
        return len(self._line)

    async def admit(self, grammar: CompiledGrammar) -> None:
        """Return once the engine may load the grammar. Raises BusyError while too many others are waiting."""
        if self._loaded.get(grammar.key):
            return
        size = zstandard.frame_content_size(grammar.compressed)
        if size > limits.UNPACED_BYTES:
            await self._wait_in_line(grammar.key, size / limits.LOAD_BYTES_PER_SECOND)
        self._loaded[grammar.key] = size + limits.LOADED_OVERHEAD_BYTES

    async def _wait_in_line(self, key: str, load_seconds: float) -> None:
        if key not in self._line and self.waiting >= limits.MAX_WAITING_LOADS:
            raise BusyError("would wait behind too many other costly grammars")
        self._line[key] += 1
        try:
            while key not in self._loaded:
                if next(iter(self._line)) == key and self._take_turn(load_seconds):
                    return
                await asyncio.sleep(POLL_SECONDS)
        finally:
            self._line -= Counter([key])

    def _take_turn(self, load_seconds: float) -> bool:
        if not self._engine_is_busy():
            return True
        now = time.monotonic()
        if (self._paid_off_at - now) * self._share > limits.LOAD_BURST_SECONDS:
            return False
        self._paid_off_at = max(self._paid_off_at, now) + load_seconds / self._share
        return True
