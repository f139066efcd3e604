"""Opens a model's tokenizer, so that the server and every engine read the same one."""

import importlib
from pathlib import Path
from typing import Any

from truecast.engines.interface import EngineError


def load_tokenizer(folder: Path, *, trust_remote_code: bool) -> Any:
    """Never Mistral's own class, which Transformers prefers beside a `tekken.json`. It renders no template."""
    from transformers import AutoTokenizer

    if (tekken := folder / "tekken.json").is_file() and not (folder / "tokenizer.json").is_file():
        return _converted(tekken)
    return AutoTokenizer.from_pretrained(folder, trust_remote_code=trust_remote_code, mistral_format=False)


def _converted(tekken: Path) -> Any:
    """AutoTokenizer would convert it too, but without its end token and its chat template."""
    try:
        convert = importlib.import_module("transformers.integrations.mistral.tokenizer").convert_tekken_tokenizer
    except (ImportError, AttributeError):
        raise EngineError(
            f"the model has only Mistral's {tekken.name}, which this release of Transformers cannot convert: "
            "set spec.engine to VLLM, or use a copy of the model that has a tokenizer.json"
        ) from None
    return convert(str(tekken))
