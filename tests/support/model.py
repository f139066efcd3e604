"""The real model that the tests run."""

import functools
import os
from pathlib import Path

from huggingface_hub import snapshot_download

MODEL_ID = "HuggingFaceTB/SmolLM2-135M-Instruct"


@functools.cache
def model_folder():
    """TRUECAST_TEST_MODEL names another folder, for a machine that cannot reach the hub.

    With TRUECAST_TEST_WEIGHTS=no, only the tokenizer and the configuration are downloaded.
    """
    if folder := os.environ.get("TRUECAST_TEST_MODEL"):
        return Path(folder)
    weights = [] if os.environ.get("TRUECAST_TEST_WEIGHTS") == "no" else ["*.safetensors"]
    return Path(snapshot_download(MODEL_ID, allow_patterns=["*.json", "*.txt", *weights]))
