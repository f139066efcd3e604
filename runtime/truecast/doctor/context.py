"""The loaded model that the engine checks share, with helpers to compile a grammar and generate an answer."""

import contextlib
import dataclasses
from collections.abc import AsyncIterator
from dataclasses import dataclass

from prometheus_client import CollectorRegistry

from truecast.constraints.options import Backend
from truecast.engines.interface import EngineRequest, Sampling
from truecast.grammars.compiled import CompiledGrammar
from truecast.grammars.settings import CacheSettings
from truecast.grammars.store import GrammarStore
from truecast.isolation.pool import WorkerPool
from truecast.server.loading import LoadedModel
from truecast.spec.resource import ModelSpec

PROMPT = "A poem about the sea:\n"


@dataclass(frozen=True)
class CheckContext:
    spec: ModelSpec
    model: LoadedModel
    cache: CacheSettings
    compilers: WorkerPool

    @property
    def prompt(self) -> list[int]:
        return self.model.tokenizer.encode(PROMPT, with_start_token=True)

    @property
    def max_answer_tokens(self) -> int:
        """The most tokens that an answer can have."""
        return self.model.engine.capabilities.context_length - len(self.prompt)

    async def compile(self, text: str, backend: Backend = "xgrammar") -> CompiledGrammar:
        async with GrammarStore(
            self.model.engine.vocabulary, CacheSettings(), CollectorRegistry(), self.compilers
        ) as store:
            return await store.get(text, backend)

    @contextlib.asynccontextmanager
    async def new_store(self, registry: CollectorRegistry) -> AsyncIterator[GrammarStore]:
        """A grammar store like another server's. It has its own key prefix, so no real pod preloads its grammars."""
        settings = dataclasses.replace(self.cache, prefix=f"{self.cache.prefix}doctor:")
        async with GrammarStore(self.model.engine.vocabulary, settings, registry, self.compilers) as store:
            yield store

    async def answer(self, grammar: CompiledGrammar, sampling: Sampling) -> str:
        sampling = sampling._replace(max_tokens=min(sampling.max_tokens, self.max_answer_tokens))
        steps = self.model.engine.generate(EngineRequest(self.prompt, sampling, grammar))
        async with contextlib.aclosing(steps):
            pieces = [self.model.tokenizer.spellings[token] async for step in steps for token in step.token_ids]
        return b"".join(pieces).decode(errors="replace")
