"""A dry run of a rank's startup, for `truecast doctor`. It builds a matcher factory, with no model or GPU memory.

It writes the result to the file named by its argument, since TensorRT-LLM prints to both stdout and stderr.
"""

import dataclasses
import importlib
import json
import sys
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

from truecast.engines.tensorrt.names import MATCHER_MODULE


@dataclass(slots=True)
class DryRunResult:
    hook_started: bool = False
    release: str | None = None
    """TensorRT-LLM's version, or None if it cannot be imported."""

    error: str | None = None


def try_rank() -> DryRunResult:
    trial = DryRunResult(hook_started="truecast.engines.tensorrt.hook" in sys.modules)
    try:
        trial.release = importlib.import_module("tensorrt_llm").__version__
        config = SimpleNamespace(encoded_vocab=["a", "<end>"], tokenizer_str=None, stop_token_ids=[1])
        importlib.import_module(MATCHER_MODULE).XGrammarMatcherFactory(config, len(config.encoded_vocab))
    except Exception as error:
        trial.error = f"{type(error).__name__}: {error}"
    return trial


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(json.dumps(dataclasses.asdict(try_rank())))
