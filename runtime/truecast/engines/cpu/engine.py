"""The Transformers engine: a thread runs the batch, and passes its results to the event loop."""

import asyncio
import functools
import logging
import queue
import threading
from collections.abc import AsyncGenerator

from truecast.drafting.answers import Drafting
from truecast.engines.cpu.batch import Batch, Generation
from truecast.engines.cpu.kv_cache import KvCache
from truecast.engines.cpu.model import PackedModel
from truecast.engines.cpu.prompt_scorer import PromptScorer
from truecast.engines.cpu.sampler import Sampler
from truecast.engines.draft_proof import prove_drafts
from truecast.engines.interface import Capabilities, Engine, EngineConfig, EngineError, EngineRequest, EngineStats, Step
from truecast.engines.mask_proof import prove_reports
from truecast.engines.pretrained import load_tokenizer
from truecast.grammars.compiled import CompiledGrammar
from truecast.grammars.loading import LoadedGrammars
from truecast.grammars.tokenizer_reader import read_vocabulary

logger = logging.getLogger(__name__)


class CpuEngine(Engine):
    def __init__(self, config: EngineConfig) -> None:
        model = PackedModel(config.model, trust_remote_code=config.trust_remote_code)
        tokenizer = load_tokenizer(config.model, trust_remote_code=config.trust_remote_code)
        self.vocabulary = read_vocabulary(tokenizer, model.logits_width, config.end_tokens)
        self.capabilities = Capabilities(
            config.tuning.context_length or model.context_length,
            prompt_logprobs=True,
            reports_masks=True,
            drafts=config.tuning.drafts_by_grammar,
        )
        self._drafting = Drafting(self.vocabulary) if self.capabilities.drafts else None
        self._grammars = LoadedGrammars(self.vocabulary)
        self._batch = Batch(model)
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
            KvCache(request.cache_salt),
            priority=request.priority,
        )
        if request.prompt_logprobs is not None:
            generation.scorer = PromptScorer(generation.tokens.copy(), request.prompt_logprobs)
        if self._drafting:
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
        return EngineStats(fault=self._fault)

    async def close(self) -> None:
        self._stop("the engine is shut down")
        if self._thread is not None:
            self._new_requests.put(None)
            await asyncio.to_thread(self._thread.join)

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
            loop.call_soon_threadsafe(self._stop, f"the engine died with {type(error).__name__}")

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
