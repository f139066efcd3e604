"""Running the checks in order. `_guarded` turns an exception or a hang into a failure, so the others still run."""

import asyncio
import pkgutil
from collections.abc import AsyncIterator, Awaitable

from truecast.doctor import engine as engine_checks
from truecast.doctor import machine
from truecast.doctor.context import CheckContext
from truecast.doctor.redis import check_redis
from truecast.engines.checks import REPORT_IT, EngineChecks, Finding, Verdict, failure, ok, skipped, warning
from truecast.grammars.settings import CacheSettings
from truecast.grammars.store import compiler_pool
from truecast.profiles.profile import EngineProfile
from truecast.server.failures import Reason, StartError
from truecast.server.loading import open_model
from truecast.spec.resource import ModelSpec

CHECK_SECONDS = 300

_LOAD_REMEDIES = {
    Reason.MODEL_GATED: "accept the model's licence on Hugging Face, and set HF_TOKEN",
    Reason.MODEL_LOAD_FAILED: "read the log above; if memory ran out, raise spec.gpus or lower tuning.contextLength",
}

Findings = AsyncIterator[tuple[str, Finding]]


async def run_checks(profile: EngineProfile, spec: ModelSpec | None, cache: CacheSettings) -> Findings:
    """Yield each check's name and finding. Without a spec no model is loaded, so it can run beside a server."""
    yield "versions", await _guarded(asyncio.to_thread(machine.check_versions, profile))
    can_load = True
    async for name, finding in _check_installation(profile, spec):
        can_load &= name != profile.title or finding.verdict is not Verdict.FAILURE
        yield name, finding
    yield "Redis", await _guarded(check_redis(cache))
    if spec is None:
        yield "model", skipped("name a manifest, or --model, to test the engine itself")
    elif not can_load:
        yield "model", skipped(f"it needs {profile.title}")
    else:
        async for result in _check_model(spec, cache):
            yield result


async def _check_installation(profile: EngineProfile, spec: ModelSpec | None) -> Findings:
    if not profile.is_installed:
        yield profile.title, (failure if spec else warning)("it is not installed", profile.how_to_install)
        return
    if spec.gpu_count if spec else profile.on_gpus:
        yield "GPUs", await _guarded(asyncio.to_thread(machine.check_gpus, spec.gpu_count if spec else 0))
        yield "shared memory", await _guarded(asyncio.to_thread(machine.check_shared_memory))
    for result in await asyncio.to_thread(lambda: list(_engine_specific_checks(profile).installation())):
        yield result


async def _check_model(spec: ModelSpec, cache: CacheSettings) -> Findings:
    try:
        async with open_model(spec) as model:
            length = model.engine.capabilities.context_length
            yield "model", ok(f"{spec.model} is loaded, with a context of {length} tokens")
            async with compiler_pool(model.engine.vocabulary, size=1) as compilers:
                async for result in check_engine(CheckContext(spec, model, cache, compilers)):
                    yield result
    except StartError as error:
        yield "model", failure(str(error), _LOAD_REMEDIES.get(error.reason, "correct the model's name or folder"))


async def check_engine(context: CheckContext) -> Findings:
    engine = context.model.engine
    yield "schema", await _guarded(engine_checks.check_schema(context))
    yield "sampling", await _guarded(engine_checks.check_sampling(context))
    yield "drafts", await _guarded(engine_checks.check_drafts(context))
    yield "shared cache", await _guarded(engine_checks.check_sharing(context))
    for name, check in _engine_specific_checks(context.spec.profile).running(engine, context.compile):
        yield name, await _guarded(check)
    # Only an engine with a fixed KV cache pool reports its usage, and only its batch can fill up.
    if engine.stats().kv_cache_usage is not None:
        yield "statistics", await _guarded(engine_checks.check_statistics(context))
        # This check comes last, because a failure leaves the batch full.
        yield "abort", await _guarded(engine_checks.check_abort(context))


def _engine_specific_checks(profile: EngineProfile) -> EngineChecks:
    checks: EngineChecks = pkgutil.resolve_name(profile.checks_class)()
    return checks


async def _guarded(check: Awaitable[Finding]) -> Finding:
    try:
        async with asyncio.timeout(CHECK_SECONDS):
            return await check
    except TimeoutError:
        return failure(f"no result within {CHECK_SECONDS} s", f"look for a hung GPU with nvidia-smi, or {REPORT_IT}")
    except Exception as error:
        cause = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
        return failure(f"{type(cause).__name__}: {cause}", f"read the log above, or {REPORT_IT}")
