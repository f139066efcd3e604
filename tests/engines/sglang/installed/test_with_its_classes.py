"""Our parts against SGLang's own classes, with no model. Importing SGLang changes a process, so these come last."""

import fnmatch
import os
import pkgutil
from unittest import mock

import numpy as np
import pytest
import torch

from tests.grammars.support import compile_here
from tests.support.model import model_folder
from truecast.engines.interface import EngineConfig
from truecast.engines.pretrained import load_tokenizer
from truecast.engines.sglang import options
from truecast.engines.sglang.messages import request_name
from truecast.grammars.loading import LoadedGrammars
from truecast.grammars.tokenizer_reader import read_vocabulary
from truecast.profiles.table import PROFILES, EngineName
from truecast.spec.tuning import Lora, Tuning


@pytest.fixture(scope="module")
def find():
    with mock.patch.dict(os.environ, options.variables(0, os.environ)):
        yield pkgutil.resolve_name


def test_an_abort_matches_only_its_own_request(find):
    names = [request_name(number) for number in range(200)]
    abort = find("sglang.srt.managers.io_struct:AbortReq")(rid=names[1])
    assert [*filter(abort.matches, names)] == [names[1]]


def test_it_knows_every_argument_that_we_pass_and_every_one_that_we_reserve(find):
    known = find("sglang.srt.server_args:ServerArgs").__struct_fields__
    tuning = Tuning.model_validate({"speculation": {"method": "MTP"}, "kvCache": {"memoryPercent": 50}})
    assert options.server_arguments(EngineConfig(model_folder(), 0, tuning, lora=Lora())).keys() <= set(known)
    reserved = " ".join(PROFILES[EngineName.SGLANG].options.reserved.values()).split()
    assert [name for name in reserved if not fnmatch.filter(known, name)] == []


def test_drafts_get_their_masks_and_a_dead_end_after_one_breaks_nothing(find):
    """SGLang's own speculation walks the grammar like this. It cannot run on a CPU without its kernels."""
    vocabulary = read_vocabulary(load_tokenizer(model_folder(), trust_remote_code=False))
    one, two, three = (next(vocabulary.spell(digit)) for digit in (b"1", b"2", b"3"))
    end = vocabulary.end_tokens[0]
    matcher = LoadedGrammars(vocabulary).matcher(compile_here(vocabulary, 'root ::= "13" | "12" x\nx ::= x'))
    grammar = find("truecast.engines.sglang.plugin.backend:Grammar")(None, matcher, end)
    masks = grammar.allocate_vocab_mask(vocabulary.size, 4, "cpu")
    children, siblings, drafts = torch.tensor([[1, 2, 3, -1], [-1] * 4, [0, one, two, end]])
    find("sglang.srt.sampling.grammar_mask:traverse_tree")(children, siblings, drafts, grammar, masks)
    bits = np.unpackbits(masks.numpy().view("uint8"), axis=1, bitorder="little")
    assert [set(row.nonzero()[0]) for row in bits[:3]] == [{one}, {two, three}, {end}]
    for token in (one, three, end):
        assert not grammar.is_broken and not grammar.is_terminated()
        grammar.accept_token(token)
    assert grammar.is_terminated() and not grammar.is_broken
    grammar.rollback(2)
    grammar.accept_token(end)  # as when another GPU's scheduler has given the answer up
    assert grammar.is_broken
