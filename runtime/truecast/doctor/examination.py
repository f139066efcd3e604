"""The checks in their order. One that fails, raises or hangs does not keep the others from running."""

import asyncio
import importlib.util
from collections.abc import AsyncIterator, Awaitable

from truecast.doctor import engine as engine_checks
from truecast.doctor import installation, machine
from truecast.doctor.findings import REPORT_IT, Finding, Verdict, failure, ok, skipped, warning
from truecast.doctor.patient import Patient
from truecast.doctor.redis import check_redis
from truecast.engines.interface import USE_THE_IMAGE
from truecast.engines.tensorrt.engine import TensorRTEngine
from truecast.grammars.settings import CacheSettings
from truecast.grammars.store import compiler_pool
from truecast.server.failures import Reason, StartError
from truecast.server.loading import load_model
from truecast.spec.resource import EngineName, ModelSpec

CHECK_SECONDS = 300

_LOAD_REMEDIES = {
    Reason.MODEL_GATED: "accept the model's licence on Hugging Face, and set HF_TOKEN",
    Reason.MODEL_LOAD_FAILED: "read the log above; if memory ran out, raise spec.gpus or lower tuning.contextLength",
}

Findings = AsyncIterator[tuple[str, Finding]]


async def examine(spec: ModelSpec | None, cache: CacheSettings) -> Findings:
    """Without a spec it loads no model, so it can run beside a server."""
    yield "versions", await _guarded(asyncio.to_thread(machine.check_versions))
    can_load = True
    if spec is None or spec.engine is EngineName.TENSORRT_LLM:
        async for name, finding in _examine_tensorrt(spec):
            can_load &= name != "TensorRT-LLM" or finding.verdict is not Verdict.FAILURE
            yield name, finding
    yield "Redis", await _guarded(check_redis(cache))
    if spec is None:
        yield "model", skipped("name a manifest, or --model, to try the engine itself")
    elif not can_load:
        yield "model", skipped("it needs TensorRT-LLM")
    else:
        async for result in _examine_model(spec, cache):
            yield result


async def _examine_tensorrt(spec: ModelSpec | None) -> Findings:
    if importlib.util.find_spec("tensorrt_llm") is None:
        yield "TensorRT-LLM", (failure if spec else warning)("it is not installed", USE_THE_IMAGE)
        return
    yield "GPUs", await _guarded(asyncio.to_thread(machine.check_gpus, spec.gpu_count if spec else 0))
    yield "shared memory", await _guarded(asyncio.to_thread(machine.check_shared_memory))
    trial, reports = await asyncio.to_thread(installation.run_trial)
    yield "TensorRT-LLM", installation.judge_release(trial)
    if trial.release:
        yield "hook", installation.judge_hook(trial, reports)


async def _examine_model(spec: ModelSpec, cache: CacheSettings) -> Findings:
    try:
        model = await asyncio.to_thread(load_model, spec)
    except StartError as error:
        yield "model", failure(str(error), _LOAD_REMEDIES.get(error.reason, "correct the model's name or folder"))
        return
    try:
        yield "model", ok(f"{spec.model} is loaded, with a context of {model.engine.context_length} tokens")
        async with compiler_pool(model.engine.vocabulary, size=1) as compilers:
            async for result in examine_engine(Patient(spec, model, cache, compilers)):
                yield result
    finally:
        await model.engine.close()


async def examine_engine(patient: Patient) -> Findings:
    engine = patient.model.engine
    yield "schema", await _guarded(engine_checks.check_schema(patient))
    yield "sampling", await _guarded(engine_checks.check_sampling(patient))
    yield "shared cache", await _guarded(engine_checks.check_sharing(patient))
    if isinstance(engine, TensorRTEngine):
        yield "ranks", await _guarded(engine_checks.check_ranks(patient, engine))
        yield "cache hit", await _guarded(engine_checks.check_loading(patient, engine))
        yield "statistics", await _guarded(engine_checks.check_statistics(patient))
        yield "abort", await _guarded(engine_checks.check_abort(patient))  # last, since a failure leaves the batch full


async def _guarded(check: Awaitable[Finding]) -> Finding:
    try:
        async with asyncio.timeout(CHECK_SECONDS):
            return await check
    except TimeoutError:
        return failure(f"no result within {CHECK_SECONDS} s", f"look for a hung GPU with nvidia-smi, or {REPORT_IT}")
    except Exception as error:
        cause = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
        return failure(f"{type(cause).__name__}: {cause}", f"read the log above, or {REPORT_IT}")
