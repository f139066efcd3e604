"""Encoding a prompt in cached segments gives the same tokens as encoding it in one call."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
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


@pytest.fixture(params=["first", "always", "legacy"])
def sentencepiece(request):
    """Each way in which Transformers converts a SentencePiece model, such as Llama 2's or Mistral's."""
    pieces = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *"▁<>/abs", "▁a", "▁s"]
    vocabulary = {piece: token for token, piece in enumerate(pieces)}
    backend = Tokenizer(models.BPE(vocabulary, [("▁", "a"), ("▁", "s")], unk_token="<unk>", byte_fallback=True))
    if request.param == "legacy":
        backend.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    else:
        backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=request.param, split=False)
    backend.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()])
    backend.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    pretrained = PreTrainedTokenizerFast(tokenizer_object=backend, bos_token="<s>", eos_token="</s>")
    return generation.Tokenizer(pretrained, read_vocabulary(pretrained))


@pytest.mark.parametrize("text", ["a <s>b</s> a", "<s><s>", "a </s", "é<s>\ue000 <s> a"])
def test_sentencepiece_puts_no_space_into_a_clients_control_token(sentencepiece, text):
    tokens = sentencepiece.encode(f"a{sentencepiece.escape_control_tokens(text)} b</s>")
    assert sentencepiece.decode(tokens) == f" a{text} b</s>" and (tokens.count(1), tokens.count(2)) == (0, 1)


@pytest.mark.parametrize(("text", "count"), [("a", 1), ("<s>a", 1), ("<s>", 1), ("a<s>", 2), ("<s><s>a", 2)])
def test_a_start_token_is_added_only_to_a_text_that_has_none(sentencepiece, text, count):
    tokens = sentencepiece.encode(text, with_start_token=True)
    assert (tokens[0], tokens.count(1)) == (1, count)
