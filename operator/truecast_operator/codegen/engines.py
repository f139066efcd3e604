"""Generates the table in docs/engines.md that compares the engines."""

import re
from collections.abc import Callable

from truecast.profiles.profile import EngineProfile
from truecast.profiles.table import PROFILES

_TABLE = re.compile(r"(<!-- `make generate` writes this table .* -->\n)(\|.*\n)+")


def _cpu_image(profile: EngineProfile) -> bool | str:
    if profile.on_cpu and profile.on_gpus and profile.on_cpu.image == profile.on_gpus.image:
        return False  # it runs on a CPU only outside a cluster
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
    "[LoRA adapters](weights.md#lora-adapters)": lambda each: each.has_lora,
    "[Images in requests](api.md#images)": lambda each: "serving.images" not in each.ignored_fields,
    "[A replica on several nodes](platforms.md#several-nodes)": lambda each: each.worker_function is not None,
}


def with_engines_table(page: str) -> str:
    rows = [["`spec.engine`", *(f"`{name}`" for name in PROFILES)], ["---"] * (1 + len(PROFILES))]
    rows += [[title, *(_cell(read(each)) for each in PROFILES.values())] for title, read in _ROWS.items()]
    return _TABLE.sub(lambda found: found[1] + "".join(f"| {' | '.join(row)} |\n" for row in rows), page)


def _cell(value: bool | str) -> str:
    return value if isinstance(value, str) else "Yes" if value else "No"
