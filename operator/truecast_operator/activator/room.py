"""The bounds on what waiting requests may take up."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from truecast_operator.activator.refusals import BodyTooLargeError, OverloadedError, SlowBodyError
from truecast_operator.activator.settings import BODY_SECONDS, MAX_BODY_BYTES


class WaitingRoom:
    """A request has its place until its answer ends, since its body is in memory for that long."""

    def __init__(self, places: int, max_bytes: int) -> None:
        self._free_places = places
        self._free_bytes = max_bytes

    @asynccontextmanager
    async def admit(self, request: web.BaseRequest) -> AsyncIterator[bytearray]:
        """The request's whole body. Once that is read, a caller who hangs up is noticed."""
        _check_size(request.content_length or 0)
        if not self._free_places:
            raise OverloadedError("the model is starting, and too many requests already wait for it")
        body = bytearray()
        self._free_places -= 1
        try:
            await self._read(request, body)
            yield body
        finally:
            self._free_places += 1
            self._free_bytes += len(body)

    async def _read(self, request: web.BaseRequest, body: bytearray) -> None:
        try:
            async with asyncio.timeout(BODY_SECONDS):
                async for chunk in request.content.iter_any():
                    _check_size(len(body) + len(chunk))
                    if len(chunk) > self._free_bytes:
                        raise OverloadedError("the model is starting, and the requests that wait for it are too large")
                    self._free_bytes -= len(chunk)
                    body += chunk
        except TimeoutError:
            raise SlowBodyError(f"the request body did not arrive within {BODY_SECONDS} s") from None


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise BodyTooLargeError(f"the request body is larger than {MAX_BODY_BYTES} bytes")
