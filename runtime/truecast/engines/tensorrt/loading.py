"""Creates TensorRT-LLM's LLM object, and explains the failure if the model does not load."""

import contextlib
import dataclasses
import logging
import os
from pathlib import Path
from typing import Any

from truecast.engines.interface import EngineConfig, EngineError
from truecast.engines.tensorrt import checkpoint, options
from truecast.engines.tensorrt.without_code import code_refused, link_data
from truecast.profiles.table import PROFILES, EngineName

_CODE_LEFT_OUT = "The checkpoint has code of its own, which is not run unless you set spec.trustRemoteCode"

logger = logging.getLogger(__name__)


def load(config: EngineConfig, scratch: Path) -> tuple[Any, Any]:
    """Return the module tensorrt_llm.llmapi and an LLM. Raises EngineError.

    `scratch` is an empty folder that must exist for as long as the LLM does.
    """
    trusted = config.trust_remote_code
    # The import is inside this block because ranks get the environment as of that import.
    with contextlib.nullcontext() if trusted else code_refused():
        api = _import_api()
        given, named_code = (config, False) if trusted else _without_code(config, scratch)
        try:
            return api, api.LLM(**options.llm_options(given, checkpoint.read_config(config.model), api))
        except Exception as error:
            logger.exception("the model did not load")
            advice = f"{_CODE_LEFT_OUT}. " if named_code else ""
            causes = _causes(error).replace(str(given.model), str(config.model))
            raise EngineError(f"{advice}TensorRT-LLM did not load the model: {causes}") from error


def _without_code(config: EngineConfig, scratch: Path) -> tuple[EngineConfig, bool]:
    model, draft = scratch / "model", scratch / "draft"
    named_code = link_data(config.model, model)
    if config.draft_model:
        named_code |= link_data(config.draft_model, draft)
    return dataclasses.replace(config, model=model, draft_model=config.draft_model and draft), named_code


def _causes(error: BaseException) -> str:
    """Describe the chain of exceptions, root cause first. The engine's own message says only that a worker failed."""
    described = f"{type(error).__name__}: {error}"
    return f"{_causes(error.__cause__)}; then {described}" if error.__cause__ else described


def _import_api() -> Any:
    os.environ.setdefault("TRTLLM_NO_USAGE_STATS", "1")  # releases after 1.2.1 report to NVIDIA
    try:
        from tensorrt_llm import llmapi
    except ImportError as error:
        remedy = PROFILES[EngineName.TENSORRT_LLM].how_to_install
        raise EngineError(f"TensorRT-LLM cannot be imported ({error}): {remedy}") from error
    return llmapi
