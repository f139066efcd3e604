"""Keeping the declared schemas compiled, and up to date without a restart."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path

from pydantic import ValidationError

from truecast.api.state import ServedModels, declared_format, with_prompt
from truecast.generation.constraint.spec import OutputSpec
from truecast.generation.grammar_service import GrammarService
from truecast.generation.metrics import Metrics
from truecast.generation.planner import grammar_settings
from truecast.generation.prompt.writer import PromptSettings, PromptWriter
from truecast.generation.request import Message, OutputOptions
from truecast.generation.tokenizer import TooManyTokensError
from truecast.grammars.vocabulary import Vocabulary
from truecast.protocol.errors import OverloadedError
from truecast.server.loading import LoadedModel
from truecast.server.reloading import POLL_SECONDS, Reloader
from truecast.spec.declarations import Declaration
from truecast.spec.documents import DocumentError
from truecast.spec.manifest import declarations_in, format_validation_error, load_manifest
from truecast.spec.schemas import SchemaSet, parse_schema_set
from truecast.spec.serving import Serving

MAX_CONCURRENT_COMPILES = 4

logger = logging.getLogger(__name__)


class DeclaredSchemas(Reloader[Declaration]):
    def __init__(self, models: ServedModels, metrics: Metrics, model: LoadedModel, grammars: GrammarService) -> None:
        super().__init__("schema", MAX_CONCURRENT_COMPILES)
        self._models = models
        self._metrics = metrics
        self._model = model
        self._grammars = grammars

    async def declare(self, items: Mapping[str, Declaration]) -> None:
        await super().declare(items)
        self._grammars.keep_declared(each.source for each in self._models.schemas.values())

    def _parse(self, text: str) -> dict[str, Declaration]:
        try:
            return parse_schema_set(text)
        except ValidationError as error:
            raise DocumentError(format_validation_error(error, SchemaSet)) from None

    def _read_manifest(self, path: Path) -> dict[str, Declaration]:
        live: dict[str, bool | set[str]] = {"schemas": True, "serving": {"key_limits"}}
        if self._models.spec.lora:
            live["adapters"] = True
        specs = (self._models.spec, load_manifest(path).spec)
        running, wanted = (each.model_dump(by_alias=True, exclude=live) for each in specs)
        if fields := [f"spec.{name}" for name in wanted if wanted[name] != running[name]]:
            logger.warning("restart the server to apply these edits", extra={"fields": fields})
        return declarations_in(path)

    async def _load(self, name: str, item: Declaration) -> None:
        await _when_free(self._check_prompt, item)
        try:
            await _when_free(self._compile, item)
        except Exception:
            # Without a good version, requests get the compile error instead of a 404.
            self._serve(name, self._models.schemas.get(name, item))
            raise
        self._serve(name, item)

    def _remove(self, name: str) -> None:
        self._metrics.stop_counting(name)
        self._models.schemas = {each: item for each, item in self._models.schemas.items() if each != name}

    def _serve(self, name: str, item: Declaration) -> None:
        self._metrics.start_counting(name)
        served = self._models.schemas | {name: item}
        self._models.schemas = {each: served[each] for each in self._desired if each in served}

    async def _check_prompt(self, item: Declaration) -> None:
        if item.prompt:
            await self._grammars.check_examples(item)
            await asyncio.to_thread(self._check_room, item)

    def _check_room(self, item: Declaration) -> None:
        writer, context = self._model.writer, self._model.engine.capabilities.context_length
        if writer is None:
            raise DocumentError("instructions and examples need a chat template, and the model has none")
        settings = PromptSettings(shows_format=self._models.spec.serving.schema_in_prompt)
        messages = with_prompt((Message("user", "."),), item.prompt)
        text = writer.write(messages, OutputSpec(declared_format(item)), settings).text
        try:
            is_too_long = len(self._model.tokenizer.encode(text, limit=context)) >= context
        except TooManyTokensError:
            is_too_long = True
        if is_too_long:
            raise DocumentError(f"its instructions and examples fill the model's whole context of {context} tokens")

    async def _compile(self, item: Declaration) -> None:
        engine, serving = self._model.engine, self._models.spec.serving
        has_llguidance = "llguidance" in engine.capabilities.backends
        output = usual_output(item, serving, engine.vocabulary, self._model.writer, has_llguidance=has_llguidance)
        guide = await self._grammars.guide(output)
        if not guide.has_quotes:  # otherwise each request has a grammar of its own
            await engine.preload(await self._grammars.compile(guide))


def usual_output(
    item: Declaration, serving: Serving, vocabulary: Vocabulary, writer: PromptWriter | None, *, has_llguidance: bool
) -> OutputSpec:
    """What a request for this schema asks for if it sets nothing else."""
    settings = grammar_settings(serving, has_llguidance, OutputOptions(), vocabulary.add_prefix_space)
    output = OutputSpec(declared_format(item), settings=settings)
    return writer.usual_output(output) if writer else output


async def _when_free(work: Callable[[Declaration], Awaitable[None]], item: Declaration) -> None:
    while True:
        try:
            return await work(item)
        except OverloadedError:
            await asyncio.sleep(POLL_SECONDS)
