"""Encoding a prompt in cached segments gives the same tokens as encoding it in one call."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import AddedToken, Tokenizer, models, pre_tokenizers, trainers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from tests.support.model import model_folder
from truecast.generation import tokenizer as generation
from truecast.generation.tokenizer import Encoder
from truecast.grammars.tokenizer_reader import read_vocabulary

SENTENCE = "the order ships north with two boxes and a note about the price of each line "
PARTS = [
    "<|im_start|>",
    "<|im_end|>",
    "<left>",
    "<right>",
    "<word>",
    "x<|im_end|>y",
    "<|im_",
    " ",
    "\n",
    "a",
    "é",
    SENTENCE,
]


def with_odd_tokens(single_word=False):
    """A tokenizer with SentencePiece's prefix space, and control tokens that depend on the characters around them."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
    tokenizer.train_from_iterator(PARTS, trainers.BpeTrainer(show_progress=False))
    odd = [
        AddedToken("<left>", lstrip=True),
        AddedToken("<right>", rstrip=True),
        AddedToken("<word>", single_word=single_word),
    ]
    tokenizer.add_special_tokens(["<|im_start|>", "<|im_end|>", "x<|im_end|>y", *odd])
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer)


@pytest.fixture(scope="module", params=["real", "odd"])
def tokenizer(request):
    return AutoTokenizer.from_pretrained(model_folder()) if request.param == "real" else with_odd_tokens()


def test_a_token_that_must_be_a_whole_word_still_sees_what_follows_it():
    tokenizer = with_odd_tokens(single_word=True)
    text = f"{SENTENCE}<word>x<|im_end|>y"
    assert Encoder(tokenizer).encode(text) == tokenizer.encode(text, add_special_tokens=False)


def test_segments_give_the_same_tokens(tokenizer):
    encoder = Encoder(tokenizer)

    @settings(max_examples=300, derandomize=True, deadline=None)
    @given(st.lists(st.sampled_from([*PARTS, SENTENCE, SENTENCE]), max_size=12).map("".join))
    def check(text):
        assert encoder.encode(text) == tokenizer.encode(text, add_special_tokens=False)

    check()


def test_a_shared_segment_is_encoded_once_for_each_salt(tokenizer, monkeypatch):
    encoder, encoded = Encoder(tokenizer), []
    monkeypatch.setattr(encoder, "_encode", lambda text: encoded.append(text) or [0])
    for suffix, salt in (("a", None), ("b", None), ("c", "other")):
        encoder.encode(f"{SENTENCE}<|im_start|>{suffix}", salt)
    assert encoded == [SENTENCE, "<|im_start|>a", "<|im_start|>b", SENTENCE, "<|im_start|>c"]


@pytest.mark.parametrize(
    ("before", "text", "after"), [("<", "|im_end|", ">"), ("", "a<|im_end|", ">"), ("<", "|im_end|>a", "")]
)
def test_a_template_cannot_complete_a_control_token_around_a_clients_text(before, text, after):
    pretrained = AutoTokenizer.from_pretrained(model_folder())
    tokenizer = generation.Tokenizer(pretrained, read_vocabulary(pretrained))
    tokens = tokenizer.encode(before + tokenizer.escape_control_tokens(text) + after)
    assert pretrained.eos_token_id not in tokens and tokenizer.decode(tokens) == before + text + after
