"""Mistral's folders, which hold their tokenizer and often their weights in a format of their own."""

import json
from importlib.resources import files

import pytest
import torch
from safetensors.torch import save_file
from transformers import MistralConfig, MistralForCausalLM

from truecast.engines.interface import EngineConfig
from truecast.engines.pretrained import load_tokenizer
from truecast.engines.vllm.config import vllm_config_for
from truecast.grammars.tokenizer_reader import read_vocabulary
from truecast.spec.tuning import Tuning

SPECIAL, ORDINARY = 1000, 2000


@pytest.fixture
def folder(tmp_path):
    """A tiny model with the start of Mistral's real vocabulary."""
    tekken = json.loads(files("mistral_common").joinpath("data/tekken_240718.json").read_bytes())
    tekken["vocab"] = tekken["vocab"][:ORDINARY]
    tekken["config"] |= {"num_vocab_tokens": ORDINARY, "default_vocab_size": SPECIAL + ORDINARY}
    (tmp_path / "tekken.json").write_text(json.dumps(tekken))
    sizes = {"hidden_size": 128, "intermediate_size": 64, "num_attention_heads": 2, "num_key_value_heads": 2}
    config = MistralConfig(vocab_size=SPECIAL + ORDINARY, num_hidden_layers=1, sliding_window=None, **sizes)
    config.max_position_embeddings = 512
    MistralForCausalLM(config).save_pretrained(tmp_path, max_shard_size="2MB")
    return tmp_path


@pytest.mark.parametrize("has_both", [False, True], ids=["alone", "beside tokenizer.json"])
def test_a_tekken_file_gives_a_tokenizer_with_a_template_and_an_end_token(folder, has_both):
    if has_both:
        load_tokenizer(folder, trust_remote_code=False).save_pretrained(folder)
    tokenizer = load_tokenizer(folder, trust_remote_code=False)
    assert tokenizer.apply_chat_template([{"role": "user", "content": "Hi"}], tokenize=False) == "<s>[INST]Hi[/INST]"
    vocabulary = read_vocabulary(tokenizer)
    tokens = tokenizer.encode("Köln is", add_special_tokens=False)
    assert (b"".join(vocabulary.tokens[each] for each in tokens), vocabulary.end_tokens) == ("Köln is".encode(), (2,))


def test_the_copy_in_mistrals_own_format_is_left_alone(folder):
    (folder / "params.json").write_text("{}")
    save_file({"other": torch.zeros(1)}, folder / "consolidated.safetensors")
    config = vllm_config_for(EngineConfig(folder, 0, Tuning()))
    assert (config.model_config.hf_config.hidden_size, config.load_config.load_format) == (128, "hf")
