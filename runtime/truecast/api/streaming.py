"""Writes event streams. Writes are batched, since one costs more than all the other work on a token."""

import asyncio
import logging
import time
from collections.abc import Callable, Generator
from typing import Any

from starlette.types import Send

from truecast.generation import limits
from truecast.logs import request_id

# A proxy that buffers would hold the tokens back.
_HEADERS = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-cache"), (b"x-accel-buffering", b"no")]
_TIMER_RESOLUTION_SECONDS = 0.001
_PIECE_BYTES = 64 << 10

logger = logging.getLogger(__name__)


async def send_body(send: Send, body: bytes, *, is_last: bool) -> None:
    """Send in pieces. A single send would return at once, and leave the body in a buffer that no limit counts."""
    start = 0
    while len(body) - start > _PIECE_BYTES:
        await send({"type": "http.response.body", "body": body[start : start + _PIECE_BYTES], "more_body": True})
        start += _PIECE_BYTES
    await send({"type": "http.response.body", "body": body[start:], "more_body": not is_last})


class StreamWriter:
    """Writes all streams that have new events in one round, after each has received the tokens of an engine step.

    Each round is followed by a pause in proportion to its duration. A few streams are therefore never delayed, while
    hundreds of fast streams get several tokens in each write instead of falling behind the engine.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._due: list[EventStream] = []
        self._paused_until = 0.0

    def schedule(self, stream: "EventStream") -> None:
        if not self._due:
            loop, pause = asyncio.get_running_loop(), self._paused_until - self._clock()
            loop.call_later(pause if pause > _TIMER_RESOLUTION_SECONDS else 0, self._write)
        self._due.append(stream)

    def _write(self) -> None:
        streams, self._due, started = self._due, [], self._clock()
        for stream in streams:
            stream.write()
        now = self._clock()
        self._paused_until = now + min((now - started) * limits.WRITE_PAUSE_FACTOR, limits.MAX_WRITE_PAUSE_SECONDS)


class EventStream:
    """One streamed response. `add` never waits, so a slow client does not block the engine."""

    def __init__(self, send: Send, writer: StreamWriter, on_broken: Callable[[], None]) -> None:
        """`on_broken` is called when a write fails."""
        self._send = send
        self._writer = writer
        self._on_broken = on_broken
        self._request_id = request_id.get()  # a round of writes runs in the context of its first stream
        self._unsent: list[bytes] = []  # the token limit bounds it, apart from an echo, which its plan counts
        self._sending_bytes = 0
        self._blocked_write: asyncio.Task[None] | None = None
        self._has_started = False
        self._is_ending = False
        self._is_broken = False

    @property
    def unsent_bytes(self) -> int:
        return sum(map(len, self._unsent)) + (self._sending_bytes if self._blocked_write else 0)

    def add(self, events: bytes) -> None:
        if not self._unsent:
            self._writer.schedule(self)
        self._unsent.append(events)

    async def end(self, events: bytes) -> None:
        self._is_ending = True
        self._unsent.append(events)
        self.write()
        while self._blocked_write is not None:
            await self._blocked_write

    def write(self) -> None:
        """Send the buffered events. A send rarely blocks, so it starts here and moves to a task only if it does."""
        if not self._unsent or self._is_broken or self._blocked_write is not None:
            return
        body = b"".join(self._unsent)
        self._unsent.clear()
        self._sending_bytes = len(body)
        send = send_body if self._has_started else self._start
        sending = send(self._send, body, is_last=self._is_ending).__await__()
        if (awaited := self._resume(sending)) is not None:
            self._blocked_write = asyncio.create_task(self._finish_write(sending, awaited))

    async def _start(self, send: Send, body: bytes, *, is_last: bool) -> None:
        self._has_started = True
        await send({"type": "http.response.start", "status": 200, "headers": _HEADERS})
        await send_body(send, body, is_last=is_last)

    async def _finish_write(self, sending: Generator[Any, None, None], awaited: asyncio.Future[Any] | None) -> None:
        while awaited is not None:
            await asyncio.wait([awaited])  # the listener drops a client that does not read
            awaited = self._resume(sending)
        self._blocked_write = None
        self.write()

    def _resume(self, sending: Generator[Any, None, None]) -> asyncio.Future[Any] | None:
        """Advance the send. Returns the future that it waits for next, or None once it has ended."""
        try:
            return next(sending, None)
        except Exception:  # the other streams of this round must still be written
            logger.warning("a stream could not be written", extra={"request_id": self._request_id}, exc_info=True)
            self._is_broken = True
            self._on_broken()
            return None
