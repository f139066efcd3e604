"""The client's side of one HTTP request: its body, its deadline, its going away, and the sending of its reply."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable

import orjson
from starlette.types import Receive, Scope, Send

from truecast.api.streaming import EventStream, StreamWriter, send_body
from truecast.protocol import http
from truecast.protocol.api_keys import KEY_HEADERS, Credentials
from truecast.protocol.body import read_body
from truecast.protocol.errors import (
    ClientDisconnectedError,
    DeadlineError,
    NotReadyError,
    OverloadedError,
    RequestError,
)

ON_DISCONNECT = "truecast.on_disconnect"
"""The key in a request's scope of a function that the listener calls. ASGI's own way takes a task for each request."""

_KEY_HEADERS = [name.encode() for name in KEY_HEADERS]
_ROUTER_HEADER = http.ROUTER_HEADER.encode()


class Connection:
    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._headers: dict[bytes, bytes] = dict(scope["headers"])
        self._scope = scope
        self._receive = receive
        self._send = send
        self._stream: EventStream | None = None
        self._deadline: asyncio.Timeout | None = None
        self._interruption: RequestError | None = None
        self._is_turned_away = False
        scope[ON_DISCONNECT] = self._on_disconnect

    @property
    def credentials(self) -> Credentials:
        return Credentials(*[self._headers.get(name, b"").decode("latin-1") for name in _KEY_HEADERS])

    @property
    def is_streaming(self) -> bool:
        return self._stream is not None

    @property
    def unsent_bytes(self) -> int:
        return self._stream.unsent_bytes if self._stream else 0

    async def body(self, reserve: Callable[[int], None]) -> bytearray:
        return await read_body(self._parts(), int(self._headers.get(b"content-length", 0)), reserve)

    @contextlib.asynccontextmanager
    async def deadline(self, seconds: float, since: float) -> AsyncIterator[None]:
        """Cancel the block and raise a RequestError at the deadline, on a disconnect, or when `interrupt` is called."""
        if self._interruption:
            raise self._interruption
        try:
            async with asyncio.timeout(since + seconds - time.monotonic()) as self._deadline:
                yield
        except TimeoutError:
            raise self._interruption or DeadlineError(f"the answer did not finish within {seconds:g} s") from None
        finally:
            self._deadline = None

    def interrupt(self, error: RequestError) -> None:
        if self._deadline is None or not self._deadline.expired():
            self._interruption = error
            if self._deadline:
                self._deadline.reschedule(0)

    def start_stream(self, writer: StreamWriter) -> EventStream:
        self._stream = EventStream(self._send, writer, self._on_disconnect)
        return self._stream

    def leave_to_router(self, error: RequestError | None, outcome: str) -> str:
        """Return the outcome to count. A refusal that a router may yet make good is not this pod's failure."""
        is_refusal = isinstance(error, OverloadedError | NotReadyError) and outcome == error.outcome
        self._is_turned_away = is_refusal and _ROUTER_HEADER in self._headers and not self.is_streaming
        return http.TURNED_AWAY if self._is_turned_away else outcome

    def refusal(self, error: RequestError) -> bytes:
        return orjson.dumps(http.error_body(error, self._scope["path"]))

    async def end(self, body: bytes, error: RequestError | None) -> None:
        """Send the reply, or the rest of its stream. It returns once the client has taken nearly all, or has gone."""
        stream, self._stream, self._scope[ON_DISCONNECT] = self._stream, None, None  # both are reference cycles
        if stream:
            await stream.end(body)
            return
        status, headers = 200, [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        if error:
            is_for_router = isinstance(error, OverloadedError) and _ROUTER_HEADER in self._headers
            status = http.RETRY_STATUS if is_for_router else error.status
            headers += [(name.encode(), value.encode()) for name, value in error.headers.items()]
            headers += [(_ROUTER_HEADER, b"1")] if self._is_turned_away else []
        await self._send({"type": "http.response.start", "status": status, "headers": headers})
        await send_body(self._send, body, is_last=True)

    async def _parts(self) -> AsyncIterator[bytes]:
        while (message := await self._receive())["type"] != "http.disconnect":
            yield message.get("body", b"")
            if not message.get("more_body"):
                return
        raise ClientDisconnectedError("the client disconnected")

    def _on_disconnect(self) -> None:
        self.interrupt(ClientDisconnectedError("the client disconnected"))
