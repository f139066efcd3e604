"""Limits the number and the total size of the requests that a proxy holds."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from truecast.protocol import http
from truecast.protocol.errors import OverloadedError


class TooManyHeldError(OverloadedError):
    retry_after_seconds = 5  # longer than for a full queue, because starting a pod is slow


class HeldRequests:
    """A request keeps its slot until its response ends, because its body stays in memory until then."""

    def __init__(self, max_requests: int, max_bytes: int, situation: str) -> None:
        self._situation = situation
        self._free_slots = max_requests
        self._free_bytes = max_bytes

    @asynccontextmanager
    async def admit(self, request: web.BaseRequest) -> AsyncIterator[bytearray]:
        """Takes a slot and yields the whole body. Once the body is read, aiohttp can detect a client disconnect."""
        http.check_body_size(request.content_length or 0)
        if not self._free_slots:
            raise TooManyHeldError(f"{self._situation}, and too many requests already wait for it")
        body = bytearray()
        self._free_slots -= 1
        try:
            await self._read(request, body)
            yield body
        finally:
            self._free_slots += 1
            self._free_bytes += len(body)

    async def _read(self, request: web.BaseRequest, body: bytearray) -> None:
        try:
            async with asyncio.timeout(http.BODY_SECONDS):
                async for chunk in request.content.iter_any():
                    http.check_body_size(len(body) + len(chunk))
                    if len(chunk) > self._free_bytes:
                        raise TooManyHeldError(f"{self._situation}, and the requests that wait for it are too large")
                    self._free_bytes -= len(chunk)
                    body += chunk
        except TimeoutError:
            raise http.slow_body() from None
