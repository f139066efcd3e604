"""The state that the routes share: model names, API keys and the scheduler. The server fills it in while loading."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from truecast.api.connection import Connection
from truecast.api.fields.common import RequestBody
from truecast.api.ignored import IgnoredFields
from truecast.api.streaming import StreamWriter
from truecast.engines.interface import LoraAdapter
from truecast.generation.constraint.spec import Format
from truecast.generation.grammar_service import GrammarService
from truecast.generation.metrics import Metrics
from truecast.generation.planner import Planner
from truecast.generation.request import Conversation, Message, Request
from truecast.generation.responder import Responder
from truecast.generation.scheduler.scheduler import Scheduler
from truecast.protocol.api_keys import ApiKey, ApiKeys, Credentials
from truecast.protocol.errors import NotReadyError, PolicyError, RequestError
from truecast.protocol.http import model_names, schema_named_in, unknown_model
from truecast.spec.declarations import Declaration, SchemaPrompt
from truecast.spec.resource import ModelSpec


@lru_cache(maxsize=256)
def declared_format(declaration: Declaration) -> Format:
    return Format(declaration.source, "model", declared=True, digest=declaration.digest)


def with_prompt(messages: Conversation, prompt: SchemaPrompt) -> Conversation:
    system = [each.content for each in takewhile(lambda each: each.role == "system", messages)]
    return (*(Message(*turn) for turn in prompt.opening(*system)), *messages[len(system) :])


@dataclass
class ServedModels:
    name: str
    spec: ModelSpec
    schemas: dict[str, Declaration] = field(default_factory=dict)
    adapters: dict[str, LoraAdapter] = field(default_factory=dict)
    sampling: Mapping[str, float] = field(default_factory=dict)
    """The settings of a request that gives none."""

    @property
    def names(self) -> list[str]:
        names, only_declared = [self.name, *self.spec.served_names], self.spec.serving.declared_schemas_only
        return model_names(names, self.schemas, self.adapters, declared_schemas_only=only_declared)

    def schema_named_in(self, model: str) -> str | None:
        names = (self.name, self.spec.model, *self.spec.served_names, *self.adapters)
        try:
            return schema_named_in(model, names, self.schemas)
        except LookupError:
            raise unknown_model(model, self.names) from None

    def request(self, body: RequestBody, api_key: ApiKey | None) -> Request:
        """The request that a body makes of the model, the schema and the adapter that it names."""
        schema = self.schema_named_in(body.model)
        if self.spec.serving.declared_schemas_only and (not schema or body.tool_settings().tools):
            names = ", ".join(self.names) or "none is declared"
            raise PolicyError(f"this model allows only its declared schemas, and no tools: {names}", "model")
        declaration = self.schemas[schema] if schema else None
        adapter = self.adapters.get(body.model.removesuffix(f"/{schema}") if schema else body.model)
        declared = declared_format(declaration) if declaration else None
        request = body.request(schema, declared, adapter, api_key.secret if api_key else None)
        if not (declaration and declaration.prompt):
            return request
        if body.operation != "chat":
            raise RequestError(
                f"model: {schema} has instructions or examples, so it needs a chat, not a prompt", "model"
            )
        # The request has listed what may be quoted by now, so that is only the client's text, at the client's indexes.
        prompts = (
            with_prompt(each, declaration.prompt) if isinstance(each, tuple) else each for each in request.prompts
        )
        return request._replace(prompts=tuple(prompts))


class Pipeline(NamedTuple):
    planner: Planner
    responder: Responder
    grammars: GrammarService


@dataclass
class ServerState:
    models: ServedModels
    metrics: Metrics
    scheduler: Scheduler
    ignored_fields: IgnoredFields
    timeout_seconds: float
    revision: str
    keys: ApiKeys | None = None
    pipeline: Pipeline | None = None
    connections: set[Connection] = field(default_factory=set)
    stream_writer: StreamWriter = field(default_factory=StreamWriter)
    stopping: bool = False

    def authorize(self, credentials: Credentials) -> ApiKey | None:
        """The client's API key, or None if the server needs none. Raises UnauthorizedError."""
        return None if self.keys is None else self.keys.authorize(credentials)

    @property
    def context_length(self) -> int | None:
        return self.pipeline.planner.context_length if self.pipeline else None

    def loaded(self) -> Pipeline:
        if self.pipeline is None:
            raise NotReadyError("the model is still loading")
        return self.pipeline
