"""Real llama.cpp on tiny models in 32 bits, whose greedy answers must be those of Transformers."""

import asyncio
import contextlib
import logging
import os

import llama_cpp
import pytest

from tests.support import api, gguf
from tests.support.threaded_server import ThreadedServer
from truecast.engines.batching.runner import Chunk
from truecast.engines.interface import EngineConfig, EngineError, EngineRequest, Sampling
from truecast.engines.llama_cpp import library
from truecast.engines.llama_cpp.engine import LlamaCppEngine
from truecast.engines.llama_cpp.kv_cache import used_cells
from truecast.engines.llama_cpp.options import choose_sizes
from truecast.engines.llama_cpp.runner import LlamaCppRunner
from truecast.gguf.header import Header
from truecast.profiles.llama_cpp import Options
from truecast.spec.tuning import Tuning

EXACT = {"type_k": "f32", "type_v": "f32", "flash_attn": False}
SHARED = list(range(100, 140))
PROMPTS = [[5], SHARED, [*SHARED, 7, 7], list(range(300, 700)), SHARED, [*SHARED[:20], 9]]
GIB = 1 << 30


def config(file, gpus=0, options=None, **tuning):
    settings = {"contextLength": 512, "maxBatchSize": 8, "engineOptions": EXACT | (options or {})} | tuning
    return EngineConfig(file, gpus, Tuning.model_validate(settings))


@contextlib.asynccontextmanager
async def running(file, **settings):
    engine = LlamaCppEngine(config(file, **settings))
    try:
        yield engine
    finally:
        await engine.close()


async def steps_of(engine, prompt, count=12, **fields):
    request = EngineRequest(prompt, Sampling(count, temperature=0, ignore_eos=True), **fields)
    return [step async for step in engine.generate(request)]


async def tokens_of(engine, prompt, count=12, **fields):
    return [token for step in await steps_of(engine, prompt, count, **fields) for token in step.token_ids]


@pytest.mark.parametrize(
    ("family", "tuning"),
    [("llama", {}), ("granitemoe", {}), ("granitemoe", {"expertsOnCpu": True}), ("lfm2", {})],
    ids=["dense", "experts", "experts-on-cpu", "recurrent"],
)
async def test_sequences_that_share_a_batch_and_prefixes_get_the_models_own_tokens(tiny, family, tuning):
    model = tiny(family)
    expected = [model.greedy(prompt, 12) for prompt in PROMPTS]
    async with running(model.file, **tuning) as engine:
        assert engine.capabilities.drafts == (family != "lfm2")
        for _ in range(2):  # the second time, prefixes are kept and the answers are drafted
            assert await asyncio.gather(*(tokens_of(engine, prompt) for prompt in PROMPTS)) == expected


async def test_a_recurrent_model_reuses_a_whole_earlier_turn_and_no_part_of_one(tiny):
    model = tiny("lfm2")
    async with running(model.file) as engine:
        next_turn = [*SHARED, *await tokens_of(engine, SHARED), 8, 9]
        for prompt, cached in ((next_turn, len(SHARED) + 11), ([*SHARED, 8], 0), (next_turn, len(SHARED) + 11)):
            steps = await steps_of(engine, prompt)
            assert steps[0].cached_tokens == cached
            assert [token for step in steps for token in step.token_ids] == model.greedy(prompt, 12)


async def test_a_prefix_whose_cells_have_left_a_sliding_window_is_read_again(tiny):
    model, long = tiny("olmo3"), list(range(100, 400))
    async with running(model.file, options={"n_ctx": 2048}) as engine:
        reused = []
        for turn in range(8):
            await tokens_of(engine, long, 1, cache_salt=str(turn))
            for other in range(turn):
                await tokens_of(engine, long, 1, cache_salt=f"{turn} {other}")
            steps = await steps_of(engine, [*long[:100], 7], 3, cache_salt=str(turn))
            assert [token for step in steps for token in step.token_ids] == model.greedy([*long[:100], 7], 3)
            reused.append(steps[0].cached_tokens)
    assert set(reused) == {0, 100}


async def test_a_token_that_the_file_suppresses_is_never_written(tiny, tmp_path):
    (favourite,) = tiny().greedy(SHARED, 1)
    file = gguf.with_metadata(tiny().file, tmp_path / "a.gguf", {"tokenizer.ggml.suppress_tokens": [favourite]})
    async with running(file) as engine:
        assert favourite not in await tokens_of(engine, SHARED)


@pytest.mark.parametrize(("asked", "context_length"), [(None, 2304), (4096, None)])
def test_a_cache_that_does_not_fit_is_made_smaller_unless_its_size_was_asked_for(
    tiny, monkeypatch, asked, context_length
):
    def with_little_memory(model, params, real=llama_cpp.llama_init_from_model):
        if params.n_ctx < 3000:
            return real(model, params)
        return library._listener.log(4, b"failed to allocate buffer", None)

    monkeypatch.setattr(llama_cpp, "llama_init_from_model", with_little_memory)
    with pytest.raises(EngineError, match=r"4096 tokens .* failed to allocate") if asked else contextlib.nullcontext():
        runner = LlamaCppRunner(config(tiny().file, contextLength=asked, maxBatchSize=1))
        runner.close()
        assert runner.context_length == context_length


async def test_a_full_cache_evicts_and_preempts_and_changes_no_answer(tiny):
    """Each answer grows to 200 tokens, and the cache holds 512."""
    prompts = [list(range(start, start + 80)) for start in range(100, 700, 100)]
    async with running(tiny().file, options={"n_ctx": 512}, speculation={"method": "Disabled"}) as engine:
        alone = [await tokens_of(engine, prompt, 120) for prompt in prompts]
        read, forward = [], engine._runner.forward
        engine._runner.forward = lambda chunks: (read.extend(len(each.tokens) for each in chunks), forward(chunks))[1]
        together = await asyncio.gather(*(tokens_of(engine, prompt, 120, cache_salt="new") for prompt in prompts))
        assert together == alone and engine.stats().fault is None
        assert max(read) > 80, "no answer was read again"


async def test_an_answer_in_the_background_gives_its_room_to_a_new_request(tiny):
    async with running(tiny().file, options={"n_ctx": 512}, speculation={"method": "Disabled"}) as engine:
        prompt = list(range(100, 300))
        expected = await tokens_of(engine, prompt, 300)
        steps = engine.generate(EngineRequest(prompt, Sampling(300, temperature=0, ignore_eos=True), priority=1))
        first = (await anext(steps)).token_ids

        async def rest():
            return [token async for step in steps for token in step.token_ids]

        background = asyncio.create_task(rest())
        assert len(await tokens_of(engine, list(range(1000, 1450)))) == 12 and not background.done()
        assert [*first, *await background] == expected


async def test_more_requests_than_it_has_sequences_wait_their_turn(tiny):
    async with running(tiny().file, maxBatchSize=1) as engine:
        answers = await asyncio.gather(*(tokens_of(engine, SHARED, 4) for _ in range(20)))
    assert answers == [tiny().greedy(SHARED, 4)] * 20


@pytest.mark.parametrize(("reuses", "cached"), [(True, len(SHARED) - 1), (False, 0)])
async def test_prefixes_are_reused_unless_that_is_switched_off(tiny, reuses, cached):
    async with running(tiny().file, kvCache={"reusePrefixes": reuses}) as engine:
        assert [(await steps_of(engine, SHARED))[0].cached_tokens for _ in range(2)] == [0, cached]


def test_a_shared_prefix_counts_once_in_the_caches_use(tiny):
    runner = LlamaCppRunner(config(tiny().file))
    first = runner.new_cache(None)
    runner.forward([Chunk(first, SHARED, 0)])
    second = first.fork(30)
    runner.forward([Chunk(second, [1, 2, 3], 0)])
    third = second.fork(32)
    assert [used_cells(each) for each in ([first], [first, second, third], [second, third], [third])] == [
        40,
        43,
        33,
        32,
    ]
    runner.close()


@pytest.mark.parametrize(("experts_on_cpu", "overridden"), [(True, 6), (None, 0)])
def test_only_the_experts_are_kept_in_host_memory(tiny, caplog, experts_on_cpu, overridden):
    file = tiny("granitemoe").file
    with caplog.at_level(logging.DEBUG, "truecast.engines.llama_cpp"):
        LlamaCppRunner(config(file, expertsOnCpu=experts_on_cpu)).close()
    moved = [line for line in caplog.messages if "buffer type overridden to CPU" in line]
    assert len(moved) == overridden and all("_exps." in line for line in moved)


@pytest.mark.skipif("TRUECAST_TEST_EXPERTS" not in os.environ, reason="it names no GGUF file of a mixture of experts")
def test_a_real_mixture_of_experts_extracts_an_order(caplog):
    tuning = {"expertsOnCpu": True, "contextLength": 1024, "maxBatchSize": 2}
    spec = {"model": os.environ["TRUECAST_TEST_EXPERTS"], "engine": "LlamaCpp", "gpus": 0, "tuning": tuning}
    fields = {"ticker": {"type": "string"}, "shares": {"type": "integer"}}
    schema = {"type": "object", "properties": fields, "required": [*fields]}
    with caplog.at_level(logging.DEBUG, "truecast.engines.llama_cpp"), ThreadedServer(spec, LlamaCppEngine) as server:
        messages = [{"role": "user", "content": "Buy 20 shares of NVDA."}]
        reply = api.ask(server, messages=messages, response_format=api.json_format(schema), temperature=0)
        assert server.engine.capabilities.drafts and server.engine.capabilities.reports_masks
    assert reply.content == '{"ticker": "NVDA", "shares": 20}'
    assert any("_exps." in line and "overridden" in line for line in caplog.messages)


async def test_a_split_model_loads_from_its_first_part(tiny, tmp_path):
    gguf.convert(tiny().folder, tmp_path / "split.gguf", "f32", "--split-max-tensors", "8")
    async with running(tmp_path / "split-00001-of-00003.gguf") as engine:
        assert await tokens_of(engine, SHARED) == tiny().greedy(SHARED, 12)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"gpus": 9}, "finds . of 9 GPUs: set spec.gpus to 0"),
        ({"expertsOnCpu": True}, "has no experts"),
        ({"maxBatchSize": 257}, "at most 256"),
        ({"options": {"n_gpu_layers": 3}}, "n_gpu_layers has no effect"),
        ({"options": {"moe_cache_size": 1}}, "moe_cache_size has an effect only"),
        ({"options": {"n_ctx": 256}}, "at least tuning.contextLength"),
        ({"options": {"type_v": "q8_0"}}, "cannot make a KV cache .* requires flash_attn"),
    ],
)
def test_a_setting_that_cannot_work_is_refused_by_name(tiny, settings, cause):
    with pytest.raises(EngineError, match=cause):
        LlamaCppEngine(config(tiny().file, **settings))


@pytest.mark.parametrize(
    ("tuning", "free", "sizes"),
    [
        ({}, [], (8192, 8192)),
        ({"contextLength": 20_000}, [], (20_000, 20_000)),
        ({"contextLength": 1000, "maxBatchSize": 2}, [], (1000, 2000)),
        ({"kvCache": {"memoryPercent": 50}}, [5 * GIB], (16_384, 16_384)),
        ({"kvCache": {"memoryPercent": 50}}, [21 * GIB, 40 * GIB], (131_072, 163_840)),
    ],
)
def test_the_context_is_the_models_own_as_far_as_the_cache_holds_it(tuning, free, sizes):
    """A token of this model takes 128 KiB."""
    shape = {"block_count": 32, "embedding_length": 4096, "context_length": 131_072}
    shape |= {"attention.head_count": 32, "attention.head_count_kv": 8}
    header = Header({"general.architecture": "llama"} | {f"llama.{key}": value for key, value in shape.items()}, {})
    assert choose_sizes(Tuning.model_validate(tuning), Options(), header, free, is_recurrent=False)[:2] == sizes
