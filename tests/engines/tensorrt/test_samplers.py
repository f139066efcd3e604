"""What the engine does with its Torch sampler, and with speculation."""

import math

import numpy
import pytest
import torch

from tests.engines.tensorrt.stand_in import END, running_engine
from tests.grammars.support import compile_here
from truecast.engines.interface import EngineConfig, EngineRequest, Finish, Sampling, UnusableGrammarError
from truecast.engines.tensorrt.checkpoint import unpadded_vocabulary
from truecast.engines.tensorrt.logprobs import UNLISTED
from truecast.engines.tensorrt.rank import DraftedMatcher
from truecast.grammars.loading import LoadedGrammars
from truecast.grammars.matcher import MaskFault
from truecast.spec.tuning import Tuning


async def steps_of(engine, text, **fields):
    request = EngineRequest([1], Sampling(99, temperature=0), compile_here(engine.vocabulary, text), **fields)
    return [step async for step in engine.generate(request)]


async def test_the_torch_sampler_gives_log_probabilities(tiny_model):
    async with running_engine(tiny_model, 1, tuning={"engineOptions": {"sampler_type": "TorchSampler"}}) as engine:
        steps = await steps_of(engine, "root ::= [ab] [a-z]{40}", logprobs=3)
    tokens = [token for step in steps for token in step.token_ids]
    first, *letters, last = (each for step in steps for each in step.logprobs)
    assert list(first.values()) == pytest.approx([math.log(1 / 2)] * 2) and last == {END: 0}
    assert {each[token] for token, each in zip(tokens[1:], letters, strict=True)} == {-math.log(26), UNLISTED}
    assert {len(each) for each in letters} <= {3, 4}


async def test_with_speculation_a_dead_end_that_is_reached_still_fails_its_request(tiny_model):
    async with running_engine(tiny_model, 1, tuning={"speculation": {"method": "NGram"}}) as engine:
        with pytest.raises(UnusableGrammarError, match="none of this model's tokens"):
            await steps_of(engine, r'root ::= [0-9]{40} "\0"')
        assert (await steps_of(engine, 'root ::= "a"'))[-1].finish is Finish.END
        assert not engine.capabilities.logprobs


def test_a_dead_end_behind_a_rejected_draft_fails_nothing(tiny_model):
    vocabulary, reports = unpadded_vocabulary(EngineConfig(tiny_model, 1, Tuning())), []
    grammar = compile_here(vocabulary, r'root ::= [0-9]{40} ("a" | "b" "\0")')
    digits = [vocabulary.tokens.index(b"7")] * 40
    matcher = DraftedMatcher(LoadedGrammars(vocabulary).matcher(grammar, digits), END, reports.append)
    masks = torch.zeros((1, math.ceil(vocabulary.size / 32)), dtype=torch.int32)
    assert matcher.accept_token(vocabulary.tokens.index(b"b"))
    matcher.fill_next_token_bitmask(masks, 0)
    assert numpy.unpackbits(masks.numpy().view("uint8"), bitorder="little").nonzero()[0].tolist() == [END]
    matcher.rollback(1)
    assert reports == [MaskFault.DEAD_END, None]
    assert matcher.accept_token(vocabulary.tokens.index(b"a"))
