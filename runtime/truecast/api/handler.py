"""Handles one generation request, from reading its body to logging its outcome."""

import asyncio
import contextlib
import logging
import time
from dataclasses import dataclass

from opentelemetry.trace import Span, format_trace_id
from starlette.types import Receive, Scope, Send

from truecast import tracing
from truecast.api.connection import Connection
from truecast.api.fields.base import parse
from truecast.api.fields.common import RequestBody
from truecast.api.key_usage import Account
from truecast.api.reply import Reply, ResponseContext, error_response, json_response
from truecast.api.span_attributes import describe_request, describe_result, operation_name
from truecast.api.state import ServerState
from truecast.api.streaming import EventStream
from truecast.generation.events import Answer, Listener
from truecast.generation.metrics import NO_SCHEMA
from truecast.generation.planner import PlannedRequest
from truecast.generation.request import GenerationRequest
from truecast.generation.responder import Responder
from truecast.logs import request_id
from truecast.protocol.api_keys import ApiKey
from truecast.protocol.errors import OverloadedError, RefusedConstraintError, RequestError, ServerError
from truecast.protocol.http import INLINE_BODY_BYTES, RETRY_STATUS

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Endpoint:
    """An ASGI application for one dialect."""

    state: ServerState
    dialect: type[RequestBody]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        connection = Connection(scope["headers"], receive, send)
        name = f"{operation_name(scope['path'])} {self.state.models.name}"
        with tracing.request_span(name, scope["headers"]) as span:
            handler = _Handler(self.state, self.dialect, connection, span)
            self.state.connections.add(connection)
            try:
                result = await handler.result()
            finally:
                self.state.connections.discard(connection)
            handler.record(scope["path"], result)
        reply = handler.reply
        if reply and handler.stream:
            await handler.stream.end(
                reply.failure(result) if isinstance(result, RequestError) else reply.closing(result)
            )
        elif isinstance(result, RequestError):
            response = error_response(result, scope["path"])
            if connection.is_from_router and isinstance(result, OverloadedError):
                response.status_code = RETRY_STATUS
            await response(scope, receive, send)
        else:
            assert reply is not None
            await json_response(reply.whole(result))(scope, receive, send)


class _Handler:
    def __init__(self, state: ServerState, dialect: type[RequestBody], connection: Connection, span: Span) -> None:
        self._span = span
        self._state = state
        self._dialect = dialect
        self._connection = connection
        self._arrived = time.monotonic()
        self._schema = NO_SCHEMA
        self._is_flex = False
        self._account: Account | None = None
        self.reply: Reply | None = None
        self.stream: EventStream | None = None

    async def result(self) -> list[Answer] | RequestError:
        try:
            return await self._answers()
        except RequestError as error:
            return error
        except Exception:
            logger.exception("a request failed")
            return ServerError("the server failed; search its log for this request's id to find the cause")

    def record(self, path: str, result: list[Answer] | RequestError) -> None:
        """Log the request and update the metrics.

        An error's message may quote the client, so only its code is logged.
        """
        metrics, seconds = self._state.metrics, time.monotonic() - self._arrived
        details: dict[str, object]
        if isinstance(result, RequestError):
            outcome, details = result.outcome, {"status": result.status, "code": result.code}
            if self._is_flex and outcome in ("overloaded", "timeout"):  # giving way is no fault of the service
                outcome = "deferred"
            metrics.constraint_refusals.inc(isinstance(result, RefusedConstraintError))
        else:
            outcome, details = _outcome(result), {"status": 200, "tokens": sum(answer.tokens for answer in result)}
            if not self._is_flex:
                metrics.duration.observe(seconds)
        metrics.requests.labels(self._schema, outcome).inc()
        if self._account:
            metrics.key_requests.labels(self._account.label, outcome).inc()
            details["key"] = self._account.label
        details |= {"path": path, "schema": self._schema, "outcome": outcome, "seconds": round(seconds, 3)}
        if self._span.is_recording():
            details["trace_id"] = format_trace_id(self._span.get_span_context().trace_id)
            self._span.set_attributes(
                {
                    "gen_ai.operation.name": operation_name(path),
                    "gen_ai.provider.name": "truecast",
                    "gen_ai.response.model": self._state.models.spec.model,
                    "truecast.schema": self._schema,
                    "truecast.outcome": outcome,
                    "truecast.request_id": request_id.get() or "",
                }
            )
            describe_result(self._span, result)
        logger.info("request", extra=details)

    async def _answers(self) -> list[Answer]:
        state, connection = self._state, self._connection
        api_key = state.authorize(connection.credentials)
        planner, responder = state.loaded()
        account = self._account = state.usage.account(api_key.name if api_key else None)
        with account.request(), contextlib.closing(state.admission.pending.enter()) as pending:
            raw = await connection.body(pending.reserve)
            is_small = len(raw) < INLINE_BODY_BYTES
            body, request = (
                self._parse(raw, api_key) if is_small else await asyncio.to_thread(self._parse, raw, api_key)
            )
            state.admission.require_capacity(len(request.prompts) * request.choices_per_prompt, request.is_flex)
            async with (
                connection.deadline(state.timeout_seconds, since=self._arrived),
                planner.image_reader.room_for(request),
            ):
                planned = await planner.plan(request)
                pending.close()
                context = ResponseContext(
                    model=body.model or state.models.name,
                    revision=state.revision,
                    choices=len(planned.choices),
                    choices_per_prompt=request.choices_per_prompt,
                    prompt_tokens=planned.prompt_tokens,
                    checked=planned.checked,
                    ignored_keywords=request.tool_settings.ignored + planned.ignored,
                    ignored_tools=request.tool_settings.hosted,
                    schema_digest=request.format.digest if request.format else None,
                )
                if self._span.is_recording():
                    describe_request(self._span, request, context)
                self.reply = body.reply(context)
                return await self._generate(planned, responder, account, self.reply if body.stream else None)

    async def _generate(
        self, planned: PlannedRequest, responder: Responder, account: Account, streamed: Reply | None
    ) -> list[Answer]:
        admission = self._state.admission
        # A request is admitted after planning, so that requests that wait for a slow compile do not fill the queue.
        share = admission.admit(len(planned.choices), self._is_flex)
        try:
            account.charge_prompt(planned.prompt_tokens)
            listener = self._start_stream(streamed) if streamed else None
            return await responder.answer(
                planned.choices, share, self._schema, self._arrived, listener, account.charge_answer
            )
        finally:
            admission.release(share)

    def _start_stream(self, reply: Reply) -> Listener:
        self.stream = self._connection.open_stream(self._state.writes)
        self.stream.add(reply.opening())
        add, progress = self.stream.add, reply.progress
        return lambda choice, event: add(progress(choice, event))

    def _parse(self, raw: bytearray, api_key: ApiKey | None) -> tuple[RequestBody, GenerationRequest]:
        body = parse(raw, self._dialect, self._state.ignored_fields.count)
        request, self._schema = self._state.models.generation_request(body, api_key)
        self._is_flex = request.is_flex
        self._state.ignored_fields.count(f"tools.{kind}" for kind in request.tool_settings.hosted)
        return body, request


def _outcome(answers: list[Answer]) -> str:
    if any(answer.truncated for answer in answers):
        return "truncated"
    return "force_closed" if any(answer.force_closed for answer in answers) else "success"
