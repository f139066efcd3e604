"""Llama 3's vocabulary of 128,256 tokens, which every grammar is timed with. It comes from the llama-models package."""

import base64
import functools
import importlib.util
import json
import shutil
from pathlib import Path

import xgrammar

from truecast.grammars.vocabulary import Vocabulary

SIZE = 128_256
END = 128_000
"""The first of the special tokens, which follow the ordinary ones."""

SHAPES = {
    "1b": {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16, "tie_word_embeddings": True},
    "8b": {"hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32},
}

_CHAT_TEMPLATE = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}assistant: "


@functools.cache
def tokens() -> list[bytes]:
    """The ordinary tokens, by id."""
    return [base64.b64decode(line.split()[0]) for line in _ranks_file().read_bytes().splitlines()]


@functools.cache
def tokenizer_info() -> xgrammar.TokenizerInfo:
    return xgrammar.TokenizerInfo([*tokens(), b""], vocab_size=SIZE, stop_token_ids=[END])


def vocabulary() -> Vocabulary:
    return Vocabulary(tuple(tokens()), (END,)).resized(SIZE)


def write_model(folder: Path) -> Path:
    """Write a model with this tokenizer and no weights, which is all that the stand-in for TensorRT-LLM needs."""
    from transformers.convert_slow_tokenizer import TikTokenConverter

    special = ["<|end|>", *(f"<|reserved_{number}|>" for number in range(END + 1, SIZE))]
    tokenizer = TikTokenConverter(str(_ranks_file()), additional_special_tokens=special).converted()
    tokenizer.save(str(folder / "tokenizer.json"))
    files = {
        "config.json": {
            "model_type": "llama",
            "vocab_size": SIZE,
            "max_position_embeddings": 131_072,
            "transformers_version": "4.43.0",  # without it, Transformers warns of a flaw in Mistral's tokenizers
        },
        "tokenizer_config.json": {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "eos_token": special[0],
            "chat_template": _CHAT_TEMPLATE,
        },
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return folder


def write_llama(folder: Path, shape: str = "1b", tokenizer: Path | None = None) -> str:
    """Write the same with the dimensions of a Llama 3 model, which vLLM needs. `tokenizer` is a folder to copy."""
    if tokenizer:
        shutil.copytree(tokenizer, folder, dirs_exist_ok=True)
    else:
        write_model(folder)
    config = json.loads((folder / "config.json").read_text()) | SHAPES[shape]
    config |= {"architectures": ["LlamaForCausalLM"], "num_attention_heads": 32, "num_key_value_heads": 8}
    (folder / "config.json").write_text(json.dumps(config | {"dtype": "bfloat16", "eos_token_id": END}))
    return str(folder)


def _ranks_file() -> Path:
    package = importlib.util.find_spec("llama_models")  # not imported, since only this file of it is needed
    if package is None or not package.submodule_search_locations:
        raise SystemExit("The benchmarks need Llama 3's vocabulary: pip install --no-deps llama-models")
    return Path(package.submodule_search_locations[0], "llama3", "tokenizer.model")
