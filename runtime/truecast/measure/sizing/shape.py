"""Reading the dimensions that determine a model's memory use from its configuration."""

import re
from collections.abc import Sequence
from typing import Any

from pydantic import AliasChoices, BaseModel, Field, PositiveInt, ValidationError

from truecast.gguf.header import EXPERTS, Header
from truecast.measure.records import Record
from truecast.spec.documents import DocumentError
from truecast.spec.manifest import format_validation_error

_KINDS_WITH_A_CACHE = ("full_attention", "sliding_attention", "chunked_attention", "attention")


class ModelShape(Record):
    weight_bytes: int
    layers: int
    """The number of layers that have a KV cache."""

    heads: int
    kv_heads: int
    head_size: int
    latent_size: int | None
    """With latent attention, the number of values that a layer caches per token in place of keys and values."""

    cache_value_bytes: int
    context_length: int | None
    windowed: bool

    host_bytes: int = 0
    """Further weights, which stay in host memory."""


class _Config(BaseModel):
    num_hidden_layers: PositiveInt = Field(validation_alias=AliasChoices("num_hidden_layers", "n_layer"))
    num_attention_heads: PositiveInt = Field(validation_alias=AliasChoices("num_attention_heads", "n_head"))
    hidden_size: PositiveInt = Field(validation_alias=AliasChoices("hidden_size", "n_embd"))
    max_position_embeddings: PositiveInt | None = Field(
        default=None, validation_alias=AliasChoices("max_position_embeddings", "n_positions")
    )
    dtype: str | None = Field(default=None, validation_alias=AliasChoices("dtype", "torch_dtype"))
    num_key_value_heads: PositiveInt | None = None
    head_dim: PositiveInt | None = None
    kv_lora_rank: PositiveInt | None = None
    qk_rope_head_dim: int = 0
    layer_types: list[str] | None = None
    sliding_window: int | None = None
    use_sliding_window: bool = True


def shape_of(config: dict[str, Any], quantisation: dict[str, Any], weight_bytes: int) -> ModelShape:
    """Build the shape from the contents of config.json and hf_quant_config.json."""
    text = config.get("text_config")
    try:
        read = _Config.model_validate(config | text if isinstance(text, dict) else config)
    except ValidationError as error:
        raise DocumentError(f"config.json: {format_validation_error(error, _Config)}") from None
    cached = sum(kind in _KINDS_WITH_A_CACHE for kind in read.layer_types or ())
    return ModelShape(
        weight_bytes=weight_bytes,
        layers=cached or read.num_hidden_layers,
        heads=read.num_attention_heads,
        kv_heads=read.num_key_value_heads or read.num_attention_heads,
        head_size=read.head_dim or max(read.hidden_size // read.num_attention_heads, 1),
        latent_size=read.kv_lora_rank and read.kv_lora_rank + read.qk_rope_head_dim,
        cache_value_bytes=_cache_value_bytes(read.dtype, quantisation),
        context_length=read.max_position_embeddings,
        windowed=bool(read.sliding_window and read.use_sliding_window),
    )


def gguf_shape(parts: Sequence[Header], *, experts_on_cpu: bool) -> ModelShape:
    tensors = {name: size for part in parts for name, size in part.tensor_bytes.items()}
    experts = sum(size for name, size in tensors.items() if experts_on_cpu and re.search(EXPERTS, name))
    return ModelShape(
        weight_bytes=sum(tensors.values()) - experts,
        host_bytes=experts,
        **parts[0].attention._asdict(),
        cache_value_bytes=2,
        context_length=parts[0].of_model("context_length"),
        windowed=False,  # such layers get a cache of the full size
    )


def _cache_value_bytes(dtype: str | None, quantisation: dict[str, Any]) -> int:
    match quantisation:
        case {"quantization": {"kv_cache_quant_algo": "FP8" | "INT8"}}:
            return 1
    return 4 if dtype == "float32" else 2
