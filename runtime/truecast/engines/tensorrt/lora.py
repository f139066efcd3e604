"""Which LoRA adapters TensorRT-LLM applies in full. It leaves out what it cannot apply, and the answer looks fine."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import safe_open

from truecast.engines import peft
from truecast.engines.interface import EngineConfig, EngineError
from truecast.spec.adapters import ADAPTER_CONFIG, ADAPTER_WEIGHTS

# PEFT's name of each projection, and the engine's.
_ATTENTION = {"q_proj": "attn_q", "k_proj": "attn_k", "v_proj": "attn_v", "o_proj": "attn_dense"}
_MLP = {"gate_proj": "mlp_h_to_4h", "up_proj": "mlp_gate", "down_proj": "mlp_4h_to_h"}
# In 1.2.1, Mistral's layers skip the adapter in their MLP, and those of Qwen2 and Qwen3 fail the whole batch.
_ADAPTED = {"LlamaForCausalLM": _ATTENTION | _MLP, "MistralForCausalLM": _ATTENTION}
_TENSOR = re.compile(r".*\.layers\.\d+\.(?:self_attn|mlp)\.(\w+)\.lora_[AB]\.weight")
# The engine sets this much aside at its start, and reads any further adapter from its folder again.
_ADAPTERS_IN_MEMORY = 8
_ADVICE = "set spec.engine to VLLM, or merge the adapter into the model"


def llm_options(config: EngineConfig, model_config: Mapping[str, Any]) -> dict[str, Any]:
    """LLM's arguments for adapters. There are none if every adapter would be refused."""
    if not config.lora or _obstacle(config, model_config):
        return {}
    return {
        "cuda_graph_config": None,  # a graph is recorded without adapters, and replays every step without them
        "lora_config": {
            "lora_target_modules": list(_projections(model_config).values()),
            "max_lora_rank": config.lora.max_rank,
            "max_loras": config.lora.max_per_batch,
            "max_cpu_loras": max(config.lora.max_per_batch, _ADAPTERS_IN_MEMORY),
        },
    }


def require_support(folder: Path, config: EngineConfig, model_config: Mapping[str, Any]) -> None:
    """Raise EngineError unless the engine would apply all of this adapter. It blocks."""
    if obstacle := _obstacle(config, model_config) or _left_out(folder, _projections(model_config)):
        raise EngineError(f"TensorRT-LLM {obstacle}: {_ADVICE}")


def _projections(model_config: Mapping[str, Any]) -> Mapping[str, str]:
    return next((_ADAPTED[name] for name in model_config["architectures"] if name in _ADAPTED), {})


def _obstacle(config: EngineConfig, model_config: Mapping[str, Any]) -> str | None:
    if not _projections(model_config):
        own = ", ".join(model_config["architectures"]) or "another architecture"
        return f"applies adapters rightly only to {' and '.join(_ADAPTED)}, and this model has {own}"
    if config.tuning.engine_speculation:
        return "cannot apply adapters with tuning.speculation"
    if config.tuning.engine_options.get("cuda_graph_config") is not None:
        return "would leave the adapter out of the CUDA graphs that tuning.engineOptions asks for"
    return None


def _left_out(folder: Path, projections: Mapping[str, str]) -> str | None:
    if setting := peft.ignored_setting(folder):
        return f"would ignore the {setting} of its {ADAPTER_CONFIG}"
    with safe_open(folder / ADAPTER_WEIGHTS, "pt") as weights:
        names = weights.keys()
    for name in names:
        if not (match := _TENSOR.fullmatch(name)) or match[1] not in projections:
            return f"would leave out its tensor {name}, since for this model it adapts only {', '.join(projections)}"
    return None
