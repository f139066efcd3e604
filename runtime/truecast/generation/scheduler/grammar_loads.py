"""The engine's time for loading large grammars.

An engine's whole batch waits while it loads a grammar. MAX_SERIALIZED_BYTES limits the length of one such wait, and
this module limits how often it happens. Only requests with a large grammar that the engine has not loaded are delayed.

A load that runs beside the batch stalls nothing. But a long one takes much memory, and one of the few threads that
every new request needs. So those take turns.
"""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import Callable

import cachetools

from truecast import tasks
from truecast.engines.interface import Engine, EngineError
from truecast.grammars import limits
from truecast.grammars.compiled import CompiledGrammar, Lifetime
from truecast.isolation.errors import BusyError

POLL_SECONDS = 0.02
_TOO_MANY = "would wait behind too many other costly grammars"


class GrammarLoads:
    """Limits large loads to `share` of a busy engine's time, with bursts of up to LOAD_BURST_SECONDS."""

    def __init__(self, share: float, engine_is_busy: Callable[[], bool]) -> None:
        self._share = share
        self._engine_is_busy = engine_is_busy
        # This counts serialized sizes, which exceed loaded sizes, so it evicts a grammar before the engine does.
        self._loaded: dict[Lifetime, cachetools.LRUCache[str, float]] = {
            lifetime: cachetools.LRUCache(limits.LOADED_CACHE_BYTES, lambda size: size) for lifetime in Lifetime
        }
        self._queue: Counter[str] = Counter()  # waiting requests by grammar key, in order of arrival
        self._reserved_until = 0.0
        self._background_turn = asyncio.Lock()
        self._background: dict[str, asyncio.Task[None]] = {}

    @property
    def waiting(self) -> int:
        return len(self._queue) + max(len(self._background) - 1, 0)

    async def admit(self, engine: Engine, grammar: CompiledGrammar) -> None:
        """Return once the engine may load the grammar. Raises BusyError while too many others are waiting."""
        loaded = self._loaded[grammar.lifetime]
        if loaded.get(grammar.key):
            return
        if grammar.backend in engine.capabilities.background_loads:
            if grammar.load_seconds > limits.LONG_LOAD_SECONDS:
                await self._load_in_turn(engine, grammar)
        elif grammar.load_seconds > limits.UNPACED_SECONDS:
            await self._wait_in_queue(grammar)
        size = grammar.load_seconds * limits.LOAD_BYTES_PER_SECOND["xgrammar"]
        loaded[grammar.key] = min(size + limits.LOADED_OVERHEAD_BYTES, loaded.maxsize)

    async def _load_in_turn(self, engine: Engine, grammar: CompiledGrammar) -> None:
        """It is loaded here, since each choice of its request would otherwise hold a thread while it waits."""
        if (load := self._background.get(grammar.key)) is None:
            if len(self._background) > limits.MAX_WAITING_LOADS:
                raise BusyError(_TOO_MANY)
            load = self._background[grammar.key] = tasks.start("grammar_load", self._load(engine, grammar))
        await asyncio.shield(load)  # a load cannot be interrupted, and other requests may wait for it too

    async def _load(self, engine: Engine, grammar: CompiledGrammar) -> None:
        try:
            async with self._background_turn:
                with contextlib.suppress(EngineError):  # each request meets the same error, and reports it
                    await engine.preload(grammar)
        finally:
            del self._background[grammar.key]

    async def _wait_in_queue(self, grammar: CompiledGrammar) -> None:
        key = grammar.key
        if key not in self._queue and len(self._queue) >= limits.MAX_WAITING_LOADS:
            raise BusyError(_TOO_MANY)
        self._queue[key] += 1
        try:
            while key not in self._loaded[grammar.lifetime]:
                if next(iter(self._queue)) == key and self._try_reserve(grammar.load_seconds):
                    return
                await asyncio.sleep(POLL_SECONDS)
        finally:
            self._queue -= Counter([key])

    def _try_reserve(self, load_seconds: float) -> bool:
        if not self._engine_is_busy():
            return True
        now = time.monotonic()
        if (self._reserved_until - now) * self._share > limits.LOAD_BURST_SECONDS:
            return False
        self._reserved_until = max(self._reserved_until, now) + load_seconds / self._share
        return True
