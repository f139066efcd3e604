"""The CPU engine's throughput with 16 constrained requests, compared with unconstrained ones and with `generate`."""

import asyncio
import itertools
import time
from statistics import median

import torch
import xgrammar
import zstandard
from transformers import AutoModelForCausalLM, AutoTokenizer
from xgrammar.contrib.hf import LogitsProcessor

from benchmarks.stand_in import print_table
from tests.support.model import model_folder
from truecast import Constraint
from truecast.engines.interface import EngineConfig, EngineRequest, Sampling
from truecast.engines.transformers.engine import TransformersEngine
from truecast.grammars.backends import tokenizer_info
from truecast.grammars.compiled import CompiledGrammar
from truecast.spec.tuning import Tuning

REQUESTS = 16
TOKENS = 64
ROUNDS = 7
PERSON = {"properties": {"name": {"type": "string"}, "age": {"type": "integer"}}, "required": ["name", "age"]}
# Answers to this schema are too long to finish, so every request generates the same number of tokens.
PEOPLE = {"type": "array", "items": {"type": "object", **PERSON}, "minItems": 20}

_numbers = itertools.count(1000)


def new_prompt(tokenizer):
    """Return a prompt that starts with a unique number, so that the prefix cache saves almost nothing."""
    return tokenizer.encode(f"{next(_numbers)} people came. Here are all their names and ages, as JSON:\n")


async def engine_rate(engine, tokenizer, grammar):
    async def tokens():
        steps = engine.generate(EngineRequest(new_prompt(tokenizer), Sampling(TOKENS, temperature=0), grammar))
        return sum([len(step.token_ids) async for step in steps])

    start = time.perf_counter()
    counts = await asyncio.gather(*(tokens() for _ in range(REQUESTS)))
    assert counts == [TOKENS] * REQUESTS, counts
    return sum(counts) / (time.perf_counter() - start)


def generate_rate(model, tokenizer, compiled):
    prompt = torch.tensor([new_prompt(tokenizer)])
    options = {"max_new_tokens": TOKENS, "do_sample": False, "attention_mask": torch.ones_like(prompt)}
    start = time.perf_counter()
    output = model.generate(prompt, logits_processor=[LogitsProcessor(compiled)], **options)
    return (output.shape[1] - prompt.shape[1]) / (time.perf_counter() - start)


async def main():
    folder = model_folder()
    engine = TransformersEngine(EngineConfig(folder, 0, Tuning()))
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    ebnf = Constraint.from_json_schema(PEOPLE).ebnf
    info = tokenizer_info(engine.vocabulary)
    compiled = xgrammar.GrammarCompiler(info).compile_grammar(ebnf)
    grammar = CompiledGrammar("people", "xgrammar", ebnf, zstandard.compress(compiled.serialize_json().encode()))
    rounds = [
        (
            await engine_rate(engine, tokenizer, grammar),
            await engine_rate(engine, tokenizer, None),
            generate_rate(model, tokenizer, compiled),
        )
        for _ in range(1 + ROUNDS)
    ]
    await engine.close()
    ours, free, one_by_one = map(median, zip(*rounds[1:], strict=True))
    print_table(
        f"Tokens per second, median of {ROUNDS}",
        ["Run", "Rate", "Constrained engine, as a multiple", "Target"],
        [f"engine, {REQUESTS} constrained", f"{ours:.0f}", "", ""],
        [f"engine, {REQUESTS} unconstrained", f"{free:.0f}", f"{ours / free:.2f}", 0.95],
        ["`generate` with XGrammar's processor", f"{one_by_one:.1f}", f"{ours / one_by_one:.1f}", 4],
    )


if __name__ == "__main__":
    asyncio.run(main())
