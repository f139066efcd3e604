"""The other end of one HTTP request, who may send too much, leave, or stop reading."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable

from starlette.datastructures import Headers
from starlette.types import Message, Receive, Send

from truecast.answers import limits
from truecast.answers.errors import BodyTooLargeError, CallerGoneError, DeadlineError, RequestError, SlowBodyError

# A proxy that buffers would hold the tokens back.
_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),
]


class Caller:
    def __init__(self, headers: Headers, receive: Receive, send: Send) -> None:
        self.headers = headers
        self._receive = receive
        self._send = send
        self._attention: asyncio.Timeout | None = None
        self._interruption: RequestError | None = None
        self._unsent: list[bytes] = []
        self._wake_writer: asyncio.Future[None] | None = None
        self._sending_since: float | None = None
        self._writer: asyncio.Task[None] | None = None
        self._ending = False

    async def body(self, hold: Callable[[int], None]) -> bytes:
        too_large = BodyTooLargeError(f"the body is larger than the limit of {limits.MAX_BODY_BYTES >> 20} MiB")
        if int(self.headers.get("content-length", 0)) > limits.MAX_BODY_BYTES:
            raise too_large
        body, more = bytearray(), True
        try:
            async with asyncio.timeout(limits.BODY_SECONDS):
                while more:
                    message = await self._receive()
                    if message["type"] == "http.disconnect":
                        raise CallerGoneError("the caller left")
                    hold(len(part := message.get("body", b"")))
                    body += part
                    more = message.get("more_body", False)
                    if len(body) > limits.MAX_BODY_BYTES:
                        raise too_large
        except TimeoutError:
            raise SlowBodyError(f"the body did not arrive within {limits.BODY_SECONDS} s") from None
        return bytes(body)

    @contextlib.asynccontextmanager
    async def waiting(self, seconds: float, since: float) -> AsyncIterator[None]:
        """The block is cancelled, and a RequestError raised, at the deadline or once nobody waits for it."""
        watcher = asyncio.create_task(self._notice_leaving())
        try:
            async with asyncio.timeout(since + seconds - time.monotonic()) as self._attention:
                yield
        except TimeoutError:
            raise self._interruption or DeadlineError(f"the answer did not finish within {seconds:g} s") from None
        finally:
            self._attention = None
            watcher.cancel()

    def interrupt(self, error: RequestError) -> None:
        if self._attention is not None and not self._attention.expired():
            self._interruption = error
            self._attention.reschedule(0)

    def stream(self, events: bytes) -> None:
        """Never waits: what piles up for a slow reader is bounded by the token limit, and goes out in one write."""
        self._writer = self._writer or asyncio.create_task(self._write())
        self._unsent.append(events)
        if self._wake_writer is not None and not self._wake_writer.done():
            self._wake_writer.set_result(None)

    async def end_stream(self, events: bytes) -> None:
        self._ending = True
        self.stream(events)
        assert self._writer is not None
        await self._writer

    async def _write(self) -> None:
        message: Message = {"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS}
        loop = asyncio.get_running_loop()
        try:
            async with asyncio.timeout(None) as patience:
                watchdog = asyncio.create_task(self._notice_not_reading(patience))
                while True:
                    self._sending_since = time.monotonic()
                    await self._send(message)
                    self._sending_since = None
                    if message.get("more_body") is False:
                        return
                    if not self._unsent:
                        self._wake_writer = loop.create_future()
                        await self._wake_writer
                    body = b"".join(self._unsent)
                    message = {"type": "http.response.body", "body": body, "more_body": not self._ending}
                    self._unsent.clear()
        except TimeoutError:
            self.interrupt(CallerGoneError("the caller stopped reading"))
        finally:
            watchdog.cancel()

    async def _notice_not_reading(self, patience: asyncio.Timeout) -> None:
        """A timeout for each write would cost more than the write."""
        blocked = 0.0
        while blocked < limits.UNREAD_STREAM_SECONDS:
            await asyncio.sleep(limits.UNREAD_STREAM_SECONDS - blocked)
            blocked = time.monotonic() - self._sending_since if self._sending_since else 0
        patience.reschedule(0)

    async def _notice_leaving(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        self.interrupt(CallerGoneError("the caller left"))
