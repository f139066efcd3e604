"""The server's source of compiled grammars. It tries memory, then Redis, then a compiler process."""

import asyncio
import contextlib
import logging
import sys
from collections.abc import Awaitable, Callable
from typing import Self

import zstandard
from prometheus_client import CollectorRegistry

from truecast import tasks
from truecast.constraints.options import Backend
from truecast.grammars import compiler, limits
from truecast.grammars.compiled import CompiledGrammar, GrammarError, GrammarKeys, Lifetime, TooCostlyError
from truecast.grammars.entries import Outcome, Refusal, local_signing_key
from truecast.grammars.metrics import RedisMetrics, StoreMetrics
from truecast.grammars.popularity import Popularity
from truecast.grammars.redis_connection import open_connection
from truecast.grammars.settings import CacheSettings, RedisSettings
from truecast.grammars.shared import SharedGrammars
from truecast.grammars.single_flight import SingleFlight
from truecast.grammars.vocabulary import Vocabulary
from truecast.isolation.errors import BusyError, CrashError, LostWorkerError, OverrunError
from truecast.isolation.pool import WorkerPool

_OVERHEAD_BYTES = 512  # the size of the Python objects that hold one cached item
_FAILURE_REASONS = {
    GrammarError: "invalid",
    TooCostlyError: "too_costly",
    OverrunError: "overrun",
    CrashError: "crash",
}

logger = logging.getLogger(__name__)


def compiler_pool(vocabulary: Vocabulary, size: int) -> WorkerPool:
    return WorkerPool(
        "grammars",
        size=size,
        seconds=limits.MAX_COMPILE_SECONDS,
        memory_bytes=limits.MAX_COMPILE_MEMORY_BYTES,
        initializer=compiler.initialize,
        initargs=(vocabulary,),
        low_priority=True,
    )


async def _at_once(_: CompiledGrammar) -> None:
    pass


class GrammarStore:
    def __init__(
        self,
        vocabulary: Vocabulary,
        settings: CacheSettings,
        registry: CollectorRegistry,
        compilers: WorkerPool | None = None,
        admit_load: Callable[[CompiledGrammar], Awaitable[None]] = _at_once,
    ) -> None:
        """`compilers` is an open `compiler_pool` to use. If it is None, the store starts its own.

        `admit_load` is awaited before any grammar is handed out, since the engine's batch may then wait for its load.
        """
        self._settings = settings
        self._registry = registry
        self._compilers = compilers or compiler_pool(vocabulary, settings.compilers)
        self._owns_compilers = compilers is None
        self._keys = GrammarKeys(vocabulary)
        self._memory: SingleFlight[str, Outcome] = SingleFlight(
            "grammar_lookup", settings.memory_bytes, _size, Refusal, (BusyError, LostWorkerError)
        )
        self.shared: SharedGrammars | None = None
        """The tier in Redis, once the store is open and if Redis is configured."""
        self._popularity: Popularity | None = None
        self._admit_load = admit_load
        self._metrics = StoreMetrics(registry)
        self.guide_lookups = self._metrics.guide_lookups
        self._found_in_memory = self._metrics.lookups.labels("memory")
        self._metrics.memory_bytes.set_function(lambda: self._memory.bytes)
        self._stack = contextlib.AsyncExitStack()

    async def __aenter__(self) -> Self:
        async with contextlib.AsyncExitStack() as stack:
            if self._owns_compilers:
                await stack.enter_async_context(self._compilers)
            if self._settings.redis:
                await self._connect_to_redis(self._settings.redis, stack)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._memory.close()
        await self._stack.aclose()

    async def get(self, text: str, backend: Backend = "xgrammar") -> CompiledGrammar:
        """Return the compiled grammar.

        Raises GrammarError, LostWorkerError, or BusyError while too many other grammars wait to be compiled or loaded.
        """
        key = self._keys.of(backend, text)
        is_first = key not in self._memory.running and self._memory.find(key) is None
        outcome = await self._memory.get(key, lambda: self._look_up(key, backend, text))
        if isinstance(outcome, Refusal):
            raise GrammarError(outcome.message)
        if not is_first:
            self._found_in_memory.inc()
        if self._popularity:
            self._popularity.count(key)
        await self._admit_load(outcome)
        return outcome

    async def for_one_request(self, write_lark: Callable[[], str]) -> CompiledGrammar:
        """Return a grammar that holds a request's text, and so is kept nowhere. `write_lark` runs in a thread."""

        def wrap() -> CompiledGrammar:
            lark = write_lark()
            compressed = zstandard.compress(lark.encode(), level=1)
            return CompiledGrammar(self._keys.of("llguidance", lark), "llguidance", lark, compressed, Lifetime.REQUEST)

        grammar = await asyncio.to_thread(wrap)
        await self._admit_load(grammar)
        return grammar

    def count_use(self, grammar: CompiledGrammar) -> None:
        """Record a use of a grammar that the caller has kept."""
        self._found_in_memory.inc()
        self._memory.find(grammar.key)  # makes it the most recently used
        if self._popularity:
            self._popularity.count(grammar.key)

    async def popular(self) -> list[CompiledGrammar]:
        """Fetch the most used grammars for this vocabulary into memory, and return them in descending order of use."""
        if not self.shared or not self._popularity:
            return []
        grammars = []
        for key in await self._popularity.most_used(limits.POPULAR_GRAMMARS):
            grammar = self._memory.find(key)
            if grammar is None and (grammar := await self.shared.read(key)):
                self._metrics.lookups.labels("redis").inc()
                self._memory.keep(key, grammar)
            if isinstance(grammar, CompiledGrammar):
                await self._admit_load(grammar)
                grammars.append(grammar)
        return grammars

    async def _connect_to_redis(self, redis: RedisSettings, stack: contextlib.AsyncExitStack) -> None:
        metrics = RedisMetrics(self._registry)
        secret = self._settings.signing_key or await asyncio.to_thread(local_signing_key)
        connection = await stack.enter_async_context(open_connection(redis, metrics))
        self.shared = SharedGrammars(connection, secret, self._settings.prefix, metrics)
        self._popularity = Popularity(connection, self._settings.prefix, self._keys.scope, self._renew_shared)
        stack.push_async_callback(self.shared.finish_writes)
        stack.push_async_callback(self._popularity.report)
        stack.callback(tasks.keep_running("popularity", self._popularity.report_periodically).cancel)

    async def _renew_shared(self, keys: list[str]) -> None:
        assert self.shared
        await self.shared.renew([each for each in map(self._memory.find, keys) if isinstance(each, CompiledGrammar)])

    async def _look_up(self, key: str, backend: Backend, text: str) -> Outcome:
        source = "redis"

        async def compile_here() -> Outcome:
            nonlocal source
            source = "compiled"
            return await self._compile(key, backend, text)

        outcome = await (self.shared.read_or_make(key, compile_here) if self.shared else compile_here())
        if isinstance(outcome, CompiledGrammar):
            self._metrics.lookups.labels(source).inc()
        return outcome

    async def _compile(self, key: str, backend: Backend, text: str) -> Outcome:
        try:
            with self._metrics.compile_seconds.time():
                compressed = await self._compilers.run(compiler.compile_grammar, text, backend)
            return CompiledGrammar(key, backend, text, compressed)
        except (BusyError, LostWorkerError) as error:  # they say nothing about the grammar, so they are not cached
            self._metrics.compile_failures.labels("busy" if isinstance(error, BusyError) else "crash").inc()
            raise
        except (GrammarError, OverrunError, CrashError) as error:
            reason = _FAILURE_REASONS[type(error)]
            self._metrics.compile_failures.labels(reason).inc()
            logger.warning("a grammar was refused", extra={"grammar": key, "reason": reason})
            return Refusal(str(error) if isinstance(error, GrammarError) else f"compiling the grammar {error}")


def _size(_: str, outcome: Outcome) -> int:
    parts = [outcome.message] if isinstance(outcome, Refusal) else [outcome.text, outcome.compressed]
    return _OVERHEAD_BYTES + sum(map(sys.getsizeof, parts))
