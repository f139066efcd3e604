"""How spec.tuning maps onto llama.cpp."""

from typing import NamedTuple

from truecast.engines.batching.prefix_cache import KEPT_CACHES
from truecast.engines.interface import EngineError
from truecast.gguf.header import Header
from truecast.profiles.llama_cpp import CPU_CACHE_BYTES, CacheType, Options
from truecast.spec.tuning import CPU_BATCH_SIZE, USUAL_MEMORY_PERCENT, Tuning

MAX_SEQUENCES = 256
"""The library's own limit."""

COMPUTE_BYTES = 1 << 30
"""What is left free on each GPU for a forward pass."""

LEAST_CONTEXT_LENGTH = 2048
RECURRENT_BATCH_SIZE = 8
"""Each sequence of a recurrent model has a state of many megabytes, whether it is in use or not."""


class _GgmlType(NamedTuple):
    number: int
    value_bytes: float


CACHE_TYPES: dict[CacheType, _GgmlType] = {
    "f32": _GgmlType(0, 4),
    "f16": _GgmlType(1, 2),
    "bf16": _GgmlType(30, 2),
    "q8_0": _GgmlType(8, 34 / 32),
    "q4_0": _GgmlType(2, 18 / 32),
}


def read_options(tuning: Tuning, gpus: int) -> Options:
    """Raises EngineError."""
    options = Options.model_validate(tuning.engine_options)
    if "n_gpu_layers" in tuning.engine_options and not gpus:
        raise EngineError("engineOptions.n_gpu_layers has no effect without a GPU")
    if options.moe_cache_size and not (gpus and tuning.experts_on_cpu):
        raise EngineError("engineOptions.moe_cache_size has an effect only with a GPU and tuning.expertsOnCpu")
    if options.n_ctx and options.n_ctx < (tuning.context_length or 0):
        raise EngineError("engineOptions.n_ctx is the size of the KV cache, and must be at least tuning.contextLength")
    return options


class Sizes(NamedTuple):
    context_length: int
    cache_tokens: int
    batch_size: int

    least_cache_tokens: int
    """What the spec asks for."""

    def reduced(self) -> "Sizes | None":
        tokens = max(self.cache_tokens * 3 // 4, self.least_cache_tokens)
        smaller = self._replace(cache_tokens=tokens, context_length=min(self.context_length, tokens))
        return smaller if tokens < self.cache_tokens else None

    @property
    def sequences(self) -> int:
        return min(self.batch_size + KEPT_CACHES, MAX_SEQUENCES)


def choose_sizes(tuning: Tuning, options: Options, header: Header, free: list[int], *, is_recurrent: bool) -> Sizes:
    """`free` has each GPU's free bytes beside the weights. Without a contextLength, the context is what fits."""
    batch_size = tuning.max_batch_size or (RECURRENT_BATCH_SIZE if is_recurrent else CPU_BATCH_SIZE)
    if batch_size > MAX_SEQUENCES:
        raise EngineError(f"tuning.maxBatchSize can be at most {MAX_SEQUENCES} on llama.cpp")
    share = (tuning.kv_cache.memory_percent or USUAL_MEMORY_PERCENT) / 100
    budget = len(free) * (min(free) - COMPUTE_BYTES - options.moe_cache_size) * share if free else CPU_CACHE_BYTES
    value_bytes = (CACHE_TYPES[options.type_k].value_bytes + CACHE_TYPES[options.type_v].value_bytes) / 2
    fitting = int(budget / max(header.attention.values_per_token * value_bytes, 1))
    context_length = tuning.context_length or header.of_model("context_length")
    cache_tokens = options.n_ctx or max(min(fitting, batch_size * context_length), tuning.context_length or 0)
    if cache_tokens < 1:
        raise EngineError(
            "the weights leave no room for a KV cache: raise spec.gpus, set tuning.expertsOnCpu, "
            "lower engineOptions.n_gpu_layers, or choose a smaller file"
        )
    least = options.n_ctx or tuning.context_length or LEAST_CONTEXT_LENGTH
    return Sizes(min(context_length, cache_tokens), cache_tokens, batch_size, least)
