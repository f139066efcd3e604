"""Starts the worker processes and compiles the declared schemas, while the weights download and the engine loads."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from prometheus_client import CollectorRegistry
from pydantic import ValidationError

from truecast import tasks
from truecast.api.state import Pipeline
from truecast.engines.interface import Engine
from truecast.generation.answer_validator import AnswerValidator
from truecast.generation.ending_finder import EndingFinder
from truecast.generation.grammar_service import GrammarService
from truecast.generation.metrics import Metrics
from truecast.generation.planner import Planner
from truecast.generation.prompt.writer import PromptWriter
from truecast.generation.responder import Responder
from truecast.generation.scheduler.grammar_loads import GrammarLoads
from truecast.generation.workers import ending_pool, grammar_pool, validation_pool
from truecast.grammars.compiled import CompiledGrammar
from truecast.grammars.settings import CacheSettings
from truecast.grammars.store import GrammarStore, compiler_pool
from truecast.grammars.vocabulary import Vocabulary
from truecast.isolation.pool import WorkerPool
from truecast.server.declared import MAX_CONCURRENT_COMPILES, usual_output
from truecast.server.loading import LoadedModel
from truecast.server.settings import ServerSettings
from truecast.spec.declarations import Declaration
from truecast.spec.documents import DocumentError, read_text
from truecast.spec.schemas import parse_schema_set
from truecast.spec.serving import Serving


@dataclass(frozen=True)
class Workers:
    """The open pools, and what is built on them."""

    vocabulary: Vocabulary
    cache: CacheSettings
    compilers: WorkerPool
    builders: WorkerPool
    validator: AnswerValidator
    endings: EndingFinder
    store: GrammarStore
    grammars: GrammarService

    @contextlib.contextmanager
    def pipeline(
        self, serving: Serving, model: LoadedModel, metrics: Metrics, grammars: GrammarService
    ) -> Iterator[Pipeline]:
        engine, tokenizer = model.engine, model.tokenizer
        planner = Planner(serving, engine.capabilities, tokenizer, model.writer, grammars, self.endings)
        with contextlib.closing(planner):
            responder = Responder(engine, tokenizer, self.validator, self.endings, metrics, serving.max_resamples)
            yield Pipeline(planner, responder, grammars)

    @contextlib.asynccontextmanager
    async def private_grammars(self) -> AsyncIterator[GrammarService]:
        """The same processes behind a store that no metric counts, and that has no Redis."""
        cache = replace(self.cache, redis=None)
        async with GrammarStore(self.vocabulary, cache, CollectorRegistry(), self.compilers) as store:
            yield GrammarService(store, self.builders)


class Preparation:
    def __init__(self, settings: ServerSettings, registry: CollectorRegistry, loads: GrammarLoads) -> None:
        self._settings = settings
        self._registry = registry
        self._loads = loads
        self._engine: Engine | None = None
        self._stack = contextlib.AsyncExitStack()
        self._loop = asyncio.get_running_loop()
        self._text: asyncio.Future[tuple[Vocabulary, PromptWriter | None]] = self._loop.create_future()

    async def __aenter__(self) -> Self:
        self._task = tasks.start("preparation", self._prepare(), Exception)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])
        await self._stack.aclose()

    def on_vocabulary(self, vocabulary: Vocabulary, writer: PromptWriter | None) -> None:
        """Any thread may call it. The first call counts."""

        def keep() -> None:
            if not self._text.done():
                self._text.set_result((vocabulary, writer))

        self._loop.call_soon_threadsafe(keep)

    async def finish(self, model: LoadedModel) -> Workers:
        self._engine = model.engine
        self.on_vocabulary(model.engine.vocabulary, model.writer)
        return await self._task

    async def _prepare(self) -> Workers:
        cache, enter = self._settings.cache, self._stack.enter_async_context

        async def open_compilers() -> WorkerPool:
            vocabulary, _ = await self._text
            return await enter(compiler_pool(vocabulary, cache.compilers))

        others = (enter(pool()) for pool in (grammar_pool, validation_pool, ending_pool))
        compilers, builders, validators, finders = await tasks.all_or_first_error([open_compilers(), *others])
        vocabulary, writer = self._text.result()
        store = await enter(GrammarStore(vocabulary, cache, self._registry, compilers, self._admit_load))
        grammars = GrammarService(store, builders)
        await self._compile_ahead(grammars, vocabulary, writer)
        validator, endings = AnswerValidator(validators), EndingFinder(finders)
        return Workers(vocabulary, cache, compilers, builders, validator, endings, store, grammars)

    async def _admit_load(self, grammar: CompiledGrammar) -> None:
        if self._engine:  # before that, there is no batch to hold up
            await self._loads.admit(self._engine, grammar)

    async def _compile_ahead(
        self, grammars: GrammarService, vocabulary: Vocabulary, writer: PromptWriter | None
    ) -> None:
        """It only fills the caches. Declaring the schemas compiles the rest, and reports every fault."""
        serving, waiting = self._settings.resource.spec.serving, iter(await asyncio.to_thread(self._declarations))

        async def keep_compiling() -> None:
            while self._engine is None and (item := next(waiting, None)):
                with contextlib.suppress(Exception):
                    await grammars.guide(usual_output(item, serving, vocabulary, writer, has_llguidance=True))

        await asyncio.gather(*(keep_compiling() for _ in range(MAX_CONCURRENT_COMPILES)))

    def _declarations(self) -> list[Declaration]:
        schemas = self._settings.schemas
        try:
            return list((parse_schema_set(read_text(schemas)) if isinstance(schemas, Path) else schemas).values())
        except (DocumentError, ValidationError):
            return []
