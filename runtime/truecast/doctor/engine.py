"""The checks that run on any engine once it has loaded a model."""

import asyncio
import contextlib
import json
import secrets
import time
from itertools import cycle

from prometheus_client import CollectorRegistry

from truecast.constraints import Constraint
from truecast.doctor.context import CheckContext
from truecast.drafting.answers import Hints
from truecast.engines.checks import REPORT_IT, Finding, failure, ok, skipped, warning
from truecast.engines.interface import EngineRequest, Sampling

ANSWERS = 8
LONG_ANSWER_TOKENS = 4096
MIN_LONG_ANSWER_TOKENS = 512
MIN_DRAFTED_TOKENS = 64
STATISTICS_SECONDS = 10

_ORDER = {
    "type": "object",
    "properties": {
        "ticker": {"type": "string", "pattern": "^[A-Z]{1,5}$"},
        "shares": {"type": "integer", "minimum": 1, "maximum": 999},
        "action": {"enum": ["BUY", "SELL", "持有"]},
    },
    "required": ["ticker", "shares", "action"],
}
_CONTACT = {"name": "Maria Lindqvist", "street": "14 Harbour Road", "city": "Wellington", "phone": "555 0142"}
_DIGITS = "root ::= [0-9]{32}"
_ENDLESS = "root ::= [0-9] root"
_HIGH_TEMPERATURE = Sampling(max_tokens=128, temperature=1.8)
_CHANGE_THE_ENGINE = f"try Truecast's own image, without tuning.speculation and tuning.engineOptions; or {REPORT_IT}"


async def check_sharing(context: CheckContext) -> Finding:
    """Compile a new grammar in one store, and check that a second store gets it from Redis without compiling."""
    if context.cache.redis is None:
        return skipped("it needs Redis")
    ebnf, second = f'root ::= "{secrets.token_hex(8)}"', CollectorRegistry()
    for registry in (CollectorRegistry(), second):
        async with context.new_store(registry) as store:
            await store.get(ebnf)
    if not second.get_sample_value("truecast_grammar_lookups_total", {"source": "redis"}):
        return failure(
            "a second server compiled the grammar again",
            "fix Redis if its check failed; otherwise raise its maxmemory, since it drops entries at once",
        )
    return ok("a second server got a new grammar from Redis")


async def check_schema(context: CheckContext) -> Finding:
    if context.max_answer_tokens < _HIGH_TEMPERATURE.max_tokens:
        return skipped("the context is too short")
    backends = sorted(context.model.engine.capabilities.backends)
    constraints = [Constraint.from_json_schema(_ORDER, backend=backend, indentation=False) for backend in backends]
    grammars = cycle([await context.compile(each.grammar, each.backend) for each in constraints])
    answers = await asyncio.gather(*(context.answer(next(grammars), _HIGH_TEMPERATURE) for _ in range(ANSWERS)))
    if invalid := [answer for answer in answers if not constraints[0].accepts(answer)]:
        return failure(
            f"{len(invalid)} of {ANSWERS} answers do not match the schema, such as {invalid[0][:80]!r}",
            _CHANGE_THE_ENGINE,
        )
    return ok(
        f"{ANSWERS} of {ANSWERS} answers at temperature {_HIGH_TEMPERATURE.temperature} match, such as {answers[0]}"
    )


async def check_sampling(context: CheckContext) -> Finding:
    grammar = await context.compile(_DIGITS)
    if len({await context.answer(grammar, _HIGH_TEMPERATURE) for _ in range(3)}) == 1:
        return failure("every sample is the same, so an invalid answer would only be repeated", _CHANGE_THE_ENGINE)
    return ok("samples differ")


async def check_drafts(context: CheckContext) -> Finding:
    """Time one extraction with and without drafts. The engine has already proved, at its start, that they are right."""
    engine = context.model.engine
    if problem := context.model.drafts_problem:
        return warning(f"the model serves without them: {problem}", f"answers are right but slower; {REPORT_IT}")
    if not engine.capabilities.drafts:
        return skipped("this engine, model or tuning.speculation has no drafts from the grammar")
    fields = {key: {"const": value} for key, value in _CONTACT.items()}
    schema = {"type": "object", "properties": fields, "required": list(fields)}
    constraint = Constraint.from_json_schema(schema, indentation=False)
    prompt = context.model.tokenizer.encode(f"In JSON, {json.dumps(_CONTACT)} is ", with_start_token=True)
    if (room := engine.capabilities.context_length - len(prompt)) < MIN_DRAFTED_TOKENS:
        return skipped("the context is too short")
    grammar = await context.compile(constraint.grammar, constraint.backend)

    async def timed(hints: Hints) -> tuple[float, float]:
        request = EngineRequest(prompt, Sampling(min(room, 128), temperature=0), grammar, hints=hints)
        steps = [(step, time.perf_counter()) async for step in engine.generate(request)]
        times = [at for step, at in steps if step.token_ids or step.finish]
        tokens = 1 + sum(len(step.token_ids) for step, _ in steps)
        return tokens / (tokens - sum(step.drafts.accepted for step, _ in steps)), times[-1] - times[0]

    (_, without), (per_step, seconds) = await timed(Hints(script=())), await timed(Hints())
    gain = f", {without / seconds:.1f} times as fast as without" if seconds else ""
    return ok(f"an answer that its grammar fixes took {per_step:.1f} tokens a step{gain}")


async def check_abort(context: CheckContext) -> Finding:
    """Check that aborted requests free their batch slots.

    It fills the batch with long requests and aborts all but the shortest. A new request must then finish before the
    remaining one does.
    """
    length = min(LONG_ANSWER_TOKENS, context.max_answer_tokens)
    others = (context.spec.tuning.max_batch_size or context.model.engine.capabilities.batch_size) - 1
    if length < MIN_LONG_ANSWER_TOKENS or not others:
        return skipped(f"it needs a batch of 2, and a context with {MIN_LONG_ANSWER_TOKENS} tokens free")
    grammar = await context.compile(_ENDLESS)
    async with contextlib.aclosing(
        context.model.engine.generate(EngineRequest(context.prompt, Sampling(length // 2), grammar))
    ) as kept:
        await anext(kept)
        async with asyncio.TaskGroup() as group:
            aborted = [group.create_task(context.answer(grammar, Sampling(length))) for _ in range(others)]
            for _ in range(4):  # A few steps let the other requests join the batch.
                await anext(kept)
            for answer in aborted:
                answer.cancel()
            new_request = group.create_task(context.answer(grammar, Sampling(max_tokens=1)))
            async for _ in kept:
                if new_request.done():
                    return ok(f"{others} aborted requests freed their batch slots")
            new_request.cancel()
    return failure(
        "aborted requests keep their batch slots, so a disconnected client would still use GPU time", _CHANGE_THE_ENGINE
    )


async def check_statistics(context: CheckContext) -> Finding:
    engine, grammar = context.model.engine, await context.compile(_ENDLESS)
    request = EngineRequest(context.prompt, Sampling(min(LONG_ANSWER_TOKENS, context.max_answer_tokens)), grammar)
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(STATISTICS_SECONDS):
            while True:
                async with contextlib.aclosing(engine.generate(request)) as steps:
                    async for _ in steps:
                        if engine.stats().kv_cache_usage:
                            return ok("the engine reports the use of its KV cache")
    return warning(
        "the engine does not report the use of its KV cache, so that metric stays at 0",
        "remove whatever switches its statistics off from tuning.engineOptions",
    )
