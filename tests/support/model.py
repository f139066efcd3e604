"""The real model that the tests run."""

import functools
from pathlib import Path

from huggingface_hub import snapshot_download

MODEL_ID = "HuggingFaceTB/SmolLM2-135M-Instruct"


@functools.cache
def model_folder():
    return Path(snapshot_download(MODEL_ID, allow_patterns=["*.json", "*.safetensors", "*.txt"]))
