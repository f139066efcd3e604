"""Whether the weights and the KV cache fit in a GPU."""

import math
import re
from collections.abc import Iterator

from truecast.measure.load.result import BenchResult
from truecast.measure.report.parts import figure
from truecast.measure.sizing.result import Memory, Step
from truecast.measure.sizing.shape import ModelShape
from truecast.profiles.llama_cpp import CPU_CACHE_BYTES
from truecast.spec.pod import GPU_PART, MIG_SLICE
from truecast.spec.resource import ModelSpec
from truecast.spec.tuning import KvCacheType

GIB = 1 << 30

# Each GPU's memory as nvidia-smi reports it, which is often less than the advertised size.
_MIB = {
    "A10G": 23028,
    "L4": 23034,
    "L40S": 46068,
    "A100-40GB": 40960,
    "A100-80GB": 81920,
    "H100": 81559,
    "H200": 143771,
}
_UNITS = {"MIB": 1 << 20, "GIB": GIB, "MI": 1 << 20, "GI": GIB, "MB": 10**6, "GB": 10**9}
_SIZE = re.compile(rf"([0-9]{{1,9}}(?:\.[0-9]+)?) ?({'|'.join(_UNITS)})")
# A slice has a little less than its name says: one of 5gb has 4864 MiB.
_MIB_PER_SLICE_GB = 972

NAMES = tuple(_MIB)


def memory_bytes(gpu: str) -> int:
    """The memory of a GPU, given its name or a size such as 48GiB. Raises ValueError for anything else."""
    text = gpu.strip().upper()
    if text in _MIB:
        return _MIB[text] << 20
    if (size := _SIZE.fullmatch(text)) and float(size[1]) > 0:
        return int(float(size[1]) * _UNITS[size[2]])
    if "MIG" in text:
        raise ValueError(
            "name a slice in the manifest, as in `gpuResource: nvidia.com/mig-3g.40gb`, and leave --gpu out"
        )
    raise ValueError(f"give the memory that nvidia-smi shows, such as 46068MiB or 48GiB, or one of {', '.join(NAMES)}")


def slice_size(spec: ModelSpec) -> str | None:
    """The memory of the MIG slice that the spec asks for, if it asks for one, in the form that memory_bytes takes."""
    found = re.fullmatch(MIG_SLICE, spec.gpu_resource_name)
    return f"{int(found[2]) * _MIB_PER_SLICE_GB}MiB" if found else None


def gibibytes(size: float) -> str:
    return f"{figure(size / GIB)} GiB"


def fit(spec: ModelSpec, shape: ModelShape, gpu: str, overhead_gib: float, bench: BenchResult | None) -> Memory:
    gpus, gpu_bytes = max(spec.gpu_count, 1), memory_bytes(gpu)
    weight_bytes = math.ceil(shape.weight_bytes / gpus / spec.nodes)
    cache_bytes, cache_step = _cache_bytes(spec, gpu_bytes, weight_bytes, overhead_gib)
    stages, ranks = _parallelism(spec)
    token_bytes, token_step = _token_bytes(spec, _in_one_stage(shape, stages), ranks)
    cache_tokens = cache_bytes // max(token_bytes, 1)  # a recurrent model has none
    context_tokens = spec.tuning.context_length or shape.context_length
    if spec.profile.reads_gguf and context_tokens and not spec.tuning.context_length:
        default_tokens = cache_tokens if spec.gpu_count else CPU_CACHE_BYTES // max(token_bytes, 1)
        context_tokens = min(context_tokens, cache_tokens, default_tokens)
    load_tokens, load_steps = _load_tokens(bench)
    problems = tuple(_problems(spec, shape, cache_tokens, context_tokens, load_tokens))
    steps = (
        Step.of(
            "weights on a GPU",
            "checkpoint / gpus" + (" / nodes" if spec.nodes > 1 else ""),
            f"{gibibytes(shape.weight_bytes)} / {gpus}" + (f" / {spec.nodes}" if spec.nodes > 1 else ""),
            gibibytes(weight_bytes),
        ),
        cache_step,
        token_step,
        Step.of(
            "tokens in the cache",
            "cache / bytes per token",
            f"{gibibytes(cache_bytes)} / {token_bytes:,} B",
            f"{cache_tokens:,}",
        ),
        *load_steps,
    )
    return Memory(
        gpu=gpu,
        gpu_bytes=gpu_bytes,
        weight_bytes=weight_bytes,
        cache_bytes=cache_bytes,
        token_bytes=token_bytes,
        cache_tokens=cache_tokens,
        context_tokens=context_tokens,
        load_tokens=load_tokens,
        problems=problems,
        fits=not problems,
        steps=steps,
    )


def _parallelism(spec: ModelSpec) -> tuple[int, int]:
    """Into how many stages the layers are split, and over how many GPUs each layer is."""
    gpus = max(spec.gpu_count, 1)
    return (gpus, 1) if spec.profile.reads_gguf else (spec.nodes, gpus)


def _in_one_stage(shape: ModelShape, stages: int) -> ModelShape:
    return shape.model_copy(update={"layers": math.ceil(shape.layers / stages)})


def _cache_bytes(spec: ModelSpec, gpu_bytes: int, weight_bytes: int, overhead_gib: float) -> tuple[int, Step]:
    share = spec.tuning.kv_cache.memory_percent or spec.profile.usual_memory_percent
    taken = weight_bytes + overhead_gib * GIB
    memory, others = figure(gpu_bytes / GIB), f"{figure(weight_bytes / GIB)} - {overhead_gib:g}"
    if spec.profile.kv_percent_is_of_whole_gpu:
        size = gpu_bytes * share / 100 - taken
        formula, numbers = "memory * memoryPercent - weights - overhead", f"{memory} * {share}% - {others}"
    else:
        size = (gpu_bytes - taken) * share / 100
        formula, numbers = "(memory - weights - overhead) * memoryPercent", f"({memory} - {others}) * {share}%"
    size = max(int(size), 0)
    return size, Step.of("KV cache on a GPU", formula, numbers, gibibytes(size))


def _token_bytes(spec: ModelSpec, shape: ModelShape, gpus: int) -> tuple[int, Step]:
    value_bytes = 1 if spec.tuning.kv_cache.data_type is KvCacheType.FP8 else shape.cache_value_bytes
    if shape.latent_size:  # every GPU keeps the whole latent
        formula, factors = "layers * latent size * bytes", [shape.layers, shape.latent_size, value_bytes]
    else:  # with more GPUs than heads, a head is copied
        formula = "2 * layers * KV heads on a GPU * head size * bytes"
        factors = [2, shape.layers, math.ceil(shape.kv_heads / gpus), shape.head_size, value_bytes]
    size = math.prod(factors)
    return size, Step.of("bytes per token", formula, " * ".join(map(str, factors)), f"{size:,} B")


def _load_tokens(bench: BenchResult | None) -> tuple[int | None, list[Step]]:
    """The KV cache tokens that the benchmark's highest load needs.

    Each request is counted with its full token limit. With a smaller cache, some requests would wait or be preempted.
    """
    if bench is None or bench.best is None or not bench.best.answered:
        return None, []
    in_flight = math.ceil(bench.best.in_flight / bench.settings.replicas)
    prompt, limit = math.ceil(bench.best.prompt_tokens / bench.best.answered), bench.settings.max_tokens
    tokens, numbers = in_flight * (prompt + limit), f"{in_flight} * ({prompt} + {limit})"
    return tokens, [Step.of("tokens for the load", "in flight * (prompt + max tokens)", numbers, f"{tokens:,}")]


def _problems(spec: ModelSpec, shape: ModelShape, cached: int, context: int | None, load: int | None) -> Iterator[str]:
    _, gpus = _parallelism(spec)
    if shape.heads % gpus:
        yield f"{shape.heads} attention heads cannot be split evenly over {gpus} GPUs."
    if spec.nodes > max(shape.layers, 1):
        yield f"{shape.layers} layers cannot be split over {spec.nodes} nodes. Lower spec.nodes."
    if not cached:
        is_part = re.fullmatch(GPU_PART, spec.gpu_resource_name)
        remedy = "Ask for a larger part or a whole GPU" if is_part else "Raise spec.gpus"
        yield f"The weights leave no room for a KV cache. {remedy}, or use a quantised checkpoint."
        return
    if context and context > cached:
        yield f"One full context needs {context:,} tokens, and the cache holds {cached:,}. Lower tuning.contextLength."
    if load and load > cached:
        yield f"The measured load needs {load:,} tokens, and the cache holds {cached:,}, so requests would queue."
