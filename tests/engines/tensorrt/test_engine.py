"""The adapter and its hook, on the stand-in package with real rank processes."""

import asyncio
import contextlib
import os
import re
import signal

import pytest
import pytest_asyncio
from tokenizers import Tokenizer

from tests.engines.tensorrt.stand_in import CONTEXT_LENGTH, END, fresh_stand_in, running_engine
from tests.grammars.support import compile_here
from tests.support import api
from tests.support.threaded_server import ThreadedServer
from tests.support.waiting import eventually
from truecast import Constraint
from truecast.engines.interface import EngineError, EngineRequest, Finish, Sampling, UnusableGrammarError
from truecast.engines.tensorrt.engine import TensorRTEngine
from truecast.grammars.compiled import CompiledGrammar
from truecast.grammars.metrics import LOAD_SECONDS

pytestmark = [pytest.mark.slow, pytest.mark.asyncio(loop_scope="module")]

PROMPT = [1, 2, 3]
DIGITS = "root ::= [0-9]{20}"
AMBIGUOUS = 'root ::= [0-9]{40} e "!"{999}\ne ::= e e | e e e | e e e e | e e e e e | e e e e e e | [ -~]'
LONG = Sampling(max_tokens=CONTEXT_LENGTH)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def engine(tiny_model):
    async with running_engine(tiny_model, gpus=2, STAND_IN_STEP_SECONDS="0.002", STAND_IN_END_CHANCE="0") as engine:
        yield engine


@pytest.fixture
def answer(tiny_model):
    tokenizer = Tokenizer.from_file(str(tiny_model / "tokenizer.json"))

    async def answer(engine, grammar, prompt=PROMPT, **sampling):
        if isinstance(grammar, str):
            grammar = compile_here(engine.vocabulary, grammar)
        request = EngineRequest(prompt, Sampling(**{"max_tokens": 99, **sampling}), grammar)
        steps = [step async for step in engine.generate(request)]
        tokens = [token for step in steps for token in step.token_ids]
        assert END not in tokens
        assert not any(step.finish for step in steps[:-1])
        return tokenizer.decode(tokens), steps[-1].finish

    return answer


def work_done(engine):
    """Return each rank's counts of loads and compiles."""
    engine.ranks.refresh()
    return [(report.loads, report.compiles) for report in engine.ranks.reports]


def after(work, loads=0, compiles=0):
    return [(loaded + loads, compiled + compiles) for loaded, compiled in work]


async def test_an_unsupported_release_still_answers_and_reports_degraded(tiny_model, answer, caplog):
    async with running_engine(tiny_model, gpus=1, STAND_IN_OTHER_RELEASE="1") as engine:
        assert await answer(engine, 'root ::= "right"') == ("right", Finish.END)
        grammar = compile_here(engine.vocabulary, 'root ::= "right"')
        with pytest.raises(EngineError, match="cannot resume"):
            await anext(engine.generate(EngineRequest(PROMPT, LONG, grammar, resume=[1])))
        assert "cannot patch this release" in engine.stats().degraded
        assert [record.cause for record in caplog.records if "degraded" in record.message] == [engine.stats().degraded]


async def test_a_server_whose_hook_does_not_fit_uses_xgrammar_alone(tiny_model):
    schema = {"type": "object", "properties": {"a": {"type": "string", "maxLength": 3}, "b": {"type": "null"}}}
    spec = {"model": str(tiny_model), "engine": "TensorRTLLM"}
    with fresh_stand_in(STAND_IN_OTHER_RELEASE="1"), ThreadedServer(spec, TensorRTEngine) as server:
        assert Constraint.from_json_schema(schema).accepts(api.ask(server, guided_json=schema).content)
        assert server.metric("truecast_constrained_requests_total", backend="xgrammar") == 1
        assert "keys keep the schema's order" in server.engine.stats().degraded


class TestGenerating:
    async def test_the_grammar_is_enforced_past_the_engines_default_of_32_tokens(self, engine, answer):
        text, finish = await answer(engine, "root ::= [a-f]{50}")
        assert re.fullmatch("[a-f]{50}", text)
        assert finish is Finish.END

    async def test_only_the_end_token_ends_an_answer(self, engine, answer):
        assert await answer(engine, 'root ::= "a!b"') == ("a!b", Finish.END)

    async def test_a_truncated_answer_finishes_with_length(self, engine, answer):
        assert await answer(engine, 'root ::= "abcdef"', max_tokens=3) == ("abc", Finish.LENGTH)

    async def test_a_seed_repeats_and_no_seed_varies(self, engine, answer):
        assert await answer(engine, DIGITS, seed=-7) == await answer(engine, DIGITS, seed=-7)
        assert await answer(engine, DIGITS) != await answer(engine, DIGITS)
        assert await answer(engine, DIGITS, temperature=0) == await answer(engine, DIGITS, temperature=0)

    async def test_more_requests_than_the_batch_holds_keep_their_own_grammars(self, engine, answer):
        answers = await asyncio.gather(*(answer(engine, f'root ::= "number {n}"') for n in range(10)))
        assert [text for text, _ in answers] == [f"number {n}" for n in range(10)]

    async def test_a_prompt_may_be_longer_than_one_step(self, engine, answer):
        assert engine.capabilities.context_length == CONTEXT_LENGTH
        assert await answer(engine, 'root ::= "a"', prompt=[1] * 20_000) == ("a", Finish.END)

    @pytest.mark.parametrize("bad", [{"prompt": []}, {"prompt": [1] * (CONTEXT_LENGTH + 1)}, {"top_k": -1}])
    async def test_a_bad_request_does_not_affect_the_engine(self, engine, answer, bad):
        with pytest.raises(EngineError):
            await answer(engine, None, **bad)
        assert engine.stats().fault is None
        assert await answer(engine, 'root ::= "a"') == ("a", Finish.END)

    async def test_only_requests_with_the_same_salt_share_a_prefix_and_the_first_step_reports_it(self, engine):
        async def cached(salt):
            request = EngineRequest([9] * 70, Sampling(max_tokens=50), cache_salt=salt)
            first, *others = [step.cached_tokens async for step in engine.generate(request)]
            assert set(others) == {None}
            return first

        assert [await cached(salt) for salt in ("a", "a", "b", None, None)] == [0, 64, 0, 0, 64]

    async def test_logprobs_are_refused_by_name(self, engine):
        with pytest.raises(EngineError, match="log probabilities only with TorchSampler"):
            await anext(engine.generate(EngineRequest(PROMPT, LONG, logprobs=0)))

    async def test_a_reader_that_lags_gets_the_waiting_tokens_in_one_step(self, engine, answer):
        stream = engine.generate(EngineRequest(PROMPT, Sampling(max_tokens=200)))
        first = await anext(stream)
        await answer(engine, None, max_tokens=200)  # this request started later, so the stream has finished too
        assert [len(step.token_ids) async for step in stream] == [200 - len(first.token_ids)]

    async def test_closed_and_cancelled_streams_free_their_batch_slots(self, engine, answer):
        streams = [engine.generate(EngineRequest(PROMPT, LONG)) for _ in range(8)]
        for stream in streams[:4]:
            await anext(stream)
            await stream.aclose()
        for stream in streams[4:]:
            await anext(stream)
            waiting = asyncio.create_task(anext(stream))
            await asyncio.sleep(0)
            waiting.cancel()
            await asyncio.wait([waiting])
            assert waiting.cancelled() or waiting.result()
            await stream.aclose()
        assert await asyncio.wait_for(answer(engine, 'root ::= "a"'), 60) == ("a", Finish.END)

    async def test_kv_cache_use_rises_and_returns_to_zero(self, engine):
        async with contextlib.aclosing(engine.generate(EngineRequest([1] * 40_000, LONG))) as stream:
            await anext(stream)
            await eventually(lambda: 0.1 <= engine.stats().kv_cache_usage < 0.25)
        assert engine.stats().kv_cache_usage == 0


class TestTheHook:
    async def test_each_rank_reports_the_padded_vocabulary(self, engine):
        assert len({report.pid for report in engine.ranks.reports} - {os.getpid()}) == 2
        assert engine.vocabulary.size == 258

    async def test_each_rank_loads_a_grammar_once_and_compiles_nothing(self, engine, answer):
        before = work_done(engine)
        await engine.preload(compile_here(engine.vocabulary, 'root ::= "preloaded"'))
        assert work_done(engine) == after(before, loads=1)
        assert await answer(engine, 'root ::= "preloaded"') == ("preloaded", Finish.END)
        assert work_done(engine) == after(before, loads=1)
        assert engine.stats().degraded is None

    async def test_load_times_reach_the_servers_metrics(self, engine, answer):
        def loads_timed():
            work_done(engine)
            return next(s.value for s in LOAD_SECONDS.collect()[0].samples if s.name.endswith("_count"))

        before = loads_timed()
        await answer(engine, 'root ::= "timed"')
        assert loads_timed() == before + 1

    async def test_a_grammar_that_does_not_load_is_compiled_and_reported_until_a_load_works(self, engine, answer):
        good = compile_here(engine.vocabulary, 'root ::= "damaged"')
        before = work_done(engine)
        assert await answer(engine, CompiledGrammar(good.key, "xgrammar", good.text, b"junk")) == (
            "damaged",
            Finish.END,
        )
        assert work_done(engine) == after(before, compiles=1)
        assert "could not load" in engine.stats().degraded
        await answer(engine, 'root ::= "whole"')
        await eventually(lambda: engine.stats().degraded is None)

    async def test_a_dead_end_fails_its_request_and_not_the_ranks(self, engine, answer):
        with pytest.raises(UnusableGrammarError, match="none of this model's tokens"):
            await answer(engine, r'root ::= [0-9]{40} "\0"')
        assert await answer(engine, 'root ::= "a"') == ("a", Finish.END)

    async def test_masks_that_grow_slow_end_their_request(self, engine, answer):
        with pytest.raises(UnusableGrammarError, match="for each token"):
            await answer(engine, AMBIGUOUS, max_tokens=9999)
        assert await answer(engine, 'root ::= "a"') == ("a", Finish.END)

    async def test_slow_masks_end_no_other_request_with_the_same_grammar(self, engine, answer):
        either = compile_here(engine.vocabulary, AMBIGUOUS.replace("root ::= ", 'f ::= [0-9] f\nroot ::= "f" f | "s" '))
        seeds = {(await answer(engine, either, max_tokens=1, seed=seed))[0]: seed for seed in range(16)}
        fast = engine.generate(EngineRequest(PROMPT, LONG._replace(seed=seeds["f"]), either))
        async with contextlib.aclosing(fast):
            await anext(fast)
            with pytest.raises(UnusableGrammarError):
                await answer(engine, either, max_tokens=9999, seed=seeds["s"])
            assert (await anext(fast)).token_ids

    async def test_an_engines_error_is_not_shown_to_the_client(self, engine, answer):
        with pytest.raises(EngineError) as raised:
            await answer(engine, CompiledGrammar("key", "xgrammar", "root ::= undefined", b""))
        assert ".cc" not in str(raised.value)


async def test_a_dead_rank_is_a_fault_that_ends_running_requests(engine, answer):
    """This test kills the engine that the module shares, so it must come last."""
    stream = engine.generate(EngineRequest(PROMPT, LONG))
    await anext(stream)
    os.kill(engine.ranks.reports[-1].pid, signal.SIGKILL)
    with pytest.raises(EngineError, match="died"):
        async for _ in stream:
            pass
    assert not asyncio.current_task().cancelling()
    assert "died" in engine.stats().fault
    with pytest.raises(EngineError, match="died"):
        await answer(engine, None)
