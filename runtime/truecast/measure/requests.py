"""Building the requests of a measurement, so that they differ only in what is being compared."""

from dataclasses import dataclass, field, replace

from truecast.client.chat import ChatClient
from truecast.client.errors import ClientError
from truecast.client.replies import Completion
from truecast.client.requests import Json, declared_model, merged, messages, only_model, with_declaration, with_prompt
from truecast.generation.constraint.spec import Format
from truecast.generation.prompt.instructions import describe_format
from truecast.measure.cases import Case
from truecast.measure.records import Origin
from truecast.measure.schema import Schema

WITH_CONFIDENCE = {"structured_outputs": {"confidence": True}}

_REFUSALS = (400, 422)
_PROBE = Case(prompt="Hello")


@dataclass(frozen=True)
class ThinkingSwitch:
    """The request fields with which one kind of server turns thinking off and on."""

    off: Json
    on: Json
    budget_field: str | None = None


_THINKING_SWITCHES = (
    ThinkingSwitch(
        off={"chat_template_kwargs": {"enable_thinking": False}},
        on={"chat_template_kwargs": {"enable_thinking": True}},
        budget_field="thinking_token_budget",
    ),
    ThinkingSwitch(off={"reasoning_effort": "none"}, on={"reasoning_effort": "medium"}),
)


@dataclass(frozen=True)
class RequestBuilder:
    """Builds requests for one server and model.

    With or without a constraint, the prompt contains the schema exactly once and in the same words. If the server adds
    the schema to a constrained prompt itself, the builder leaves it out.
    """

    client: ChatClient
    model: str
    max_tokens: int
    settings: Json = field(default_factory=dict)
    switch: ThinkingSwitch | None = None
    server_shows_schema: bool = False
    server_drafts: bool = False
    """Whether it is Truecast, and may draft an answer from earlier ones."""

    always_constrained: bool = False
    """Whether the server constrains every answer, as it does when the model name selects a declared schema."""

    declared: tuple[Schema, str] | None = None
    """A schema that the server declares, and the model name that selects it."""

    notice: str | None = None
    """Why a schema from a manifest is not sent by its name, as it would be in production."""

    @property
    def origin(self) -> Origin:
        return Origin(url=self.client.url, model=self.declared[1] if self.declared else self.model, notice=self.notice)

    def unconstrained(self, case: Case, schema: Schema) -> Json:
        return with_prompt(self._request(case, schema), schema.prompt)

    def constrained(self, case: Case, schema: Schema) -> Json:
        if self.declared and schema is self.declared[0]:
            return self._request(case, None) | {"model": self.declared[1]}
        return with_declaration(self._request(case, None if self.server_shows_schema else schema), schema.declaration)

    def thinking(self, case: Case, schema: Schema, budget: int) -> Json:
        """A constrained request with thinking on. `budget` is added to the answer's token limit."""
        assert self.switch
        limits = {"max_tokens": self.max_tokens + budget}
        if self.switch.budget_field:
            limits[self.switch.budget_field] = budget
        return self.constrained(case, schema) | self.switch.on | limits

    def _request(self, case: Case, shown: Schema | None) -> Json:
        paragraphs = (case.system, describe_format(Format(shown.source, "")) if shown else None)
        conversation = messages(case.content, "\n\n".join(filter(None, paragraphs)))
        thinking = self.switch.off if self.switch else {}
        return {"model": self.model, "messages": conversation, "max_tokens": self.max_tokens} | thinking | self.settings


async def probe_server(
    client: ChatClient, model: str | None, schema: Schema, max_tokens: int, settings: Json
) -> RequestBuilder:
    """Send a few short requests, and return a builder that suits the server.

    They reveal a wrong URL, key or schema early, and get the grammar compiled. They also show how the server turns
    thinking off, and whether it adds the schema to the prompt.
    """
    listed = await client.models() if schema.declared_as or not model else []
    declared = declared_model(listed, model, schema.declared_as) if schema.declared_as else None
    own = declared and declared.rpartition("/")[0]
    model = model or (own if own in listed else declared) or only_model(listed)
    for switch in (*_THINKING_SWITCHES, None):
        builder = RequestBuilder(client, model, max_tokens, settings, switch)
        try:
            plain = await _probe(client, builder.unconstrained(_PROBE, schema))
            break
        except ClientError as error:
            if switch is None or error.status not in _REFUSALS:
                raise
    if declared:
        by_name = replace(builder, declared=(schema, declared))
        digest = (await _probe(client, by_name.constrained(_PROBE, schema))).schema_digest
        builder = by_name if digest in (None, schema.declaration.digest) else builder
    if schema.declared_as and not builder.declared:
        cause = "declares another version of" if declared else "does not declare"
        if plain.constrained:
            raise ClientError(f"the server {cause} the schema {schema.declared_as}, and takes no other")
        notice = f"The server {cause} {schema.declared_as}, so it was sent in each request, unlike in production."
        builder = replace(builder, notice=notice)
    constrained = await _probe(client, builder.constrained(_PROBE, schema))
    shows_schema = plain.constrained or constrained.prompt_tokens > plain.prompt_tokens
    return replace(
        builder,
        server_shows_schema=shows_schema,
        server_drafts=constrained.constrained,
        always_constrained=plain.constrained,
    )


async def gives_confidence(builder: RequestBuilder, schema: Schema) -> bool:
    """Whether the server gives confidence. Only Truecast does, and another may refuse the request's field."""
    try:
        return (await _probe(builder.client, merged(builder.constrained(_PROBE, schema), WITH_CONFIDENCE))).constrained
    except ClientError:
        return False


async def _probe(client: ChatClient, request: Json) -> Completion:
    try:
        return await client.complete(request | {"max_tokens": 1})
    except ClientError as error:
        if error.status not in _REFUSALS:
            raise
    # A server that force-closes answers refuses a token limit that is too low for any complete answer.
    return await client.complete(request)
