"""Tells one version of a folder of weights from another, without reading all of it."""

import hashlib
from fnmatch import fnmatch
from pathlib import Path

VERSION_LENGTH = 20
# Even a fine-tuning that changes a twentieth of the weights is found by one of this many samples.
SAMPLES = 512
SAMPLE_BYTES = 4096

_WEIGHTS = ("*.safetensors", "*.bin")
# Notes and results of an evaluation often lie beside the weights, and do not change an answer.
_SETTINGS = ("*config.json", "*token*", "chat_template*", "vocab*", "merges*", "*.py")


def folder_version(folder: Path) -> str:
    """It depends only on the content, so a copy of the folder has the same version. It blocks."""
    digest, weights = hashlib.sha256(), _matching(folder, _WEIGHTS)
    for file in weights:
        size, count = file.stat().st_size, max(SAMPLES // len(weights), 2)
        digest.update(f"{file.name} {size} ".encode())
        with file.open("rb", buffering=0) as opened:
            for number in range(count):
                opened.seek(max(size - SAMPLE_BYTES, 0) * number // (count - 1))
                digest.update(opened.read(SAMPLE_BYTES))
    for file in sorted(set(_matching(folder, _SETTINGS)) - set(weights)):
        digest.update(file.name.encode() + hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()[:VERSION_LENGTH]


def _matching(folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    return sorted(file for file in folder.iterdir() if file.is_file() and any(fnmatch(file.name, p) for p in patterns))
