"""The adapter for TensorRT-LLM.

Every request carries its grammar's whole text, so answers are valid without the hook. The hook saves the ranks from
compiling EBNF, adds llguidance and resuming, and reports failures.
"""

import asyncio
import contextlib
import itertools
import logging
import tempfile
import threading
from collections.abc import AsyncGenerator
from pathlib import Path
from typing import Any

from truecast import tasks
from truecast.engines.hook.processes import HookedProcesses
from truecast.engines.hook.ticket import Ticket
from truecast.engines.interface import (
    Capabilities,
    Engine,
    EngineConfig,
    EngineError,
    EngineRequest,
    EngineStats,
    Finish,
    LoraAdapter,
    Sampling,
    Step,
    UnusableGrammarError,
)
from truecast.engines.tensorrt import checkpoint, loading, logprobs, lora, options
from truecast.engines.tensorrt.names import FOLDER_VARIABLE, UNPADDED_VOCABULARY
from truecast.grammars.matcher import MaskFault

WATCH_SECONDS = 1.0
SHUTDOWN_SECONDS = 20.0

_FINISHES = {None: None, "stop": Finish.END, "length": Finish.LENGTH}

logger = logging.getLogger(__name__)


class TensorRTEngine(Engine):
    def __init__(self, config: EngineConfig) -> None:
        with contextlib.ExitStack() as folders:
            # Create the folder before TensorRT-LLM is imported, because ranks get the environment as of that import.
            self.ranks = folders.enter_context(contextlib.closing(HookedProcesses(FOLDER_VARIABLE, config.gpus)))
            scratch = folders.enter_context(tempfile.TemporaryDirectory(prefix="truecast-model-"))
            with contextlib.suppress(OSError, ValueError):  # loading the model explains a checkpoint that is unreadable
                self.ranks.folder.write_vocabulary(UNPADDED_VOCABULARY, checkpoint.unpadded_vocabulary(config))
            self._api, self._llm = loading.load(config, Path(scratch))
            self._folders = folders.pop_all()
        self.ranks.refresh()
        tokenizer, model_config = self._llm.tokenizer.tokenizer, checkpoint.read_config(config.model)
        self.vocabulary = self.ranks.vocabulary() or checkpoint.likely_vocabulary(model_config, tokenizer)
        self._config, self._model_config = config, model_config
        self._problem_at_start = self.ranks.problem
        self.capabilities = Capabilities(
            self._usable_context(config.tuning.context_length or checkpoint.context_length(model_config)),
            background_loads=frozenset(),  # a rank makes its matchers on the thread that runs the batch
            batch_size=options.batch_size(config.tuning, model_config),
            logprobs=options.has_logprobs(config.tuning, self._api),
            ignored_sampling=options.ignored_sampling(config.tuning, self._api),
        )
        if self._problem_at_start:  # only the hook can give the engine a matcher of ours
            self.capabilities = self.capabilities._replace(backends=frozenset({"xgrammar"}), resumes=False)
        self._fault: str | None = None
        self._kv_cache_usage = 0.0
        self._running = 0
        self._request_numbers = itertools.count()
        self._waiting: set[asyncio.Task[Any]] = set()
        self._watchers: list[asyncio.Task[None]] = []
        self._has_statistics = False
        self._logged_degraded: str | None = None
        self._log_degraded()

    async def start(self) -> None:
        self._watchers.append(tasks.keep_running("engine_reports", self._watch_ranks))

    async def generate(self, request: EngineRequest) -> AsyncGenerator[Step, None]:
        if grammar := request.grammar:
            await self.ranks.write_grammar(grammar)
        name = str(next(self._request_numbers))
        result = self._submit(request, name)
        sent, is_first, checked_reports = 0, True, self.ranks.reports
        stop_tokens = set(request.sampling.stop_tokens(self.vocabulary.end_tokens))
        self._running += 1
        try:
            while not result.finished:
                output = await self._next_output(result)
                if output.finish_reason not in _FINISHES:
                    raise EngineError(f"the engine ended the request early ({output.finish_reason})")
                finish = _FINISHES[output.finish_reason]
                if grammar and finish is Finish.END and self._config.tuning.engine_speculation:
                    await asyncio.to_thread(self.ranks.refresh)  # the end may be a dead one: see rank.DraftedMatcher
                if grammar and checked_reports is not self.ranks.reports:  # once for each refresh, not for each token
                    checked_reports = self.ranks.reports
                    if (fault := self.ranks.mask_fault(name)) and (finish is Finish.END or fault is MaskFault.TOO_SLOW):
                        raise UnusableGrammarError(fault)
                tokens = output.token_ids[sent:]
                if not stop_tokens.isdisjoint(tokens):
                    tokens = [token for token in tokens if token not in stop_tokens]
                step = Step(tokens, finish, result.cached_tokens if is_first else None)
                if request.logprobs is not None:  # the rows can be ahead of the tokens
                    rows = output.logprobs[sent : sent + len(tokens) + (finish is Finish.END)]
                    step = step._replace(logprobs=logprobs.read(rows, tokens, request.logprobs))
                sent, is_first = len(output.token_ids), False
                yield step
        finally:
            self._running -= 1
            if not result.finished and not self._fault:
                result.abort()

    async def load_adapter(self, adapter: LoraAdapter) -> None:
        """Only a request makes the engine load an adapter."""
        await asyncio.to_thread(lora.require_support, adapter.folder, self._config, self._model_config)
        async for _ in self.generate(
            EngineRequest(self.vocabulary.end_tokens[:1], Sampling(max_tokens=1), adapter=adapter)
        ):
            pass

    def stats(self) -> EngineStats:
        # An idle engine sends no statistics, so the last figure that it sent is stale.
        usage = self._kv_cache_usage if self._running else 0.0
        return EngineStats(kv_cache_usage=usage, fault=self._fault, degraded=self._degraded)

    async def close(self) -> None:
        self._fail("the engine was shut down")
        for watcher in self._watchers:
            watcher.cancel()
        await asyncio.gather(*self._watchers, return_exceptions=True)
        shutdown = threading.Thread(target=self._llm.shutdown, daemon=True)
        shutdown.start()
        await asyncio.to_thread(shutdown.join, SHUTDOWN_SECONDS)
        if shutdown.is_alive():  # a rank is hung, and the engine's exit handlers would wait for it for ever
            logger.warning("the engine did not shut down, so its processes are killed")
            self.ranks.kill()
        await asyncio.to_thread(self._folders.close)

    @property
    def _degraded(self) -> str | None:
        problem = self._problem_at_start or self.ranks.problem
        limits = ", keys keep the schema's order, and long bounds are only checked" if self._problem_at_start else ""
        return problem and f"{problem}, so new grammars are compiled while the batch waits{limits}"

    def _usable_context(self, wanted: int) -> int:
        settled = next((report.context_length for report in self.ranks.reports if report.context_length), None)
        if settled is None:
            logger.warning("the engine did not report its context, so it may end long answers early")
        elif settled < wanted:
            logger.warning(
                "the context is shorter than wanted, since the KV cache or the model holds no more",
                extra={"context_length": settled, "wanted": wanted},
            )
        return settled or wanted

    def _submit(self, request: EngineRequest, name: str) -> Any:
        prompt, sampling, grammar = request.prompt, request.sampling, request.grammar
        if self._fault:
            raise EngineError(self._fault)
        if not prompt:
            raise EngineError("the prompt is empty")
        if request.logprobs is not None and not self.capabilities.logprobs:
            raise EngineError("TensorRT-LLM gives log probabilities only with TorchSampler, and without speculation")
        if grammar and request.resume and not self.capabilities.resumes:
            raise EngineError("TensorRT-LLM cannot resume an answer without Truecast's hook")
        text = grammar and grammar.text
        if grammar and self.ranks.is_attached:  # without the hook, a ticket would defeat the engine's cache of grammars
            text = Ticket.of(name, grammar, request.resume).attach(grammar.text)
        try:
            parameters = self._api.SamplingParams(
                **options.sampling_options(sampling, len(prompt), self.vocabulary.end_tokens),
                **self._bias(sampling),
                logprobs=None if request.logprobs is None else logprobs.LISTED_TOKENS,
                guided_decoding=self._api.GuidedDecodingParams(grammar=text) if grammar else None,
            )
            result = self._llm.generate_async(
                inputs=[*prompt, *request.resume],
                sampling_params=parameters,
                streaming=True,
                cache_salt=request.cache_salt,
                lora_request=request.adapter and _lora_request(request.adapter),
            )
        except Exception as error:  # RuntimeError comes from an engine that has shut itself down
            raise self._to_engine_error(error, fatal=isinstance(error, RuntimeError)) from error
        if not self._has_statistics:  # the engine has statistics only after its first request
            self._has_statistics = True
            self._watchers.append(tasks.keep_running("kv_cache_usage", self._watch_kv_cache))
        return result

    def _bias(self, sampling: Sampling) -> dict[str, Any]:
        if not sampling.logit_bias:
            return {}
        import torch

        bias = torch.zeros(self.vocabulary.size)
        bias[list(sampling.logit_bias)] = torch.tensor(list(sampling.logit_bias.values()))
        return {"embedding_bias": bias}

    async def _next_output(self, result: Any) -> Any:
        """Wait for a response and merge any that are queued behind it, so that a lagging server handles fewer steps.

        A dead engine never answers its requests, so `_fail` cancels the wait. That costs less per token than an
        asyncio.timeout.
        """
        if self._fault:
            raise EngineError(self._fault)
        task = asyncio.current_task()
        assert task
        self._waiting.add(task)
        try:
            await anext(result)
            while not result.aqueue.empty() and not result.finished:
                await anext(result)
            return result.outputs[0]
        except asyncio.CancelledError:
            if task in self._waiting or task.uncancel():  # cancelled from outside, whether or not `_fail` did so too
                raise
            raise EngineError(self._fault) from None
        except Exception as error:
            failure = error
        finally:
            self._waiting.discard(task)
        raise self._to_engine_error(
            failure, fatal=True
        ) from failure  # a rank's own exception, of any type, surfaces here

    def _to_engine_error(self, error: Exception, *, fatal: bool) -> EngineError:
        if fatal and not isinstance(error, self._api.RequestError):
            self._fail(f"the engine has stopped: {error}")
        if self._fault:
            return EngineError(self._fault)
        if fault := next((fault for fault in MaskFault if fault in str(error)), None):
            return UnusableGrammarError(fault)
        logger.warning("the engine failed a request", extra={"cause": repr(error)})
        return EngineError("the engine failed this request; the server's log has the cause")

    def _fail(self, fault: str) -> None:
        self._fault = self._fault or fault
        while self._waiting:
            self._waiting.pop().cancel()

    async def _watch_ranks(self) -> None:
        while not self._fault:
            dead = await asyncio.to_thread(self.ranks.refresh)
            if cause := self.ranks.fault:
                self._fail(f"the engine has stopped: {cause}")
            elif dead:
                self._fail(f"the engine has stopped: its process {dead[0]} died")
            self._log_degraded()
            await asyncio.sleep(WATCH_SECONDS)

    def _log_degraded(self) -> None:
        degraded = self._degraded
        if degraded and degraded != self._logged_degraded:
            logger.warning("the engine is degraded; run `truecast doctor`", extra={"cause": degraded})
        elif self._logged_degraded and not degraded:
            logger.info("the engine is no longer degraded")
        self._logged_degraded = degraded

    async def _watch_kv_cache(self) -> None:
        while not self._fault:
            try:
                # This runs in a thread, because some releases block until they have fetched the records.
                async for record in await asyncio.to_thread(self._llm.get_stats_async, timeout=WATCH_SECONDS):
                    if (cache := record.get("kvCacheStats")) and cache["maxNumBlocks"]:
                        self._kv_cache_usage = cache["usedNumBlocks"] / cache["maxNumBlocks"]
            except Exception:
                logger.debug("the engine gave no statistics", exc_info=True)
            await asyncio.sleep(WATCH_SECONDS)


def _lora_request(adapter: LoraAdapter) -> Any:
    from tensorrt_llm.executor import LoRARequest

    return LoRARequest(str(adapter.number), adapter.number, str(adapter.folder))
