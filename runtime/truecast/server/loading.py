"""Loading a model: its files, its engine, its tokenizer and its chat template. All of it blocks."""

import functools
import importlib.util
import logging
from collections.abc import Callable
from dataclasses import dataclass

from truecast.answers.lexicon import Lexicon
from truecast.answers.prompt.writer import PromptWriter
from truecast.engines.interface import USE_THE_IMAGE, Engine, EngineConfig, EngineError
from truecast.server.failures import Reason, StartError
from truecast.server.weights import model_folder
from truecast.spec.resource import EngineName, ModelSpec

EngineFactory = Callable[[EngineConfig], Engine]

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class LoadedModel:
    engine: Engine
    lexicon: Lexicon
    writer: PromptWriter | None


def load_model(spec: ModelSpec, make_engine: EngineFactory | None = None) -> LoadedModel:
    """Raises StartError. `make_engine` replaces the engine that the spec names."""
    if make_engine is None:
        _require_installed(spec.engine)
    folder = model_folder(spec)
    config = EngineConfig(folder, spec.gpu_count, spec.tuning, spec.trust_remote_code)
    try:
        from transformers import AutoTokenizer

        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=spec.trust_remote_code)
        engine = (make_engine or _engine_class(spec.engine))(config)
        lexicon = Lexicon(tokenizer, engine.vocabulary, folder)
        render = functools.partial(tokenizer.apply_chat_template, tokenize=False, add_generation_prompt=True)
        writer = PromptWriter(render, spec.serving, lexicon.as_text) if tokenizer.chat_template else None
    except EngineError as error:
        raise StartError(Reason.MODEL_LOAD_FAILED, str(error)) from None
    except Exception as error:
        logger.exception("the model did not load")
        raise StartError(Reason.MODEL_LOAD_FAILED, f"{spec.model} did not load: {error!r}") from None
    habits = {"tool_syntax": writer.syntax_name, "thinks": writer.thinks_by_default} if writer else {}
    logger.info("loaded the model", extra={"context_length": engine.context_length, **habits})
    return LoadedModel(engine, lexicon, writer)


def _require_installed(engine: EngineName) -> None:
    """Before a download of many gigabytes."""
    if engine is not EngineName.TRANSFORMERS and not importlib.util.find_spec("tensorrt_llm"):
        raise StartError(Reason.MODEL_LOAD_FAILED, f"TensorRT-LLM is not installed: {USE_THE_IMAGE}")


def _engine_class(name: EngineName) -> EngineFactory:
    if name is EngineName.TRANSFORMERS:
        from truecast.engines.cpu.engine import CpuEngine

        return CpuEngine
    from truecast.engines.tensorrt.engine import TensorRTEngine

    return TensorRTEngine
