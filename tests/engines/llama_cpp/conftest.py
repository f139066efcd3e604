"""Tiny random models with the test model's tokenizer, as Transformers runs them and as GGUF files."""

import functools
from typing import NamedTuple

import pytest
import torch
import transformers

from tests.support import gguf
from tests.support.model import model_folder

SIZES = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2, "initializer_range": 0.3}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 4096, "eos_token_id": 2}
FAMILIES = {
    "llama": {},
    "granitemoe": {"num_local_experts": 4, "num_experts_per_tok": 2},
    "olmo3": {"sliding_window": 32, "num_hidden_layers": 4},
    "lfm2": {"layer_types": ["conv", "full_attention"], "block_auto_adjust_ff_dim": False, "block_ff_dim": 64},
}


class Tiny(NamedTuple):
    reference: object
    folder: object
    file: object

    def greedy(self, prompt, count):
        tokens = list(prompt)
        with torch.inference_mode():
            for _ in range(count):
                logits = self.reference(torch.tensor([tokens]), use_cache=False, logits_to_keep=1).logits
                tokens.append(int(logits[0, -1].argmax()))
        return tokens[len(prompt) :]


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    @functools.cache
    def make(family="llama"):
        folder = tmp_path_factory.mktemp(family)
        tokenizer = transformers.AutoTokenizer.from_pretrained(model_folder())
        tokenizer.save_pretrained(folder)
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(family, vocab_size=len(tokenizer), **SIZES | FAMILIES[family])
        model = transformers.AutoModelForCausalLM.from_config(config).eval()
        model.save_pretrained(folder)
        return Tiny(model, folder, gguf.convert(folder, folder / "tiny.gguf"))

    return make
