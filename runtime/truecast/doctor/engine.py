"""Checks of a running engine. Each tries one thing that the adapter takes from TensorRT-LLM's source on trust."""

import asyncio
import contextlib
import secrets

from prometheus_client import CollectorRegistry

from truecast.constraints import Constraint
from truecast.doctor.findings import REPORT_IT, Finding, failure, ok, skipped, warning
from truecast.doctor.installation import USE_THE_RELEASE
from truecast.doctor.patient import Patient
from truecast.engines.interface import Sampling
from truecast.engines.tensorrt.engine import WATCH_SECONDS, TensorRTEngine

ANSWERS = 8
LONG_ANSWER_TOKENS = 4096
MIN_LONG_ANSWER_TOKENS = 512
STATISTICS_SECONDS = 10 * WATCH_SECONDS

_ORDER = {
    "type": "object",
    "properties": {
        "ticker": {"type": "string", "pattern": "^[A-Z]{1,5}$"},
        "shares": {"type": "integer", "minimum": 1, "maximum": 999},
        "action": {"enum": ["BUY", "SELL", "持有"]},
    },
    "required": ["ticker", "shares", "action"],
}
_DIGITS = "root ::= [0-9]{32}"
_ENDLESS = "root ::= [0-9] root"
_HOT = Sampling(max_tokens=128, temperature=1.8)
_CHANGE_THE_ENGINE = f"{USE_THE_RELEASE}, without tuning.speculation and tuning.engineOptions; if it stays, {REPORT_IT}"


async def check_ranks(patient: Patient, engine: TensorRTEngine) -> Finding:
    await asyncio.to_thread(engine.ranks.refresh)
    if problem := engine.ranks.degraded:
        return failure(problem, f"{USE_THE_RELEASE}, in the same Python as Truecast and with a writable TMPDIR")
    return ok(f"the hook is live on {len(engine.ranks.reports)} of {patient.spec.gpu_count}, with one vocabulary")


async def check_sharing(patient: Patient) -> Finding:
    """One server compiles a grammar that is new to the fleet, and a second must get it without compiling."""
    if patient.cache.redis is None:
        return skipped("it needs Redis")
    ebnf, second = _new_grammar(), CollectorRegistry()
    for registry in (CollectorRegistry(), second):
        async with patient.new_server(registry) as store:
            await store.get(ebnf)
    if not second.get_sample_value("truecast_grammar_lookups_total", {"source": "redis"}):
        return failure(
            "a second server compiled the grammar again",
            "mend Redis if its check failed; otherwise raise its maxmemory, since it drops entries at once",
        )
    return ok("a second server got a new grammar from Redis")


async def check_loading(patient: Patient, engine: TensorRTEngine) -> Finding:
    await asyncio.to_thread(engine.ranks.refresh)
    before = {report.pid: report.loads for report in engine.ranks.reports}
    await engine.preload(await patient.compile(_new_grammar()))
    # Only the first rank answers, so the others may not have reported yet.
    await asyncio.sleep(WATCH_SECONDS)
    await asyncio.to_thread(engine.ranks.refresh)
    loaded = [report for report in engine.ranks.reports if report.loads > before.get(report.pid, 0)]
    if len(loaded) < patient.spec.gpu_count:
        return failure(
            f"{len(loaded)} of {patient.spec.gpu_count} ranks loaded a compiled grammar",
            f"mend the hook if its check failed; otherwise make room in TMPDIR, or {REPORT_IT}",
        )
    slowest = max(report.latest_load_seconds[-1] for report in loaded)
    return ok(f"every rank loaded a compiled grammar, in {slowest * 1000:.1f} ms at most")


async def check_schema(patient: Patient) -> Finding:
    if patient.room < _HOT.max_tokens:
        return skipped("the context is too short")
    constraint = Constraint.from_json_schema(_ORDER)
    grammar = await patient.compile(constraint.ebnf)
    answers = await asyncio.gather(*(patient.answer(grammar, _HOT) for _ in range(ANSWERS)))
    if invalid := [answer for answer in answers if not constraint.accepts(answer)]:
        return failure(f"{len(invalid)} of {ANSWERS} answers break it, such as {invalid[0][:80]!r}", _CHANGE_THE_ENGINE)
    return ok(f"{ANSWERS} of {ANSWERS} answers at temperature {_HOT.temperature} match, such as {answers[0]}")


async def check_sampling(patient: Patient) -> Finding:
    grammar = await patient.compile(_DIGITS)
    if len({await patient.answer(grammar, _HOT) for _ in range(3)}) == 1:
        return failure("every sample is the same, so an invalid answer would only be repeated", _CHANGE_THE_ENGINE)
    return ok("samples differ")


async def check_abort(patient: Patient) -> Finding:
    """Fill the batch with long answers and abort all but the shortest. A new request must overtake that one."""
    length, others = min(LONG_ANSWER_TOKENS, patient.room), patient.spec.tuning.max_batch_size - 1
    if length < MIN_LONG_ANSWER_TOKENS or not others:
        return skipped(f"it needs a batch of 2, and room for {MIN_LONG_ANSWER_TOKENS} tokens")
    grammar = await patient.compile(_ENDLESS)
    async with contextlib.aclosing(
        patient.model.engine.generate(patient.prompt, Sampling(length // 2), grammar)
    ) as kept:
        await anext(kept)
        async with asyncio.TaskGroup() as group:
            aborted = [group.create_task(patient.answer(grammar, Sampling(length))) for _ in range(others)]
            for _ in range(4):  # steps in which they join the batch
                await anext(kept)
            for answer in aborted:
                answer.cancel()
            newcomer = group.create_task(patient.answer(grammar, Sampling(max_tokens=1)))
            async for _ in kept:
                if newcomer.done():
                    return ok(f"{others} aborted requests gave up their places")
            newcomer.cancel()
    return failure("aborted requests keep their places, so a client that leaves would still cost", _CHANGE_THE_ENGINE)


async def check_statistics(patient: Patient) -> Finding:
    engine, grammar = patient.model.engine, await patient.compile(_ENDLESS)
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(STATISTICS_SECONDS):
            while True:
                steps = engine.generate(patient.prompt, Sampling(min(LONG_ANSWER_TOKENS, patient.room)), grammar)
                async with contextlib.aclosing(steps):
                    async for _ in steps:
                        if engine.stats().kv_cache_usage:
                            return ok("the engine reports the use of its KV cache")
    return warning(
        "the engine does not report the use of its KV cache, so that metric stays at 0",
        "leave enable_iter_perf_stats out of tuning.engineOptions",
    )


def _new_grammar() -> str:
    return f'root ::= "{secrets.token_hex(8)}"'
