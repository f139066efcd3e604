"""Tests that each start their own engine on the stand-in package, for a special checkpoint or release."""

import asyncio
import json

import pytest

from tests.engines.tensorrt.stand_in import change_json, running_engine, write_model
from tests.grammars.support import compile_here
from tests.support.waiting import eventually
from truecast.engines.interface import EngineError, EngineRequest, Finish, Sampling

pytestmark = pytest.mark.slow


async def answer(engine, prompt, grammar="root ::= [0-9]{20}", **sampling):
    request = EngineRequest(
        prompt, Sampling(**{"max_tokens": 99, **sampling}), compile_here(engine.vocabulary, grammar)
    )
    steps = [step async for step in engine.generate(request)]
    return [token for step in steps for token in step.token_ids], steps[-1].finish


async def test_a_checkpoint_with_text_config_starts_and_follows_a_grammar(tmp_path):
    config = write_model(tmp_path) / "config.json"
    text = json.loads(config.read_text()) | {"model_type": "gemma3_text", "max_position_embeddings": 500}
    outer = {"model_type": "gemma3", "architectures": ["Gemma3ForConditionalGeneration"], "text_config": text}
    config.write_text(json.dumps(outer))
    async with running_engine(tmp_path, 1) as engine:
        tokens, finish = await answer(engine, [1])
        assert (len(tokens), finish, engine.capabilities.context_length, engine.stats().degraded) == (
            20,
            Finish.END,
            500,
            None,
        )


async def test_a_mamba_hybrid_that_only_the_engine_knows_starts_without_its_code(tmp_path):
    code = {"AutoConfig": "configuration_nemotron_h.NemotronHConfig"}
    change_json(
        write_model(tmp_path) / "config.json", model_type="nemotron_h", hybrid_override_pattern="M*", auto_map=code
    )
    async with running_engine(tmp_path, 1) as engine:
        assert (await answer(engine, [1]))[1] is Finish.END


async def test_the_context_is_what_the_kv_cache_holds(tiny_model, caplog):
    tuning = {"contextLength": 900, "engineOptions": {"kv_cache_config": {"max_tokens": 640}}}
    async with running_engine(tiny_model, 2, tuning=tuning) as engine:
        assert engine.capabilities.context_length == 640
        assert [report.context_length for report in engine.ranks.reports].count(None) == 1
        assert [record.wanted for record in caplog.records if "shorter" in record.message] == [900]


async def test_a_release_with_one_sampler_starts_and_honours_seeds(tiny_model):
    async with running_engine(tiny_model, 1, STAND_IN_ONE_SAMPLER="1") as engine:
        assert "seed" not in engine.capabilities.ignored_sampling
        assert (
            await answer(engine, [1], seed=1) == await answer(engine, [1], seed=1) != await answer(engine, [1], seed=2)
        )


@pytest.mark.parametrize("gpus", [1, 2])
async def test_a_cuda_error_is_a_fault_with_its_cause_though_no_process_exits(tiny_model, gpus):
    async with running_engine(tiny_model, gpus, STAND_IN_CUDA_ERROR="13") as engine:
        with pytest.raises(EngineError):
            await asyncio.wait_for(answer(engine, [13]), 20)
        assert "illegal memory access" in await eventually(lambda: engine.stats().fault, 20)
        assert engine.ranks.refresh() == []
        with pytest.raises(EngineError, match="illegal memory access"):
            await answer(engine, [1])
