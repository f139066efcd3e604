"""The CPU engine on small random models, against Transformers' own `generate`."""

import asyncio
import contextlib
import json

import pytest
import torch
import transformers
import xgrammar
import zstandard

from tests.engines.tensorrt.stand_in import END, write_model
from tests.support.waiting import eventually
from truecast.engines.batching.sampler import Sampler
from truecast.engines.interface import EngineConfig, EngineError, EngineRequest, Finish, Sampling, UnusableGrammarError
from truecast.engines.transformers.engine import TransformersEngine
from truecast.grammars import matcher
from truecast.grammars.backends import tokenizer_info
from truecast.grammars.compiled import CompiledGrammar
from truecast.spec.tuning import Tuning

pytestmark = pytest.mark.slow

SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "head_dim": 8, "initializer_range": 0.5}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "eos_token_id": END, "bos_token_id": None}


def random_model(folder, family="llama", vocab_size=END + 1, **settings):
    write_model(folder)
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, vocab_size=vocab_size, **SIZES, **settings)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    model.save_pretrained(folder)
    return model


@contextlib.asynccontextmanager
async def running(folder):
    engine = TransformersEngine(EngineConfig(folder, 0, Tuning()))
    try:
        yield engine
    finally:
        await engine.close()


@pytest.fixture
async def engine(tmp_path):
    random_model(tmp_path)
    async with running(tmp_path) as engine:
        yield engine


def compiled(engine, ebnf):
    info = tokenizer_info(engine.vocabulary)
    serialized = xgrammar.GrammarCompiler(info).compile_grammar(ebnf).serialize_json()
    return CompiledGrammar(ebnf, "xgrammar", ebnf, zstandard.compress(serialized.encode()))


async def tokens(engine, prompt=(1, 2), grammar=None, **sampling):
    request = EngineRequest(prompt, Sampling(**{"max_tokens": 12, **sampling}), grammar)
    steps = [step async for step in engine.generate(request)]
    return [token for step in steps for token in step.token_ids], steps[-1].finish


def decode(engine, token_ids):
    return b"".join(engine.vocabulary.tokens[token] for token in token_ids).decode()


@pytest.mark.parametrize(
    ("family", "settings"), [("llama", {}), ("qwen3", {}), ("mistral", {"sliding_window": 16})], ids=str
)
async def test_sequences_that_join_a_running_batch_get_the_same_tokens_as_when_alone(tmp_path, family, settings):
    model = random_model(tmp_path, family, **settings)
    shared = list(range(40))
    prompts = [[5], shared, [*shared, 7, 7], [n % 250 for n in range(700)], shared, [*shared[:20], 9]]

    async def joining_late(engine, position):
        await asyncio.sleep(0.003 * position)
        return (await tokens(engine, prompts[position], temperature=0, max_tokens=20 - position))[0]

    async with running(tmp_path) as engine:
        together = await asyncio.gather(*(joining_late(engine, position) for position in range(len(prompts))))
    for position, prompt in enumerate(prompts):
        alone = model.generate(torch.tensor([prompt]), do_sample=False, max_new_tokens=20 - position, pad_token_id=END)
        assert together[position] == [token for token in alone[0, len(prompt) :].tolist() if token != END]


@pytest.mark.parametrize(
    "sampling",
    [
        {"temperature": 2},
        {"temperature": 0},
        {"top_k": 1},
        {"top_p": 1e-6},
        {"min_p": 1},
        {"temperature": 1e-5},
        {"repetition_penalty": 10, "presence_penalty": 2, "frequency_penalty": 2},
    ],
    ids=json.dumps,
)
async def test_no_sampling_setting_bypasses_the_mask(engine, sampling):
    written, finish = await tokens(engine, grammar=compiled(engine, 'root ::= "aaa" [0-9] "é"'), **sampling)
    text = decode(engine, written)
    assert (text[:3], text[3].isdigit(), text[4:], finish) == ("aaa", True, "é", Finish.END)


@pytest.mark.parametrize("width", [END + 1, 320])
async def test_logits_as_wide_as_the_tokenizer_or_wider_are_masked(tmp_path, width):
    random_model(tmp_path, vocab_size=width)
    async with running(tmp_path) as engine:
        written, _ = await tokens(
            engine, grammar=compiled(engine, "root ::= [ -~]{200}"), max_tokens=201, temperature=2
        )
        assert len(decode(engine, written)) == 200


async def test_logits_narrower_than_the_tokenizer_are_masked(tmp_path):
    random_model(tmp_path)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    tokenizer.add_tokens([f"extra{n}" for n in range(70)])
    tokenizer.save_pretrained(tmp_path)
    async with running(tmp_path) as engine:
        written, finish = await tokens(engine, grammar=compiled(engine, 'root ::= "extra1"'))
        assert (decode(engine, written), finish) == ("extra1", Finish.END)


async def test_a_seed_repeats_an_answer_whatever_else_runs(engine):
    alone = await tokens(engine, seed=1)
    again, other = await asyncio.gather(tokens(engine, seed=1), tokens(engine, seed=2))
    assert alone == again != other


async def test_a_penalty_keeps_tokens_from_repeating(engine):
    grammar = compiled(engine, "root ::= [a-z]{12}")
    free, penalized = [await tokens(engine, grammar=grammar, temperature=0, presence_penalty=p) for p in (0, 1000)]
    assert len(set(free[0])) < len(set(penalized[0])) == 12


async def test_a_dead_end_fails_only_its_own_request(engine):
    with pytest.raises(UnusableGrammarError, match="none of this model's tokens"):
        await tokens(engine, grammar=compiled(engine, r'root ::= "a\0"'))
    assert engine.stats().fault is None


async def test_masks_that_grow_slow_end_their_request(engine, monkeypatch):
    monkeypatch.setattr(matcher, "MAX_MASK_SECONDS", 0.001)
    with pytest.raises(UnusableGrammarError, match="for each token"):
        await tokens(engine, grammar=compiled(engine, 'root ::= e "!"{999}\ne ::= e e | [ -~]'), max_tokens=999)


async def test_a_closed_stream_leaves_the_batch(engine):
    stream = engine.generate(EngineRequest([1], Sampling(10**6), compiled(engine, 'root ::= "a"{99999}')))
    await anext(stream)
    await stream.aclose()
    await eventually(lambda: not engine._batch, seconds=10)


async def test_a_crash_fails_the_requests_and_is_reported(engine):
    with pytest.raises(EngineError, match="died"):
        await tokens(engine, prompt=[10**6])
    assert "IndexError" in engine.stats().fault


def _taken_after_the_mask(report):
    return report._replace(log_kept=0, logprob=report.logprob - report.log_kept, favourites=report.allowed)


@pytest.mark.parametrize(
    ("spoil", "problem"),
    [
        (lambda reports: reports, None),
        (lambda reports: [], "no report"),
        (lambda reports: [*map(_taken_after_the_mask, reports)], "without a mask"),
        (lambda reports: [each._replace(logprob=each.logprob - 1) for each in reports], "contradicts"),
    ],
)
async def test_an_engine_whose_reports_are_wrong_serves_without_them(engine, monkeypatch, spoil, problem):
    take = Sampler.take_reports
    monkeypatch.setattr(Sampler, "take_reports", lambda sampler: spoil(take(sampler)))
    await engine.start()
    assert engine.capabilities.reports_masks == (problem is None)
    assert problem in engine.masks_problem if problem else engine.masks_problem is None
