"""Helpers that run the engine on the stand-in package, with a model folder that needs no download."""

import asyncio
import contextlib
import json
import sys
from pathlib import Path

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from truecast.engines.interface import EngineConfig
from truecast.engines.tensorrt.engine import TensorRTEngine
from truecast.spec.tuning import Tuning

STAND_INS = Path(__file__).parents[2] / "stand_ins"
END = 256
CONTEXT_LENGTH = 100_000


def write_model(folder):
    """Write a model with one token for each byte and an end token. The size is odd, so that two ranks pad it."""
    tokens = [*sorted(pre_tokenizers.ByteLevel.alphabet()), "<end>"]
    tokenizer = Tokenizer(models.BPE({token: index for index, token in enumerate(tokens)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.save(str(folder / "tokenizer.json"))
    files = {
        "config.json": {
            "model_type": "llama",
            "architectures": ["LlamaForCausalLM"],
            "vocab_size": len(tokens),
            "max_position_embeddings": CONTEXT_LENGTH,
        },
        "generation_config.json": {"eos_token_id": [END, tokens.index("!")]},
        "tokenizer_config.json": {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "eos_token": "<end>",
            "chat_template": "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}assistant: ",
        },
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return folder


def change_json(path, **members):
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | members))


@contextlib.contextmanager
def fresh_stand_in(**variables):
    """Put the stand-in package on the path, and unload it afterwards so that the next test imports it again."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(STAND_INS)
        for name, value in {"HF_HUB_OFFLINE": "1", **variables}.items():
            patch.setenv(name, value)
        try:
            yield
        finally:
            for name in [name for name in sys.modules if name.partition(".")[0] == "tensorrt_llm"]:
                del sys.modules[name]


@contextlib.asynccontextmanager
async def running_engine(model, gpus, *, tuning=None, trust_remote_code=False, draft_model=None, **variables):
    tuning = Tuning.model_validate({"maxBatchSize": 4, **(tuning or {})})
    config = EngineConfig(model, gpus, tuning, trust_remote_code, draft_model)
    with fresh_stand_in(**variables):
        engine = await asyncio.to_thread(TensorRTEngine, config)
        try:
            await engine.start()
            yield engine
        finally:
            await engine.close()
