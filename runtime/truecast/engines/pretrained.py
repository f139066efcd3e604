"""Opens what a model brings besides its weights, so that the server and every engine read the same tokenizer."""

import importlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from truecast.engines.interface import EngineConfig, EngineError


class Pretrained(NamedTuple):
    tokenizer: Any
    """A Transformers tokenizer, with its chat template if there is one."""

    end_tokens: list[int]
    """Those that the model's configuration names."""

    generation_config: Mapping[str, Any]
    """The model's own sampling settings, by the names that Transformers gives them."""


def read_pretrained(config: EngineConfig) -> Pretrained:
    """For a folder in the layout of Transformers. A model that reads images has more under `text_config`."""
    tokenizer = load_tokenizer(config.model, trust_remote_code=config.trust_remote_code)
    names = ("config.json", "generation_config.json", "chat_template.json")
    model, generation, processor = (_settings(config.model / name) for name in names)
    tokenizer.chat_template = tokenizer.chat_template or processor.get("chat_template")
    ends: list[int] = []
    for settings in (model, model.get("text_config") or {}, generation):
        named = settings.get("eos_token_id")
        ends += [named] if isinstance(named, int) else named or ()
    return Pretrained(tokenizer, list(dict.fromkeys(ends)), generation)


def _settings(file: Path) -> dict[str, Any]:
    return dict(json.loads(file.read_bytes())) if file.exists() else {}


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
