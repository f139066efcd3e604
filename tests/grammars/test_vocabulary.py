"""Each kind of tokenizer's tokens get the right bytes, and an answer may end on any end token but hold none."""

import numpy
import pytest
import tokenizers
import transformers
from transformers.models.gpt2.tokenization_gpt2 import bytes_to_unicode

from tests.constraints.enforcer import BACKENDS
from tests.grammars.support import compile_here
from truecast import Constraint
from truecast.grammars.backends import new_masks
from truecast.grammars.loading import LoadedGrammars
from truecast.grammars.tokenizer_reader import read_vocabulary
from truecast.grammars.vocabulary import Vocabulary

CONTROLS = ["<｜end▁of▁turn｜>", "<é>"]
TEXT = f"a b\né 日本 {CONTROLS[0]}{CONTROLS[1]}"


class OwnClass(transformers.PreTrainedTokenizer):
    """Like Kimi's, it is written in Python around tiktoken, and shows its bytes in GPT-2's alphabet."""

    vocab_files_names = {"vocab_file": "tiktoken.model"}  # noqa: RUF012
    vocab_size = 256

    def get_vocab(self):
        return {text: byte for byte, text in bytes_to_unicode().items()} | self.added_tokens_encoder

    def _tokenize(self, text):
        return [bytes_to_unicode()[byte] for byte in text.encode()]

    def _convert_token_to_id(self, token):
        return self.get_vocab()[token]


def sentencepiece():
    pieces = [*(f"<0x{byte:02X}>" for byte in range(256)), "▁", "a", "b", "é"]
    backend = tokenizers.Tokenizer(
        tokenizers.models.BPE({each: at for at, each in enumerate(pieces)}, [], byte_fallback=True)
    )
    backend.normalizer = tokenizers.normalizers.Replace(" ", "▁")
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend)


@pytest.fixture(params=[OwnClass, sentencepiece])
def tokenizer(request):
    made = request.param()
    made.add_special_tokens({"eos_token": "</s>", "additional_special_tokens": CONTROLS})
    return made


def test_the_tokens_of_a_text_spell_it(tokenizer):
    spellings = read_vocabulary(tokenizer).tokens
    assert b"".join(spellings[token] for token in tokenizer.encode(TEXT, add_special_tokens=False)).decode() == TEXT


@pytest.mark.parametrize("backend", BACKENDS)
def test_every_end_token_is_allowed_where_the_grammar_may_end_and_nowhere_else(tokenizer, backend):
    ends = tokenizer.convert_tokens_to_ids(["</s>", *CONTROLS])
    vocabulary = read_vocabulary(tokenizer, 288, ends[1:])
    grammar = compile_here(vocabulary, Constraint.from_regex("a.*b", backend=backend).grammar, backend)
    matcher, mask, allowed = LoadedGrammars(vocabulary).matcher(grammar), new_masks(vocabulary), []
    for token in tokenizer.encode("aab", add_special_tokens=False):
        assert matcher.accept([token]) and matcher.fill_mask(mask) is None
        allowed.append(numpy.unpackbits(mask.view(numpy.uint8), bitorder="little")[ends].sum())
    assert allowed == [0, 0, 3] and matcher.accept([ends[2]]) and matcher.is_terminated


def test_a_vocabulary_reaches_another_process_whole(tokenizer):
    vocabulary = read_vocabulary(tokenizer, 288)
    assert Vocabulary.deserialize(vocabulary.serialize()) == vocabulary and vocabulary.size == 288
