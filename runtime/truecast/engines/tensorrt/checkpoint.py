"""Reads from the model's files the facts that the LLM API does not expose."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from truecast.engines.interface import EngineConfig
from truecast.engines.pretrained import load_tokenizer
from truecast.grammars.tokenizer_reader import read_vocabulary
from truecast.grammars.vocabulary import Vocabulary

_ENGINES_DEFAULT_CONTEXT = 2048


def read_config(model: Path) -> dict[str, Any]:
    """Return the model's config.json. For a multimodal model, the language model's settings are merged into it."""
    config: dict[str, Any] = json.loads((model / "config.json").read_bytes())
    language = config.get("text_config") or config.get("llm_config") or {}
    return {**config, **language, "architectures": config.get("architectures") or []}


def context_length(config: Mapping[str, Any]) -> int:
    return int(config.get("max_position_embeddings") or _ENGINES_DEFAULT_CONTEXT)


def is_mamba_hybrid(config: Mapping[str, Any]) -> bool:
    """Whether some layers keep a recurrent state in place of attention keys and values."""
    return bool(config.get("hybrid_override_pattern")) or "Qwen3NextForCausalLM" in config["architectures"]


def likely_vocabulary(config: Mapping[str, Any], tokenizer: Any) -> Vocabulary:
    """Estimate the vocabulary, for use when no rank has reported its own.

    No rank will load grammars compiled for it, but compiling them still checks their cost.
    """
    return read_vocabulary(tokenizer, max(config.get("vocab_size", 0), len(tokenizer)))


def unpadded_vocabulary(config: EngineConfig) -> Vocabulary:
    """The vocabulary for the ranks. TensorRT-LLM's own has one end token, and misreads some kinds of tokenizer."""
    tokenizer = load_tokenizer(config.model, trust_remote_code=config.trust_remote_code)
    return read_vocabulary(tokenizer, end_tokens=config.end_tokens)
