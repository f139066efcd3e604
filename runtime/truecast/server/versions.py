"""Tells one version of a folder of weights from another, without reading all of it."""

import hashlib
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path

VERSION_LENGTH = 20
# Even a fine-tuning that changes a twentieth of the weights is found by one of this many samples.
SAMPLES = 512
SAMPLE_BYTES = 4096
GGUF_HEADER_BYTES = 32 << 20

# Only what decides an answer counts, because notes and results of an evaluation often lie beside the weights.
_SETTINGS = (
    *("config.json", "generation_config.json", "adapter_config.json", "*processor_config.json", "hf_quant_config.json"),
    *("tokenizer.json", "tokenizer.model", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    *(
        "vocab.json",
        "vocab.txt",
        "merges.txt",
        "tekken.json",
        "*.tiktoken",
        "chat_template.jinja",
        "chat_template.json",
    ),
    "*.safetensors.index.json",
)


def folder_version(folder: Path, *, with_code: bool) -> str:
    """It depends only on the content, so a copy of the folder has the same version. It blocks."""
    weights = _matching(folder, ("*.safetensors",)) or _matching(folder, ("pytorch_model*.bin",))
    return _version(weights, _matching(folder, (*_SETTINGS, "*.py") if with_code else _SETTINGS))


def gguf_version(files: Sequence[Path]) -> str:
    """The same for the parts of a GGUF model. The first starts with its settings, and all of those count."""
    return _version(files, files[:1], GGUF_HEADER_BYTES)


def _version(weights: Sequence[Path], settings: Sequence[Path], settings_bytes: int = -1) -> str:
    digest = hashlib.sha256()
    for file in weights:
        size, count = file.stat().st_size, max(SAMPLES // len(weights), 2)
        digest.update(f"{file.name} {size} ".encode())
        with file.open("rb", buffering=0) as opened:
            for number in range(count):
                opened.seek(max(size - SAMPLE_BYTES, 0) * number // (count - 1))
                digest.update(opened.read(SAMPLE_BYTES))
    for file in settings:
        with file.open("rb") as whole:
            digest.update(file.name.encode() + hashlib.sha256(whole.read(settings_bytes)).digest())
    return digest.hexdigest()[:VERSION_LENGTH]


def _matching(folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    return sorted(file for file in folder.iterdir() if file.is_file() and any(fnmatch(file.name, p) for p in patterns))
