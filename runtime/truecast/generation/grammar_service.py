"""Gives each request its compiled grammars: a worker builds the grammar, and the grammar store compiles it."""

import asyncio
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cachetools import TLRUCache

from truecast import tasks
from truecast.constraints.llguidance.quotes import has_quotes, with_quotes_from
from truecast.constraints.options import Backend
from truecast.constraints.source import Source
from truecast.generation import limits
from truecast.generation.constraint.grammar import GrammarSource
from truecast.generation.constraint.sharing import build_timed, decode_source, encode_source, source_key
from truecast.generation.constraint.spec import OutputSpec
from truecast.generation.request import UserText
from truecast.generation.workers import request_errors
from truecast.grammars.compiled import CompiledGrammar, GrammarError
from truecast.grammars.limits import FAILURE_SECONDS
from truecast.grammars.store import GrammarStore
from truecast.isolation.pool import WorkerPool
from truecast.protocol.errors import OverloadedError, RefusedConstraintError, RequestError, ServerError

_ENTRY_BYTES = 1024


class CompiledGuide(NamedTuple):
    """The grammars that guide one request's answer."""

    source: GrammarSource
    grammar: CompiledGrammar
    answer_grammar: CompiledGrammar
    """The grammar without the thinking part."""


class _Entry(NamedTuple):
    result: GrammarSource | RefusedConstraintError
    size: int


class GrammarService:
    def __init__(self, store: GrammarStore, pool: WorkerPool) -> None:
        self._store = store
        self._pool = pool
        self._cache: TLRUCache[OutputSpec, _Entry] = TLRUCache(
            limits.GRAMMAR_SOURCE_CACHE_BYTES, _expiry, getsizeof=lambda entry: entry.size
        )
        self._builds: dict[OutputSpec, asyncio.Task[GrammarSource | RequestError]] = {}
        self._declared: dict[OutputSpec, CompiledGuide] = {}

    async def guide(self, output: OutputSpec) -> CompiledGuide:
        """Raises RequestError."""
        if output.format and output.format.declared:
            return await self._declared_guide(output)
        return await self._look_up(output)

    async def with_quotes(self, guide: CompiledGuide, texts: Sequence[UserText]) -> CompiledGuide:
        """Narrow its quotes to these texts. The result holds the user's words, so it stays out of Redis."""
        if not has_quotes(guide.grammar.text):
            return guide

        async def narrowed(grammar: CompiledGrammar) -> CompiledGrammar:
            with request_errors("loading the quotes", RefusedConstraintError):
                return await self._store.for_one_request(
                    lambda: with_quotes_from(grammar.text, (each.text for each in texts))
                )

        whole = await narrowed(guide.grammar)
        answer = whole if guide.answer_grammar is guide.grammar else await narrowed(guide.answer_grammar)
        return CompiledGuide(guide.source, whole, answer)

    def keep_declared(self, sources: Iterable[Source]) -> None:
        """Drop the grammars of the schemas that are no longer declared."""
        kept = set(sources)
        self._declared = {
            key: guide for key, guide in self._declared.items() if key.format and key.format.source in kept
        }

    async def _declared_guide(self, output: OutputSpec) -> CompiledGuide:
        """These stay outside the caches, so that no flood of other schemas can evict them."""
        if guide := self._declared.get(output):
            self._store.count_use(guide.grammar)
            return guide
        guide = await self._look_up(output)
        if output.calls is None:  # the tools are the client's, and there is no end to their combinations
            self._declared[output] = guide
        return guide

    async def _look_up(self, output: OutputSpec) -> CompiledGuide:
        cached = self._cache.get(output)
        source = cached.result if cached else await asyncio.shield(self._shared_build(output))
        if isinstance(source, RequestError):
            raise type(source)(*source.args)  # a copy, or the cached error's traceback would keep growing
        grammar = await self._compile(source.whole.text, source.backend)
        return CompiledGuide(
            source, grammar, await self._compile(source.answer.text, source.backend) if output.thinking else grammar
        )

    async def _compile(self, text: str, backend: Backend) -> CompiledGrammar:
        with request_errors("compiling the constraint", RefusedConstraintError):
            try:
                return await self._store.get(text, backend)
            except GrammarError as error:
                raise RefusedConstraintError(str(error)) from None

    def _shared_build(self, output: OutputSpec) -> asyncio.Task[GrammarSource | RequestError]:
        """The task that builds this grammar.

        It outlives its requests, since a client that timed out is likely to retry.
        """
        if output not in self._builds:
            if (
                output.size > limits.SMALL_REQUEST_BYTES
                and sum(each.size for each in self._builds) > limits.PENDING_CONSTRAINT_BYTES
            ):
                raise OverloadedError("too many large constraints are being compiled")
            self._builds[output] = tasks.start("grammar_build", self._build(output))
        return self._builds[output]

    async def _build(self, output: OutputSpec) -> GrammarSource | RequestError:
        result: GrammarSource | RefusedConstraintError
        try:
            with request_errors("compiling the constraint", RefusedConstraintError):
                result = await self._read_or_build(output)
        except RefusedConstraintError as error:
            result = RefusedConstraintError(*error.args)
        except (OverloadedError, ServerError) as error:
            return error
        finally:
            del self._builds[output]
        size = _ENTRY_BYTES + output.size + (result.size if isinstance(result, GrammarSource) else len(result.message))
        if size <= self._cache.maxsize:
            self._cache[output] = _Entry(result, size)
        return result

    async def _read_or_build(self, output: OutputSpec) -> GrammarSource:
        """Redis gets only the sources that are worth its memory: declared ones, and those that were slow to build."""
        shared = self._store.shared
        key = await asyncio.to_thread(source_key, output) if shared else ""
        if shared and (encoded := await shared.read_source(key)):
            self._store.source_lookups.labels("redis").inc()
            return await asyncio.to_thread(decode_source, encoded)
        source, seconds = await self._pool.run(build_timed, output)
        self._store.source_lookups.labels("compiled").inc()
        if shared and (seconds > limits.SHARED_BUILD_SECONDS or (output.format and output.format.declared)):
            shared.publish_source(key, await asyncio.to_thread(encode_source, source))
        return source


def _expiry(_: OutputSpec, entry: _Entry, now: float) -> float:
    """A refusal is cached so that retries cannot keep the workers busy. It expires, since a crash may not recur."""
    return math.inf if isinstance(entry.result, GrammarSource) else now + FAILURE_SECONDS
