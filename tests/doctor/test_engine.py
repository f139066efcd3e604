"""Each engine check detects the fault that it is meant for."""

import asyncio
import dataclasses
import sys

import pytest
import pytest_asyncio

from tests.engines.tensorrt.stand_in import fresh_stand_in, write_model
from tests.support.redis import RedisServer
from truecast.doctor import engine as checks
from truecast.doctor import run
from truecast.doctor.context import CheckContext
from truecast.engines.checks import Verdict
from truecast.engines.hook.checks import check_loading
from truecast.engines.tensorrt import options
from truecast.engines.tensorrt.checks import check_ranks
from truecast.grammars.settings import CacheSettings, RedisSettings
from truecast.grammars.store import compiler_pool
from truecast.server.loading import open_model
from truecast.spec.resource import ModelSpec

pytestmark = [pytest.mark.slow, pytest.mark.asyncio(loop_scope="module")]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def context(tmp_path_factory):
    """A stand-in engine of a release that the hook does not support, with statistics switched off."""
    tuning = {"maxBatchSize": 4, "contextLength": 600, "engineOptions": {"enable_iter_perf_stats": False}}
    spec = ModelSpec.model_validate({"model": str(write_model(tmp_path_factory.mktemp("model"))), "tuning": tuning})
    with fresh_stand_in(STAND_IN_OTHER_RELEASE="1", STAND_IN_STEP_SECONDS="0.001"):
        async with open_model(spec) as model, compiler_pool(model.engine.vocabulary, size=1) as compilers:
            yield CheckContext(spec, model, CacheSettings(), compilers)


def assert_found(finding, verdict, cause):
    assert finding.verdict is verdict
    assert cause in finding.detail
    assert finding.remedy


async def test_a_hook_that_does_not_fit(context):
    engine = context.model.engine
    assert_found(await check_ranks(engine), Verdict.FAILURE, "cannot patch")
    assert_found(await check_loading(engine, engine.ranks, context.compile), Verdict.FAILURE, "0 of the engine's 1")
    assert (await checks.check_schema(context)).verdict is Verdict.OK


async def test_an_engine_that_ignores_grammars(context, monkeypatch):
    monkeypatch.setattr(sys.modules["tensorrt_llm.llmapi"], "GuidedDecodingParams", lambda grammar: None)
    assert_found(await checks.check_schema(context), Verdict.FAILURE, "8 of 8 answers do not match the schema")


async def test_an_engine_that_is_always_greedy(context, monkeypatch):
    real = options.sampling_options
    monkeypatch.setattr(options, "sampling_options", lambda *arguments: {**real(*arguments), "top_k": 1})
    assert_found(await checks.check_sampling(context), Verdict.FAILURE, "the same")


async def test_an_engine_without_statistics(context, monkeypatch):
    monkeypatch.setattr(checks, "STATISTICS_SECONDS", 0.2)
    assert_found(await checks.check_statistics(context), Verdict.WARNING, "KV cache")


async def test_a_redis_that_keeps_nothing(context):
    with RedisServer("maxmemory 1", "maxmemory-policy noeviction") as redis:
        sharing = dataclasses.replace(context, cache=CacheSettings(RedisSettings.from_url(redis.url), b"key"))
        assert_found(await checks.check_sharing(sharing), Verdict.FAILURE, "compiled the grammar again")


async def test_an_engine_that_ignores_an_abort(context, monkeypatch):
    monkeypatch.setattr(sys.modules["tensorrt_llm.executor.result"].RequestOutput, "abort", lambda _: None)
    assert_found(await checks.check_abort(context), Verdict.FAILURE, "keep their batch slots")


async def test_a_check_that_hangs_or_raises_does_not_end_the_others(context, monkeypatch):
    monkeypatch.setattr(run, "CHECK_SECONDS", 0.1)
    monkeypatch.setattr(checks, "check_schema", lambda _: asyncio.Event().wait())
    monkeypatch.setattr(checks, "check_sampling", lambda _: asyncio.to_thread(int, "broken"))
    findings = {name: finding async for name, finding in run.check_engine(context)}
    assert_found(findings["schema"], Verdict.FAILURE, "no result within")
    assert_found(findings["sampling"], Verdict.FAILURE, "ValueError")
    assert "abort" in findings
