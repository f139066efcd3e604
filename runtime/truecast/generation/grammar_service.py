"""Gives each request its guide, which a worker builds, and its grammar, which the grammar store compiles."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from truecast.constraints.errors import ConstraintError
from truecast.constraints.llguidance.quotes import with_quotes_from
from truecast.constraints.options import JsonStyle
from truecast.constraints.report import json_report_on
from truecast.constraints.source import Source
from truecast.generation import limits
from truecast.generation.constraint.guide import Guide
from truecast.generation.constraint.sharing import build_timed, decode_guide, encode_guide, guide_key
from truecast.generation.constraint.spec import OutputSpec
from truecast.generation.request import UserText
from truecast.generation.workers import request_errors
from truecast.grammars.compiled import CompiledGrammar, GrammarError
from truecast.grammars.single_flight import SingleFlight
from truecast.grammars.store import GrammarStore
from truecast.isolation.pool import WorkerPool
from truecast.protocol.errors import OverloadedError, RefusedConstraintError, RequestError
from truecast.spec.declarations import Declaration, check_examples

_ENTRY_BYTES = 1024

_Outcome = Guide | RefusedConstraintError


class GrammarService:
    """Every method raises RequestError."""

    def __init__(self, store: GrammarStore, pool: WorkerPool) -> None:
        self._store = store
        self._pool = pool
        self._guides: SingleFlight[OutputSpec, _Outcome] = SingleFlight(
            "grammar_build", limits.GUIDE_CACHE_BYTES, _size, RefusedConstraintError, (RequestError,)
        )
        # Declared schemas stay outside the caches, so that no flood of other schemas can evict them.
        self._declared: dict[OutputSpec, Guide] = {}
        self._declared_grammars: dict[str, CompiledGrammar] = {}

    async def guide(self, output: OutputSpec) -> Guide:
        """For a declared schema, this also compiles the grammar."""
        if guide := self._declared.get(output):
            return guide
        outcome = await self._guides.get(output, lambda: self._start_build(output))
        if isinstance(outcome, RefusedConstraintError):
            raise RefusedConstraintError(*outcome.args)  # a copy, or the cached error's traceback would keep growing
        # Tools are the client's, and there is no end to their combinations.
        if output.format and output.format.declared and output.calls is None:
            with _compiling():
                self._declared_grammars[outcome.text] = await self._store.get(outcome.text, outcome.backend)
            self._declared[output] = outcome
        return outcome

    async def compile(self, guide: Guide, texts: Sequence[UserText] = ()) -> CompiledGrammar:
        """Return the grammar for the engine, with its quotes narrowed to the spans of these texts."""
        grammar = await self.unnarrowed(guide)
        return await self._narrowed(guide, [each.text for each in texts]) if guide.has_quotes else grammar

    def compile_later(
        self, guide: Guide, texts: Sequence[UserText]
    ) -> Callable[[tuple[str, ...]], Awaitable[CompiledGrammar]]:
        """The same, when a choice asks for it with any further texts. The request's choices share the result."""
        lock, compiled = asyncio.Lock(), dict[tuple[str, ...], CompiledGrammar]()

        async def once(further: tuple[str, ...]) -> CompiledGrammar:
            async with lock:
                if further not in compiled:
                    compiled[further] = await self._narrowed(guide, [*(each.text for each in texts), *further])
                return compiled[further]

        return once

    async def unnarrowed(self, guide: Guide) -> CompiledGrammar:
        """Return the grammar that all requests share, in which a quote is any string."""
        if grammar := self._declared_grammars.get(guide.text):
            self._store.count_use(grammar)
            return grammar
        with _compiling():
            return await self._store.get(guide.text, guide.backend)

    async def without_thinking(self, output: OutputSpec, texts: Sequence[UserText]) -> CompiledGrammar:
        """Return the grammar of the answer alone, for an engine that cannot resume after the thinking."""
        return await self.compile(await self.guide(replace(output, thinking=False, thinking_is_optional=False)), texts)

    async def report(self, source: Source, style: JsonStyle, is_declared: bool) -> dict[str, Any]:
        """What `truecast check --json` says of the constraint."""
        with _compiling():
            return await self._pool.run(json_report_on, source, style, is_declared)

    async def check_examples(self, declaration: Declaration) -> None:
        try:
            with request_errors("validating the examples", RefusedConstraintError):
                await self._pool.run(check_examples, declaration)
        except ConstraintError as error:
            raise RefusedConstraintError(str(error)) from None

    def keep_declared(self, sources: Iterable[Source]) -> None:
        """Drop the grammars of the schemas that are no longer declared."""
        kept = set(sources)
        self._declared = {key: each for key, each in self._declared.items() if key.format and key.format.source in kept}
        self._declared_grammars = {each.text: self._declared_grammars[each.text] for each in self._declared.values()}

    async def _narrowed(self, guide: Guide, texts: Sequence[str]) -> CompiledGrammar:
        with _compiling():
            return await self._store.for_one_request(lambda: with_quotes_from(guide.text, texts))

    def _start_build(self, output: OutputSpec) -> Coroutine[Any, Any, _Outcome]:
        pending = (each.size for each in self._guides.running)
        if output.size > limits.SMALL_REQUEST_BYTES and sum(pending) > limits.PENDING_CONSTRAINT_BYTES:
            raise OverloadedError("too many large constraints are being compiled")
        return self._build(output)

    async def _build(self, output: OutputSpec) -> _Outcome:
        """Redis gets only the guides that are worth its memory: declared ones, and those that were slow to build."""
        shared = self._store.shared
        key = await asyncio.to_thread(guide_key, output) if shared else ""
        if shared and (encoded := await shared.read_guide(key)):
            self._store.guide_lookups.labels("redis").inc()
            return await asyncio.to_thread(decode_guide, encoded)
        try:
            with _compiling():
                guide, seconds = await self._pool.run(build_timed, output)
        except RefusedConstraintError as error:
            return RefusedConstraintError(*error.args)
        self._store.guide_lookups.labels("compiled").inc()
        if shared and (seconds > limits.SHARED_BUILD_SECONDS or (output.format and output.format.declared)):
            shared.publish_guide(key, await asyncio.to_thread(encode_guide, guide))
        return guide


@contextmanager
def _compiling() -> Iterator[None]:
    try:
        with request_errors("compiling the constraint", RefusedConstraintError):
            yield
    except GrammarError as error:
        raise RefusedConstraintError(str(error)) from None


def _size(output: OutputSpec, outcome: _Outcome) -> int:
    return _ENTRY_BYTES + output.size + (outcome.size if isinstance(outcome, Guide) else len(outcome.message))
