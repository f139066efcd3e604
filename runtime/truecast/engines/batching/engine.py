"""An engine around a model runner: a thread runs the batch, and passes its results to the event loop."""

import asyncio
import functools
import logging
import queue
import threading
from collections.abc import AsyncGenerator
from typing import Any

from truecast.drafting.answers import Drafting
from truecast.engines.batching.batch import Batch
from truecast.engines.batching.generation import Generation
from truecast.engines.batching.prompt_scorer import PromptScorer
from truecast.engines.batching.runner import ModelRunner
from truecast.engines.batching.sampler import Sampler
from truecast.engines.draft_proof import prove_drafts
from truecast.engines.interface import Capabilities, Engine, EngineError, EngineRequest, EngineStats, Step
from truecast.engines.mask_proof import prove_reports
from truecast.grammars.compiled import CompiledGrammar
from truecast.grammars.loading import LoadedGrammars
from truecast.grammars.vocabulary import Vocabulary
from truecast.spec.tuning import Tuning

logger = logging.getLogger(__name__)


class BatchingEngine(Engine):
    def __init__(self, runner: ModelRunner[Any], vocabulary: Vocabulary, context_length: int, tuning: Tuning) -> None:
        self.vocabulary = vocabulary
        self.capabilities = Capabilities(
            context_length,
            batch_size=runner.limits.batch_size,
            prompt_logprobs=True,
            reports_masks=True,
            drafts=tuning.drafts_by_grammar and runner.limits.can_truncate,
        )
        self._runner = runner
        self._drafting = Drafting(vocabulary) if self.capabilities.drafts else None
        self._grammars = LoadedGrammars(vocabulary)
        self._batch = Batch(runner, reuses_prefixes=tuning.kv_cache.reuse_prefixes)
        self._new_requests: queue.SimpleQueue[Generation | None] = queue.SimpleQueue()
        self._output_queues: dict[Generation, asyncio.Queue[Step | EngineError]] = {}
        self._thread: threading.Thread | None = None
        self._fault: str | None = None

    async def start(self) -> None:
        if self._drafting:
            await prove_drafts(self)
        await prove_reports(self)

    async def preload(self, grammar: CompiledGrammar) -> None:
        await asyncio.to_thread(self._grammars.matcher, grammar)

    async def generate(self, request: EngineRequest) -> AsyncGenerator[Step, None]:
        grammar = request.grammar
        matcher = await asyncio.to_thread(self._grammars.matcher, grammar, request.resume) if grammar else None
        generation = Generation(
            [*request.prompt, *request.resume],
            Sampler(request, matcher, self.vocabulary),
            request.sampling.max_tokens,
            request.cache_salt,
            request.priority,
        )
        generation.starts_cold = request.sampling.is_seeded and not self._runner.limits.is_batch_invariant
        if request.prompt_logprobs is not None:
            generation.scorer = PromptScorer(generation.tokens.copy(), request.prompt_logprobs)
        if self._drafting and not generation.starts_cold:
            generation.start_drafts = functools.partial(
                self._drafting.start, request.prompt, request.cache_salt, matcher, request.hints, request.resume
            )
        results = self._submit(generation)
        try:
            while True:
                result = await results.get()
                if isinstance(result, EngineError):
                    raise result
                yield result
                if result.finish:
                    return
        finally:
            generation.aborted = True
            del self._output_queues[generation]

    def stats(self) -> EngineStats:
        usage = self._batch.cache_usage  # it still counts an aborted request until the step ends
        return EngineStats(0 if usage and not self._output_queues else usage, self._fault)

    async def close(self) -> None:
        self._stop("the engine is shut down")
        if self._thread is not None:
            self._new_requests.put(None)
            await asyncio.to_thread(self._thread.join)
        await asyncio.to_thread(self._runner.close)

    def _submit(self, generation: Generation) -> asyncio.Queue[Step | EngineError]:
        if self._fault is not None:
            raise EngineError(self._fault)
        if self._thread is None:
            loop = asyncio.get_running_loop()
            self._thread = threading.Thread(target=self._run, args=(loop,), name="engine", daemon=True)
            self._thread.start()
        self._output_queues[generation] = asyncio.Queue()
        self._new_requests.put(generation)
        return self._output_queues[generation]

    def _run(self, loop: asyncio.AbstractEventLoop) -> None:
        try:
            while self._admit_new_requests():
                loop.call_soon_threadsafe(self._deliver, self._batch.step())
        except Exception as error:
            logger.exception("the engine died")
            cause = f": {error}" if isinstance(error, EngineError) else f" with {type(error).__name__}"
            loop.call_soon_threadsafe(self._stop, f"the engine died{cause}")

    def _admit_new_requests(self) -> bool:
        """Add new requests to the batch, blocking while it is empty. Returns False once the engine is closed."""
        while not self._batch or not self._new_requests.empty():
            generation = self._new_requests.get()
            if generation is None:
                return False
            self._batch.add(generation)
        return True

    def _deliver(self, results: list[tuple[Generation, Step | EngineError]]) -> None:
        for generation, result in results:
            if output_queue := self._output_queues.get(generation):
                output_queue.put_nowait(result)

    def _stop(self, fault: str) -> None:
        self._fault = fault
        self._deliver([(generation, EngineError(fault)) for generation in self._output_queues])
