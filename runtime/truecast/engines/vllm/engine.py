"""The engine on vLLM.

vLLM's AsyncLLM starts the engine core and checks each request. The tokens are read straight from the core, because
AsyncLLM's own output path builds text and statistics that the server has no use for.
"""

import asyncio
import importlib
import itertools
import logging
import math
import os
import signal
import time
from collections.abc import AsyncGenerator, Sequence
from pathlib import Path
from typing import Any

from PIL.Image import Image

from truecast import tasks
from truecast.engines import draft_proof
from truecast.engines.hook import probe
from truecast.engines.hook.processes import HookedProcesses
from truecast.engines.hook.ticket import Ticket
from truecast.engines.interface import (
    Capabilities,
    DraftsError,
    Engine,
    EngineConfig,
    EngineError,
    EngineRequest,
    EngineStats,
    Finish,
    LoraAdapter,
    Nodes,
    Step,
)
from truecast.engines.mask_proof import prove_reports
from truecast.engines.pretrained import load_tokenizer
from truecast.engines.vllm import options, plugin
from truecast.engines.vllm.config import require_hardware, vllm_config_for
from truecast.engines.vllm.drafts import options as drafts
from truecast.engines.vllm.masks import transport
from truecast.engines.vllm.outputs import logprobs_of, prompt_logprobs_of, step_of
from truecast.grammars.compiled import GrammarKeys
from truecast.grammars.compiler import Compiler
from truecast.grammars.tokenizer_reader import read_vocabulary
from truecast.spec.tuning import Tuning

SHUTDOWN_SECONDS = 10.0

_FINISHES = {"stop": Finish.END, "length": Finish.LENGTH}
_MAX_STOP_TOKENS = 128
"""With more, vLLM refuses the request, and some releases end the engine."""

logger = logging.getLogger(__name__)


class _Outputs:
    """What the core has sent for one request, and the request has not read yet."""

    __slots__ = ("arrived", "logprobs", "unread")

    def __init__(self) -> None:
        self.unread: list[Any] = []
        self.logprobs: list[tuple[Any, Any]] = []
        self.arrived: asyncio.Future[None] | None = None

    def wake(self) -> None:
        if self.arrived is not None and not self.arrived.done():
            self.arrived.set_result(None)


class VllmEngine(Engine):
    @staticmethod
    def import_libraries(gpus: int, tuning: Tuning, nodes: Nodes) -> None:
        options.set_default_variables(EngineConfig(Path(), gpus, tuning, nodes=nodes))
        require_hardware(gpus)  # first, since the import may fail less clearly on the wrong hardware
        importlib.import_module("vllm.v1.engine.async_llm")

    def __init__(self, config: EngineConfig) -> None:
        options.set_default_variables(config)
        import vllm

        self._vllm = vllm
        self._last_output_time = -math.inf
        require_hardware(config.gpus)
        self.core_process = HookedProcesses(plugin.FOLDER_VARIABLE, 1)
        os.environ[plugin.SERVER_VARIABLE] = str(os.getpid())
        try:
            self._llm = self._start_core(config)
        except BaseException:
            self.core_process.close()
            raise
        self._core = self._llm.engine_core
        # A later node allocates the buffer for its inputs in the warm-up, which vLLM skips on a CPU.
        self._needs_warm_up = config.nodes.total > 1 and not config.gpus
        media = self._llm.model_config.multimodal_config
        self.capabilities = Capabilities(
            context_length=self._llm.model_config.max_model_len,
            batch_size=self._llm.vllm_config.scheduler_config.max_num_seqs,
            ignored_sampling=options.ignored_sampling(config, vllm.__version__),
            max_stop_tokens=_MAX_STOP_TOKENS - len(self._own_stop_tokens()),
            image_processor=self._process_images if media and media.get_limit_per_prompt("image") else None,
            drafts=self._drafts_proof is not None,
        )
        if self.capabilities.drafts:  # or it refuses min_p and logit_bias, whose requests get no drafts
            self._llm.input_processor.speculative_config = None
        self._has_priorities = self._llm.vllm_config.scheduler_config.policy == "priority"
        self._requests: dict[str, _Outputs] = {}
        self._request_ids = map(str, itertools.count())
        self._tasks: list[asyncio.Task[None]] = []
        self._kv_cache_usage = 0.0
        self._fault: str | None = None

    def _start_core(self, config: EngineConfig) -> Any:
        from vllm.v1.engine.async_llm import AsyncLLM
        from vllm.v1.executor import Executor

        vllm_config = vllm_config_for(config)
        tokenizer = load_tokenizer(config.model, trust_remote_code=config.trust_remote_code)
        self.vocabulary = read_vocabulary(tokenizer, vllm_config.model_config.get_vocab_size(), config.end_tokens)
        config.on_vocabulary(self.vocabulary)
        compiler = Compiler(self.vocabulary)
        self._probe = compiler.compile(probe.GRAMMAR)
        has_drafts = config.tuning.drafts_by_grammar and vllm_config.speculative_config is not None
        self._drafts_proof = compiler.compile(draft_proof.GRAMMAR) if has_drafts else None
        os.environ[plugin.SCOPE_VARIABLE] = scope = GrammarKeys(self.vocabulary).scope
        self.core_process.folder.write_vocabulary(scope, self.vocabulary)
        try:
            return AsyncLLM(vllm_config, Executor.get_class(vllm_config), log_stats=True, log_requests=False)
        except RuntimeError as error:
            kind = DraftsError if has_drafts else EngineError
            raise kind(f"vLLM did not start: {self._reported_fault() or error}") from error

    def _own_stop_tokens(self) -> set[int]:
        """The stop tokens that every request has, which count towards vLLM's limit."""
        listed = self._llm.model_config.try_get_generation_config().get("eos_token_id")
        return {*self.vocabulary.end_tokens, *([listed] if isinstance(listed, int) else listed or ())}

    async def start(self) -> None:
        self._supported_tasks = await self._llm.get_supported_tasks()
        if self._needs_warm_up:
            await self._core.execute_dummy_batch_async()
        self._tasks = [
            tasks.start("engine_outputs", self._read_outputs()),
            tasks.keep_running("engine_reports", self.core_process.keep_refreshing),
        ]
        await self._require_plugin()
        if self._drafts_proof:
            await draft_proof.prove_drafts(self, self._drafts_proof)
        await self._start_reports()
        await self._allow_prompt_logprobs()

    async def generate(self, request: EngineRequest) -> AsyncGenerator[Step, None]:
        if request.grammar and (problem := await self.core_process.write_grammar(request.grammar)):
            raise EngineError(f"the grammar cannot reach the engine: {problem}")
        request_id, finished = next(self._request_ids), False
        outputs = self._requests[request_id] = _Outputs()
        loop = asyncio.get_running_loop()
        try:
            await self._submit(request_id, request)
            while not finished:
                if not outputs.unread and not self._fault:
                    outputs.arrived = loop.create_future()
                    await outputs.arrived
                if self._fault:
                    raise EngineError(self._fault)
                unread, outputs.unread, rows, outputs.logprobs = outputs.unread, [], outputs.logprobs, []
                reason = unread[-1].finish_reason
                finished = reason is not None
                if finished and str(reason) not in _FINISHES:
                    raise await self.core_process.explain(request_id, request.grammar, str(reason))
                step = step_of(unread, rows, _FINISHES[str(reason)] if finished else None, request.logprobs)
                if request.prompt_logprobs is not None:
                    step = step._replace(prompt_logprobs=prompt_logprobs_of(unread[0]))
                is_reported = request.grammar and self.capabilities.reports_masks
                yield step._replace(masks=transport.read(unread)) if is_reported else step
        finally:
            del self._requests[request_id]
            if not finished and not self._fault:
                await self._core.abort_requests_async([request_id])

    async def load_adapter(self, adapter: LoraAdapter) -> None:
        """A request would load it too, but a fault there would end the engine."""
        problems = await self._llm.collective_rpc("truecast_add_adapter", args=(adapter.number, str(adapter.folder)))
        if problem := next(filter(None, problems), None):
            await self.unload_adapter(adapter)
            raise EngineError(f"vLLM refused it: {problem}")

    async def unload_adapter(self, adapter: LoraAdapter) -> None:
        if not self._fault:
            await self._llm.collective_rpc("truecast_remove_adapter", args=(adapter.number,))

    def stats(self) -> EngineStats:
        # An idle engine sends no statistics, so its last figure would stand for ever.
        return EngineStats(kv_cache_usage=self._kv_cache_usage if self._requests else 0.0, fault=self._fault)

    async def close(self) -> None:
        self._fail("the engine was shut down")
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await asyncio.to_thread(self._llm.shutdown, SHUTDOWN_SECONDS)
        self.core_process.close()

    def _process_images(self, prompt: list[int], images: Sequence[Image]) -> tuple[list[int], Any]:
        raw = {"prompt_token_ids": prompt, "multi_modal_data": {"image": list(images)}}
        try:
            inputs = self._llm.renderer.process_for_engine(raw, time.time())
        except Exception as error:
            logger.warning("the engine refused an image", extra={"cause": repr(error)})
            raise EngineError("the model cannot read these images; the server's log has the cause") from error
        return inputs["prompt_token_ids"], inputs

    async def _submit(self, request_id: str, request: EngineRequest) -> None:
        if self._fault:
            raise EngineError(self._fault)
        try:
            parameters = self._vllm.SamplingParams(**options.sampling_arguments(request, self.vocabulary.end_tokens))
            if self.capabilities.drafts:
                parameters.extra_args = drafts.extra_arguments(request)
            if request.grammar:
                # Valid EBNF, since vLLM parses it. Without the plug-in the model spells it, and fails validation.
                reference = Ticket.of(request_id, request.grammar, request.resume).attach('root ::= "truecast"')
                parameters.structured_outputs = self._vllm.sampling_params.StructuredOutputsParams(grammar=reference)
            prompt = {"prompt_token_ids": [*request.prompt, *request.resume], "cache_salt": request.cache_salt}
            prompt = (request.images or {"type": "token"}) | prompt
            checked = self._llm.input_processor.process_inputs(
                request_id,
                prompt,
                parameters,
                self._supported_tasks,
                lora_request=request.adapter and _lora_request(request.adapter),
            )
            checked.priority = request.priority if self._has_priorities else 0
            await self._core.add_request_async(checked)
        except Exception as error:
            logger.warning("the engine refused a request", extra={"cause": repr(error)})
            raise EngineError(
                self._fault or "the engine refused this request; the server's log has the cause"
            ) from error

    async def _require_plugin(self) -> None:
        """Without the plug-in no constraint would work, so try it before any request does."""
        await asyncio.to_thread(self.core_process.refresh)
        reports = self.core_process.reports
        if not reports:
            raise EngineError(
                f"vLLM did not load Truecast's plug-in: install Truecast with pip in vLLM's environment, "
                f"and if VLLM_PLUGINS is set, add {plugin.NAME} to it"
            )
        problem = next((report.problem for report in reports if report.problem), None)
        if problem := problem or await probe.find_problem(self, self._probe):
            kind = DraftsError if self.capabilities.drafts else EngineError
            raise kind(f"Truecast's plug-in does not work with vLLM {self._vllm.__version__}: {problem}")

    async def _start_reports(self) -> None:
        problem = next(filter(None, await self._llm.collective_rpc("truecast_start_reports")), None)
        await prove_reports(self, problem)
        if self._fault:
            raise EngineError(self._fault)
        if not self.capabilities.reports_masks:
            await self._llm.collective_rpc("truecast_stop_reports")

    async def _allow_prompt_logprobs(self) -> None:
        config = self._llm.vllm_config
        if config.lora_config:  # vLLM maps each row of logits to an adapter, and has no such map for a prompt's rows
            problem: str | None = "the model has adapters"
        elif config.cache_config.kv_sharing_fast_prefill:
            problem = "tuning.engineOptions sets kv_sharing_fast_prefill"
        else:
            problem = next(filter(None, await self._llm.collective_rpc("truecast_bound_prompt_logprobs")), None)
        if problem:
            logger.info("the engine gives no log probabilities for prompts", extra={"cause": problem})
        self.capabilities = self.capabilities._replace(prompt_logprobs=problem is None)

    async def _read_outputs(self) -> None:
        try:
            while True:
                batch = await self._core.get_output_async()
                if batch.outputs:
                    self._last_output_time = batch.timestamp
                for index, output in enumerate(batch.outputs):
                    if outputs := self._requests.get(output.request_id):
                        outputs.unread.append(output)
                        outputs.logprobs += logprobs_of(batch, index)
                        outputs.wake()
                if batch.scheduler_stats:
                    self._kv_cache_usage = batch.scheduler_stats.kv_cache_usage
        except Exception as error:
            cause = await asyncio.to_thread(self._reported_fault) or self._exit_of_the_core() or repr(error)
            logger.error("the engine has stopped", extra={"cause": cause})
            self._fail(f"the engine has stopped: {cause}")
        finally:
            self._fail("the engine has stopped")  # even if its cause cannot be found, no request may wait for it

    def _reported_fault(self) -> str:
        """Blocks on files. A worker's cause comes first, since the core's only follows from it."""
        self.core_process.refresh()
        reports = sorted(self.core_process.reports, key=lambda report: report.scope is not None)
        # An error after which the engine went on answering is not the one that stopped it.
        return next((each.fault for each in reports if each.fault and each.fault_time > self._last_output_time), "")

    def _exit_of_the_core(self) -> str:
        for code in self._core.resources.engine_manager.finished_procs().values():
            return f"its process was ended by {signal.Signals(-code).name}" if code < 0 else f"it exited with {code}"
        return ""

    def _fail(self, fault: str) -> None:
        self._fault = self._fault or fault
        for outputs in self._requests.values():
            outputs.wake()


def run_worker(config: EngineConfig) -> None:
    """Run this node's part of the model, until that fails or the leader's engine ends. Raises EngineError."""
    options.set_default_variables(config)
    from vllm.v1.executor.multiproc_executor import MultiprocExecutor

    require_hardware(config.gpus)
    MultiprocExecutor(vllm_config_for(config), monitor_workers=False).start_worker_monitor(inline=True)


def _lora_request(adapter: LoraAdapter) -> Any:
    from vllm.lora.request import LoRARequest

    return LoRARequest(str(adapter.number), adapter.number, str(adapter.folder))
