"""The exchange of the routes that generate, whatever their dialect."""

from collections.abc import Callable

import orjson
from opentelemetry.trace import Span

from truecast.api.choices import ChoicesReply
from truecast.api.connection import Connection
from truecast.api.fields.base import parse
from truecast.api.fields.common import RequestBody
from truecast.api.handler import Exchange
from truecast.api.reply import Json, Reply, ResponseContext
from truecast.api.span_attributes import describe_request, describe_result
from truecast.api.state import ServerState
from truecast.engines.interface import PromptLogprobs
from truecast.generation.events import Answer, Listener
from truecast.generation.metrics import NO_SCHEMA
from truecast.generation.plan import Plan, size_of
from truecast.generation.request import Request
from truecast.generation.scheduler.scheduler import Reservation
from truecast.protocol.api_keys import ApiKey
from truecast.protocol.errors import RefusedConstraintError, RequestError


class Answering(Exchange):
    generates = True

    def __init__(self, dialect: type[RequestBody], state: ServerState) -> None:
        super().__init__(state)
        self.operation = dialect.operation
        self._dialect = dialect
        self._schema = NO_SCHEMA
        self._answers: list[Answer] = []
        self._parsed: tuple[RequestBody, Request]
        self._reply: Reply
        self._add_events: Callable[[bytes], None]

    def parse(self, body: bytearray, api_key: ApiKey | None) -> None:
        fields = parse(body, self._dialect, self.state.ignored_fields.count).with_defaults(self.state.models.sampling)
        request = self.state.models.request(fields, api_key)
        self.state.ignored_fields.count(f"tools.{kind}" for kind in request.tool_settings.hosted)
        self._parsed, self._schema, self._is_streamed = (fields, request), request.schema_label, request.is_streamed

    async def respond(self, connection: Connection, reservation: Reservation, span: Span) -> None:
        plans = await self._plan(reservation, span)
        choices = [plan for plan in plans for _ in range(plan.request.choices_per_prompt)]
        prompt_tokens = sum(len(plan.prompt) for plan in plans)
        await reservation.join_queue(size_of(plans) + self._reply.size, prompt_tokens, plans[0].sampling.max_tokens)
        listener = self._start_stream(connection) if self._is_streamed else None
        self._answers = answers = await self.state.loaded().responder.answer(
            choices, reservation, listener, self._add_prompt_logprobs
        )
        if any(answer.truncated for answer in answers):
            self.outcome = "truncated"
        elif any(answer.force_closed for answer in answers):
            self.outcome = "force_closed"

    def record(self, outcome: str, error: RequestError | None, span: Span) -> Json:
        self.state.metrics.requests.labels(self._schema, outcome).inc()
        if isinstance(error, RefusedConstraintError):
            self.state.metrics.constraint_refusals.inc()
        if span.is_recording():
            describe_result(span, self.operation, self.state.models.spec.model, error or self._answers)
            span.set_attributes({"truecast.schema": self._schema, "truecast.outcome": outcome})
        return {"schema": self._schema} | ({} if error else {"tokens": sum(each.tokens for each in self._answers)})

    def ending(self, error: RequestError | None) -> bytes:
        if error:
            return self._reply.failure(error)
        reply, answers = self._reply, self._answers
        return reply.closing(answers) if self._is_streamed else orjson.dumps(reply.whole(answers))

    async def _plan(self, reservation: Reservation, span: Span) -> list[Plan]:
        fields, request = self._parsed
        del self._parsed  # so that the conversation is freed on return, and not held in the queue
        reservation.ask_for(len(request.prompts) * request.choices_per_prompt, request.priority)
        planner, model = self.state.loaded().planner, fields.model or self.state.models.name
        plans = await planner.plan(request, reservation)
        context = ResponseContext(model, self.state.revision, plans, planner.tokenizer.all_spellings)
        if span.is_recording():
            describe_request(span, request, context)
        self._reply = fields.reply(context)
        return plans

    async def _add_prompt_logprobs(self, choice: int, scores: PromptLogprobs) -> None:
        assert isinstance(self._reply, ChoicesReply)
        await self._reply.add_prompt_logprobs(choice, scores)
        if self._is_streamed:
            self._add_events(self._reply.prompt_event(choice))

    def _start_stream(self, connection: Connection) -> Listener:
        add, progress = connection.start_stream(self.state.stream_writer).add, self._reply.progress
        self._add_events = add
        add(self._reply.opening())
        return lambda choice, event: add(progress(choice, event))
