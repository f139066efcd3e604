"""A GGUF file's tokenizer, against Transformers' and on the vocabularies that llama.cpp's makers test with."""

import pytest
from transformers import AutoTokenizer

from tests.support import gguf
from tests.support.model import model_folder
from truecast.engines.interface import EngineConfig
from truecast.engines.llama_cpp.tokenizer import MAX_WORD_CHARACTERS, read_pretrained, read_vocabulary
from truecast.generation.tokenizer import Tokenizer
from truecast.grammars import tokenizer_reader
from truecast.spec.tuning import Tuning

TEXT = 'Zoë paid "€1.200,50"\tfor C:\\tmp\n\n  東京の請求書 🙂'


def opened(file):
    pretrained = read_pretrained(EngineConfig(file, 0, Tuning()))
    vocabulary = read_vocabulary(pretrained.tokenizer._vocab, ())
    return pretrained, vocabulary, Tokenizer(pretrained.tokenizer, vocabulary)


def of_family(name):
    return opened(gguf.SOURCE / f"models/ggml-vocab-{name}.gguf")


def test_the_test_model_has_the_tokens_the_template_and_the_end_that_it_was_converted_from():
    (ours, ends, _), vocabulary, tokenizer = opened(gguf.TEST_MODEL)
    theirs = AutoTokenizer.from_pretrained(model_folder())
    spellings = tokenizer_reader.read_vocabulary(theirs).tokens  # XGrammar reads the token for NUL as an empty one
    assert vocabulary.tokens == tuple(each or b"\0" for each in spellings)
    assert ends == [*vocabulary.end_tokens] == [theirs.eos_token_id]
    chat = {"conversation": [{"role": "user", "content": TEXT}], "tokenize": False, "add_generation_prompt": True}
    prompt = ours.apply_chat_template(**chat)
    assert prompt == theirs.apply_chat_template(**chat) and tokenizer.encode(prompt) == theirs.encode(prompt)


@pytest.mark.parametrize(
    ("family", "control", "starts"),
    [
        ("llama-spm", "</s>", [1]),
        ("llama-bpe", "<|eot_id|>", [128000]),
        ("qwen2", "<|im_end|>", []),
        ("gemma-4", '<|"|>', [2]),
    ],
)
def test_text_is_spelled_back_and_a_client_cannot_write_a_control_token(family, control, starts):
    _, vocabulary, tokenizer = of_family(family)
    assert vocabulary.add_prefix_space == (family == "llama-spm")
    assert tokenizer.decode(tokenizer.encode(TEXT)) == " " * vocabulary.add_prefix_space + TEXT
    assert tokenizer.encode(TEXT, with_start_token=True) == starts + tokenizer.encode(TEXT)
    (token,) = tokenizer.encode(control)
    escaped = tokenizer.encode(tokenizer.escape_control_tokens(f"a{control}b"))
    assert token not in escaped and tokenizer.decode(escaped).strip() == f"a{control}b"


@pytest.mark.parametrize("family", ["deepseek-llm", "falcon"])
def test_a_word_that_would_overflow_the_librarys_stack_is_encoded(family):
    _, vocabulary, tokenizer = of_family(family)
    for unit in ("a", "!", " ", "\n", "1", "日", "!\n"):
        assert tokenizer.decode(tokenizer.encode(unit * 60_000)) == unit * 60_000
    (end,) = vocabulary.end_tokens
    for before in range(-12, 2):
        text = "a" * (MAX_WORD_CHARACTERS + before) + vocabulary.tokens[end].decode() + "b" * 99
        assert tokenizer.encode(text).count(end) == 1


def test_further_end_tokens_templates_and_sampling_come_from_the_file(tiny, tmp_path):
    added = {"tokenizer.ggml.eot_token_id": 0, "general.sampling.temp": 0.6, "general.sampling.top_k": 20}
    added["tokenizer.chat_template.tool_use"] = "tools"
    (tokenizer, ends, sampling), *_ = opened(gguf.with_metadata(tiny().file, tmp_path / "a.gguf", added))
    assert (ends, sampling) == ([2, 0], {"temperature": 0.6, "top_k": 20})
    messages = [{"role": "user", "content": "Hi"}]
    assert tokenizer.apply_chat_template(messages, tools=[{}], tokenize=False) == "tools"
    assert "Hi" in tokenizer.apply_chat_template(messages, tokenize=False)
