"""Generates docs/engines.md, which compares the engines."""

from collections.abc import Callable

from truecast.profiles.profile import EngineProfile
from truecast.profiles.table import PROFILES

_INTRODUCTION = """\
<!-- Generated from runtime/truecast/profiles by `make generate`. -->
# Engines

An engine runs the model, and `spec.engine` chooses it. The API, the schemas, the metrics and the alerts are the same on
all of them. The default is [TensorRT-LLM](tensorrt-llm.md). [vLLM](vllm.md) can do the most,
[llama.cpp](llama-cpp.md) is for CPUs and small GPUs, and [SGLang](sglang.md) is for those who use it already.
Transformers needs only `pip install '.[cpu]'`.

> **No engine has run on a GPU yet.** Run [`truecast doctor`](doctor.md) on your first one.
"""
_ENDING = "A field or a request that asks for what its engine cannot do is refused, with a message that names it.\n"


def _cpu_image(profile: EngineProfile) -> bool | str:
    if profile.on_cpu and profile.on_gpus and profile.on_cpu.image == profile.on_gpus.image:
        return "No. It runs on a CPU only outside a cluster"
    return f"`{profile.on_cpu.image}`" if profile.on_cpu else False


_ROWS: dict[str, Callable[[EngineProfile], bool | str]] = {
    "Weights": lambda each: "GGUF" if each.reads_gguf else "safetensors",
    "Image for GPUs, under `runtime.images`": lambda each: f"`{each.on_gpus.image}`" if each.on_gpus else False,
    "Image for `gpus: 0`": _cpu_image,
    "[Drafts by the grammar](drafts.md)": lambda each: each.drafts_by_grammar,
    "Its own speculation": lambda each: "tuning.speculation with NGram, MTP or Eagle3" not in each.ignored_fields,
    "[Repair](overrides.md)": lambda each: each.reports_masks,
    "Log probabilities and confidence, by default": lambda each: each.has_logprobs,
    "Cached prefixes in host memory": lambda each: {"tuning.kvCache", "tuning.kvCache.offloadSize"}.isdisjoint(
        each.ignored_fields
    ),
    "[LoRA adapters](adapters.md)": lambda each: each.has_lora,
    "[Images in requests](api.md#images)": lambda each: "serving.images" not in each.ignored_fields,
    "[A replica on several nodes](gpus.md#several-nodes)": lambda each: each.worker_function is not None,
    "What has really run": lambda each: each.has_run,
}


def engines_text() -> str:
    rows = [["`spec.engine`", *(f"`{name}`" for name in PROFILES)], ["---"] * (1 + len(PROFILES))]
    rows += [[title, *(_cell(read(each)) for each in PROFILES.values())] for title, read in _ROWS.items()]
    return "\n".join([_INTRODUCTION, *(f"| {' | '.join(row)} |" for row in rows), "", _ENDING])


def _cell(value: bool | str) -> str:
    return value if isinstance(value, str) else "Yes" if value else "No"
