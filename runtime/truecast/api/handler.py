"""Takes a request to any POST route from its API key to its line in the log, within the limits that all share."""

import asyncio
import contextlib
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from opentelemetry.trace import Span, format_trace_id
from starlette.types import Receive, Scope, Send

from truecast import tracing
from truecast.api.connection import Connection
from truecast.api.reply import Json
from truecast.api.state import ServerState
from truecast.generation.scheduler.scheduler import Reservation
from truecast.protocol.api_keys import ApiKey
from truecast.protocol.errors import RequestError, ServerError
from truecast.protocol.http import INLINE_BODY_BYTES

logger = logging.getLogger(__name__)


class Exchange(ABC):
    """What one kind of route does with one request. The handler calls these methods in their order."""

    operation: str
    """The name of its span."""

    generates = False
    outcome = "success"

    def __init__(self, state: ServerState) -> None:
        self.state = state

    @abstractmethod
    def parse(self, body: bytearray, api_key: ApiKey | None) -> None:
        """Keep what the request asks for. It runs in a thread if the body is large."""

    @abstractmethod
    async def respond(self, connection: Connection, reservation: Reservation, span: Span) -> None:
        """Do the work, before the deadline. It may start a stream on the connection."""

    @abstractmethod
    def record(self, outcome: str, error: RequestError | None, span: Span) -> Json:
        """Count the request, whether or not the steps above have run. Return further fields for the log."""

    @abstractmethod
    def ending(self, error: RequestError | None) -> bytes:
        """The body of a successful reply, or the last events of a stream."""


@dataclass(frozen=True)
class Handler:
    """The ASGI application of one route."""

    state: ServerState
    new_exchange: Callable[[ServerState], Exchange]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        state, connection, arrived = self.state, Connection(scope, receive, send), time.monotonic()
        exchange = self.new_exchange(state)
        reservation = error = None
        try:
            with tracing.request_span(f"{exchange.operation} {state.models.name}", scope["headers"]) as span:
                state.connections.add(connection)
                try:
                    api_key = state.authorize(connection.credentials)
                    state.loaded()
                    reservation = Reservation(state.scheduler, api_key.name if api_key else None, arrived)
                    reservation.admit(generates=exchange.generates)
                    await _read(exchange, connection, reservation, api_key)
                    async with connection.deadline(state.timeout_seconds, since=arrived):
                        await exchange.respond(connection, reservation, span)
                    ending = exchange.ending(None)
                except RequestError as raised:
                    error = raised.with_traceback(None)  # its frames would keep the request in memory
                except Exception:
                    logger.exception("a request failed")
                    error = ServerError("the server failed; search its log for this request's id to find the cause")
                finally:
                    state.connections.discard(connection)
                details = {"path": scope["path"], "seconds": _since(arrived)}
                _record(exchange, connection, reservation, error, span, details)
            if error:
                ending = exchange.ending(error) if connection.is_streaming else connection.refusal(error)
            del exchange  # the answers take far more memory than their bytes, which a slow client may keep waiting
            size = len(ending) + connection.unsent_bytes
            if reservation:
                reservation.hold_reply(size)
            if size <= INLINE_BODY_BYTES:
                return await connection.end(ending, error)
            with contextlib.suppress(TimeoutError):  # or a client that reads very slowly would hold it for days
                await asyncio.wait_for(connection.end(ending, error), state.timeout_seconds)
        finally:
            if reservation:
                reservation.close()


async def _read(exchange: Exchange, connection: Connection, reservation: Reservation, api_key: ApiKey | None) -> None:
    body = await connection.body(reservation.take_memory)
    if len(body) < INLINE_BODY_BYTES:
        exchange.parse(body, api_key)
    else:
        await asyncio.to_thread(exchange.parse, body, api_key)


def _record(
    exchange: Exchange,
    connection: Connection,
    reservation: Reservation | None,
    error: RequestError | None,
    span: Span,
    details: Json,
) -> None:
    """An error's message may quote the client, so only its code is logged."""
    outcome = error.outcome if error else exchange.outcome
    details |= {"status": error.status, "code": error.code} if error else {"status": 200}
    if reservation:
        outcome = reservation.finish(outcome, has_failed=error is not None)
    outcome = connection.leave_to_router(error, outcome)
    if reservation:
        exchange.state.metrics.key_requests.labels(reservation.account.label, outcome).inc()
        details["key"] = reservation.account.label
    if span.is_recording():
        details["trace_id"] = format_trace_id(span.get_span_context().trace_id)
    logger.info("request", extra=details | exchange.record(outcome, error, span) | {"outcome": outcome})


def _since(moment: float) -> float:
    return round(time.monotonic() - moment, 3)
