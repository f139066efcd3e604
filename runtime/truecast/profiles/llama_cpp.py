"""What the spec, `size` and the engine all need to know of llama.cpp."""

from typing import Literal

from pydantic import BaseModel, NonNegativeInt, PositiveInt

CPU_CACHE_BYTES = 1 << 30
"""The library fills all of its cache at the start, so a default for the longest contexts would exhaust a laptop."""

CacheType = Literal["f32", "f16", "bf16", "q8_0", "q4_0"]


class Options(BaseModel, extra="forbid", strict=True):
    """tuning.engineOptions, under the names of the C API."""

    n_ctx: PositiveInt | None = None
    n_gpu_layers: int = -1
    n_threads: PositiveInt | None = None
    n_ubatch: PositiveInt = 512
    flash_attn: bool | None = None
    type_k: CacheType = "f16"
    type_v: CacheType = "f16"
    moe_cache_size: NonNegativeInt = 0
