"""The client's connection for one HTTP request. It handles oversized bodies, disconnects and stalled reads."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable

from starlette.types import Receive, Send

from truecast.api.streaming import EventStream, WriteScheduler
from truecast.protocol import http
from truecast.protocol.api_keys import KEY_HEADERS, Credentials
from truecast.protocol.body import read_body
from truecast.protocol.errors import (
    ClientDisconnectedError,
    DeadlineError,
    RequestError,
)

_KEY_HEADERS = [name.encode() for name in KEY_HEADERS]
_ROUTER_HEADER = http.ROUTER_HEADER.encode()


class Connection:
    def __init__(self, headers: list[tuple[bytes, bytes]], receive: Receive, send: Send) -> None:
        by_name = dict(headers)
        self.credentials = Credentials(*(by_name.get(name, b"").decode("latin-1") for name in _KEY_HEADERS))
        self.is_from_router = _ROUTER_HEADER in by_name
        self._length = int(by_name.get(b"content-length", 0))
        self._receive = receive
        self._send = send
        self._deadline: asyncio.Timeout | None = None
        self._interruption: RequestError | None = None

    async def body(self, reserve: Callable[[int], None]) -> bytearray:
        return await read_body(self._parts(), self._length, reserve)

    async def _parts(self) -> AsyncIterator[bytes]:
        while (message := await self._receive())["type"] != "http.disconnect":
            yield message.get("body", b"")
            if not message.get("more_body"):
                return
        raise ClientDisconnectedError("the client disconnected")

    @contextlib.asynccontextmanager
    async def deadline(self, seconds: float, since: float) -> AsyncIterator[None]:
        """Cancel the block and raise a RequestError at the deadline, on a disconnect, or when `interrupt` is called."""
        watcher = asyncio.create_task(self._watch_for_disconnect())
        try:
            async with asyncio.timeout(since + seconds - time.monotonic()) as self._deadline:
                yield
        except TimeoutError:
            raise self._interruption or DeadlineError(f"the answer did not finish within {seconds:g} s") from None
        finally:
            self._deadline = None
            watcher.cancel()

    def interrupt(self, error: RequestError) -> None:
        if self._deadline is not None and not self._deadline.expired():
            self._interruption = error
            self._deadline.reschedule(0)

    def open_stream(self, scheduler: WriteScheduler) -> EventStream:
        return EventStream(
            self._send, scheduler, lambda: self.interrupt(ClientDisconnectedError("the client stopped reading"))
        )

    async def _watch_for_disconnect(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        self.interrupt(ClientDisconnectedError("the client disconnected"))
