"""Loading a model: its files, its engine, its tokenizer and its chat template."""

import asyncio
import contextlib
import functools
import importlib
import logging
import pkgutil
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from truecast import tasks
from truecast.engines.interface import DraftsError, Engine, EngineConfig, EngineError, EngineRequest, Nodes, Sampling
from truecast.engines.pretrained import Pretrained
from truecast.generation.family.detection import read_family
from truecast.generation.family.probes import QUESTION, USER, Probe, Render
from truecast.generation.prompt.parts import with_content_parts
from truecast.generation.prompt.writer import PromptWriter
from truecast.generation.tokenizer import Tokenizer
from truecast.grammars.vocabulary import Vocabulary
from truecast.server.failures import Reason, StartError, report
from truecast.server.sampling import default_sampling
from truecast.server.weights import Weights
from truecast.spec.resource import ModelSpec
from truecast.spec.tuning import Speculation, SpeculationMethod

EngineFactory = Callable[[EngineConfig], Engine]
_Load = Callable[[EngineConfig], "LoadedModel"]
_OnVocabulary = Callable[[Vocabulary, PromptWriter | None], None]

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class LoadedModel:
    engine: Engine
    tokenizer: Tokenizer
    writer: PromptWriter | None
    sampling: Mapping[str, float] = field(default_factory=dict)
    """The settings of a request that gives none."""

    drafts_problem: str | None = None
    """Why it runs without drafts, although it should have them."""


@contextlib.asynccontextmanager
async def open_model(
    spec: ModelSpec,
    make_engine: EngineFactory | None = None,
    nodes: Nodes | None = None,
    weights: Weights | None = None,
    on_downloaded: Callable[[], Awaitable[None]] = lambda: asyncio.sleep(0),
    chat_template: str | None = None,
    on_vocabulary: _OnVocabulary = lambda *_: None,
) -> AsyncIterator[LoadedModel]:
    """Load the model and generate one token as a check. `make_engine` replaces the spec's engine. Raises StartError."""
    nodes, needs_engine = nodes or Nodes(), make_engine is None
    imports = asyncio.to_thread(_import_libraries, spec, nodes, needs_engine)
    importing = tasks.start("imports", imports, EngineError, StartError)
    config = await asyncio.to_thread(engine_config, spec, nodes, weights or Weights(), needs_engine=needs_engine)
    await on_downloaded()
    try:
        await importing
        load = functools.partial(_load_model, spec, chat_template, make_engine, on_vocabulary)
        model = await _start_or_do_without_drafts(spec, config, load)
    except EngineError as error:
        raise StartError(Reason.MODEL_LOAD_FAILED, str(error)) from None
    try:
        yield model
    finally:
        await model.engine.close()


async def _start_or_do_without_drafts(spec: ModelSpec, config: EngineConfig, load: _Load) -> LoadedModel:
    try:
        model = await _start(spec, config, load)
    except DraftsError as error:
        problem = str(error)
    else:
        is_asked_for = spec.tuning.speculation and spec.tuning.drafts_by_grammar
        if is_asked_for and not model.engine.capabilities.drafts:
            return replace(model, drafts_problem="this engine cannot use drafts with this model; its log says why")
        return model
    logger.warning("drafts failed their test, so the model is loaded again without them", extra={"cause": problem})
    tuning = config.tuning.model_copy(update={"speculation": Speculation(method=SpeculationMethod.DISABLED)})
    return replace(await _start(spec, replace(config, tuning=tuning), load), drafts_problem=problem)


async def _start(spec: ModelSpec, config: EngineConfig, load: _Load) -> LoadedModel:
    model = await asyncio.to_thread(load, config)
    try:
        sampling = default_sampling(model.sampling, spec.serving.sampling, model.engine.capabilities.ignored_sampling)
        logger.info("the default sampling is chosen", extra=sampling)
        await model.engine.start()
        async for _ in model.engine.generate(EngineRequest([0], Sampling(max_tokens=1))):
            pass
    except BaseException:
        await model.engine.close()
        raise
    return replace(model, sampling=sampling)


def engine_config(spec: ModelSpec, nodes: Nodes, weights: Weights, *, needs_engine: bool = True) -> EngineConfig:
    """It blocks while it downloads the weights. Raises StartError."""
    profile = spec.profile
    if needs_engine and not profile.is_installed:  # checked before downloading gigabytes of weights
        raise StartError(Reason.MODEL_LOAD_FAILED, f"{profile.title} is not installed: {profile.how_to_install}")
    folder = weights.model(spec)
    return EngineConfig(
        model=folder,
        gpus=spec.gpu_count,
        tuning=spec.tuning,
        trust_remote_code=spec.trust_remote_code,
        draft_model=weights.draft_model(spec, folder),
        max_images=spec.serving.images.max_count,
        lora=spec.lora,
        nodes=nodes,
        on_crash=lambda cause: report(StartError(Reason.ENGINE_FAILED, cause)),
    )


@contextlib.contextmanager
def _named_errors(spec: ModelSpec) -> Iterator[None]:
    try:
        yield
    except (EngineError, StartError):
        raise
    except Exception as error:
        logger.exception("the model did not load")
        raise StartError(Reason.MODEL_LOAD_FAILED, f"{spec.model} did not load: {error!r}") from None


def _import_libraries(spec: ModelSpec, nodes: Nodes, needs_engine: bool) -> None:
    if needs_engine and spec.profile.is_installed:
        with _named_errors(spec):
            importlib.import_module("xgrammar")  # with torch and Transformers, which every engine needs
            pkgutil.resolve_name(spec.profile.engine_class).import_libraries(spec.gpu_count, spec.tuning, nodes)


def _load_model(
    spec: ModelSpec,
    chat_template: str | None,
    make_engine: EngineFactory | None,
    on_vocabulary: _OnVocabulary,
    config: EngineConfig,
) -> LoadedModel:
    with _named_errors(spec):
        read: Callable[[EngineConfig], Pretrained] = pkgutil.resolve_name(spec.profile.pretrained_function)
        pretrained, configured_ends, generation_config = read(config)
        if chat_template is not None:
            pretrained.chat_template = chat_template
        render = with_content_parts(functools.partial(pretrained.apply_chat_template, tokenize=False))
        if chat_template is not None:
            _check_chat_template(render)
        family, ends = read_family(pretrained, render, configured_ends, spec.serving.tool_syntax)
        controls = tuple(each for each in ends if each in pretrained.added_tokens_decoder)

        @functools.cache
        def for_text(vocabulary: Vocabulary) -> tuple[Tokenizer, PromptWriter | None]:
            tokenizer, mode = Tokenizer(pretrained, vocabulary, ends), spec.serving.reasoning.mode
            return tokenizer, PromptWriter(render, family, mode, tokenizer.escape_control_tokens) if family else None

        config = replace(
            config, end_tokens=controls, on_vocabulary=lambda known: on_vocabulary(known, for_text(known)[1])
        )
        engine = (make_engine or pkgutil.resolve_name(spec.profile.engine_class))(config)
        tokenizer, writer = for_text(engine.vocabulary)
    capabilities = {"tool_syntax": writer.family.name, "thinks": writer.thinks_by_default} if writer else {}
    logger.info("loaded the model", extra={"context_length": engine.capabilities.context_length, **capabilities})
    return LoadedModel(engine, tokenizer, writer, generation_config)


def _check_chat_template(render: Render) -> None:
    """A pod with a broken template would otherwise become ready, and fail every request."""
    try:
        if QUESTION in render([USER], tools=Probe(render).no_tools, add_generation_prompt=True):
            return
        cause = "it does not show the user's message"
    except Exception as error:  # a template is a program, and may fail in any way
        cause = f"line {error.lineno}: {error}" if hasattr(error, "lineno") else str(error)
    raise StartError(Reason.CONFIG_INVALID, f"the chat template of serving.chatTemplateRef does not work: {cause}")
