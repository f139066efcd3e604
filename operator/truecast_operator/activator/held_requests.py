"""Limits the number and the total size of the requests that the activator holds."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from truecast.protocol import http
from truecast.protocol.body import read_body
from truecast.protocol.errors import OverloadedError


class TooManyHeldError(OverloadedError):
    retry_after_seconds = 5  # longer than for a full queue, because starting a pod is slow


class HeldRequests:
    """A request keeps its slot until its response ends, because its body stays in memory until then."""

    def __init__(self, max_requests: int, max_bytes: int) -> None:
        self._free_slots = max_requests
        self._free_bytes = max_bytes

    @asynccontextmanager
    async def admit(self, request: web.BaseRequest) -> AsyncIterator[bytearray]:
        """Takes a slot and yields the whole body. Once the body is read, aiohttp can detect a client disconnect."""
        reserved = 0

        def reserve(size: int) -> None:
            nonlocal reserved
            if size > self._free_bytes:
                raise TooManyHeldError("the model is starting, and the requests that wait for it are too large")
            self._free_bytes -= size
            reserved += size

        http.check_body_size(request.content_length or 0)
        if not self._free_slots:
            raise TooManyHeldError("the model is starting, and too many requests already wait for it")
        self._free_slots -= 1
        try:
            yield await read_body(request.content.iter_any(), request.content_length or 0, reserve)
        finally:
            self._free_slots += 1
            self._free_bytes += reserved
