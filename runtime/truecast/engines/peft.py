"""Finds the variants of LoRA that have the tensors of a plain adapter, and another meaning.

An engine that does not know one applies it wrongly, and the answer looks fine.
"""

import json
from pathlib import Path

from truecast.spec.adapters import ADAPTER_CONFIG

_VARIANTS = ("alpha_pattern", "alora_invocation_tokens", "layer_replication", "use_bdlora", "use_qalora")
_CHANGE_THE_BASE_MODEL = ("pissa", "olora", "corda", "loftq")


def ignored_setting(folder: Path, *further: str) -> str | None:
    """The adapter's setting that makes it such a variant. `further` names those that only some engines know."""
    settings = json.loads((folder / ADAPTER_CONFIG).read_bytes())
    if str(settings.get("init_lora_weights")).lower().startswith(_CHANGE_THE_BASE_MODEL):
        return "init_lora_weights"
    return next((name for name in (*_VARIANTS, *further) if settings.get(name)), None)
