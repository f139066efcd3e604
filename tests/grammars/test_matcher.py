"""The guarded matcher that every engine uses, on both backends."""

import itertools
import random
from types import SimpleNamespace

import numpy
import pytest

from tests.grammars.support import BYTES, compile_here, vocabulary
from truecast import Constraint
from truecast.grammars import matcher as matcher_module
from truecast.grammars.backends import new_masks
from truecast.grammars.loading import LoadedGrammars
from truecast.grammars.matcher import MaskFault, Matcher
from truecast.grammars.vocabulary import Vocabulary

WORDS = [b'{"', b"name", b"na", b'":', b'",', b"true", "é".encode()]
END = len(BYTES) + len(WORDS)
VOCABULARY = vocabulary(BYTES + WORDS, END)


@pytest.fixture(params=["xgrammar", "llguidance"])
def matcher_for(request):
    def matcher_for(pattern, resume=()):
        text = Constraint.from_regex(pattern, backend=request.param).grammar
        return LoadedGrammars(VOCABULARY).matcher(compile_here(VOCABULARY, text, request.param), resume)

    return matcher_for


def allowed(matcher):
    masks = new_masks(VOCABULARY)
    assert matcher.fill_mask(masks) is None
    return numpy.flatnonzero(numpy.unpackbits(masks.view(numpy.uint8), bitorder="little")).tolist()


def forced(matcher):
    return [VOCABULARY.tokens[token] for token in VOCABULARY.spell(matcher.forced_bytes())]


def fixed_mask(*words):
    def fill_mask(masks, row):
        masks[row] = words

    return SimpleNamespace(fill_mask=fill_mask, has_exceeded_a_limit=lambda: False)


def test_it_accepts_up_to_the_first_token_that_is_not_allowed_and_can_go_back(matcher_for):
    matcher = matcher_for("xyz?")
    assert matcher.accept(b"xyy") == 2 and allowed(matcher) == [*b"z", END]
    assert matcher.accept([END, *b"z"]) == 1 and matcher.is_terminated
    matcher.rollback(2)
    assert not matcher.is_terminated and allowed(matcher) == [*b"y"]


def test_it_starts_after_the_resumed_tokens(matcher_for):
    assert allowed(matcher_for("xyz", resume=b"xy")) == [*b"z"]
    for resume in (b"xz", [*b"xyz", END]):
        matcher = matcher_for("xyz", resume)
        assert not matcher.is_terminated and matcher.fill_mask(new_masks(VOCABULARY)) is MaskFault.BAD_RESUME


def test_forced_tokens_spell_what_must_come_next_even_within_a_character(matcher_for):
    matcher = matcher_for('\\{"name":[0-9]",(é|è)')
    assert forced(matcher) == [b'{"', b"name", b'":']
    matcher.accept(b'{"n')
    assert forced(matcher) == [b"a", b"m", b"e", b'":']
    matcher.accept(b'ame":')
    assert forced(matcher) == []
    matcher.accept(b"7")
    assert forced(matcher) == [b'",', b"\xc3"]
    matcher.accept([*'",é'.encode(), END])
    assert matcher.is_terminated and forced(matcher) == []


@pytest.mark.parametrize("seed", range(8))
def test_asking_for_forced_tokens_and_trying_them_changes_no_mask(matcher_for, seed):
    choices = random.Random(seed)
    asked, plain = (matcher_for('(\\{"name":(true|na|né)",){1,3}éé') for _ in range(2))
    while not plain.is_terminated:
        tokens = list(VOCABULARY.spell(asked.forced_bytes()))[:3]
        if choices.random() < 0.5:
            assert asked.accept(tokens) == len(tokens)
            asked.rollback(len(tokens))
        assert allowed(asked) == allowed(plain)
        token = choices.choice(allowed(plain))
        assert asked.accept([token]) and plain.accept([token])


@pytest.mark.parametrize(
    ("size", "fault"), [(33, MaskFault.DEAD_END), (62, MaskFault.DEAD_END), (63, None), (64, None)]
)
def test_a_bit_beyond_the_vocabulary_is_no_token(size, fault):
    small = Vocabulary(tuple(BYTES[:size]), (0,))
    assert Matcher(fixed_mask(0, -1 << 30), small).fill_mask(new_masks(small)) is fault


def test_slow_masks_are_reported_once_and_can_still_be_sampled_from(monkeypatch):
    clock = itertools.count(step=0.12).__next__  # each mask takes 0.1 s too long
    monkeypatch.setattr(matcher_module, "time", SimpleNamespace(perf_counter=lambda: clock(), thread_time=clock))
    small, reported = Vocabulary(tuple(BYTES[:32]), (0,)), []
    matcher, masks = Matcher(fixed_mask(6), small, on_fault=reported.append), new_masks(small)
    assert [matcher.fill_mask(masks) for _ in range(5)] == [None] * 3 + [MaskFault.TOO_SLOW] * 2
    assert reported == [MaskFault.TOO_SLOW] and masks.tolist() == [[6]]
