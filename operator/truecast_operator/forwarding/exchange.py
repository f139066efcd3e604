"""Takes one request through a proxy: gives it an id, turns an error into a response, and counts and logs it."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import aiohttp
from aiohttp import web

from truecast import logs
from truecast.protocol import http
from truecast.protocol.errors import RequestError
from truecast_operator.forwarding.http import (
    check_route,
    end_to_end_headers,
    error_response,
    own_response,
    with_common_headers,
)

logger = logging.getLogger(__name__)


@dataclass(slots=True)
class Exchange:
    request: web.BaseRequest
    id: str
    outcome: str = "error"
    model: str = ""
    """The resource that the request is for. Only a proxy of several models sets it."""

    def answer(self, body: object) -> web.StreamResponse:
        self.outcome = "answered"
        return with_common_headers(web.json_response(body), self.id)

    async def stream_back(self, upstream: aiohttp.ClientResponse) -> web.StreamResponse:
        """Whoever wrote the response counts its status. So it is a failure here only if it breaks off."""
        response = web.StreamResponse(status=upstream.status, headers=end_to_end_headers(upstream.headers))
        with_common_headers(response, self.id)
        try:
            self.outcome = "cancelled"
            await response.prepare(self.request)
            while chunk := await self._read(upstream):
                async with asyncio.timeout(http.UNREAD_REPLY_SECONDS):  # or the client would keep its share of memory
                    await response.write(chunk)
            self.outcome = "forwarded"
        except (aiohttp.ClientError, ConnectionError, TimeoutError) as error:
            logger.warning("a response was interrupted", extra={"error": repr(error)})
            if self.request.transport:
                self.request.transport.abort()  # after an orderly close, a truncated response would look complete
        return response

    async def _read(self, upstream: aiohttp.ClientResponse) -> bytes:
        try:
            return await upstream.content.readany()
        except Exception:
            self.outcome = "error"
            raise


async def handle(
    respond: Callable[[Exchange], Awaitable[web.StreamResponse]],
    count: Callable[[Exchange], None],
    request: web.BaseRequest,
) -> web.StreamResponse:
    """`respond` gets only requests for the API's routes. Probes and the page are neither counted nor logged."""
    exchange = Exchange(request, http.choose_request_id(request.headers.get(http.REQUEST_ID_HEADER, "")))
    logs.request_id.set(exchange.id)
    if (own := own_response(request)) is not None:
        return with_common_headers(own, exchange.id)
    arrived, details = time.monotonic(), dict[str, object](path=request.path[:200])
    try:
        check_route(request)  # before the key, as a pod does
        response = await respond(exchange)
    except RequestError as error:
        exchange.outcome = error.outcome
        details |= {"status": error.status, "code": error.code}  # its message may quote the client
        return error_response(error, request, exchange.id)
    except (asyncio.CancelledError, ConnectionError):
        exchange.outcome = "cancelled"
        raise
    else:
        details["status"] = response.status
        return response
    finally:
        count(exchange)
        details |= {"model": exchange.model} if exchange.model else {}
        seconds = round(time.monotonic() - arrived, 3)
        logger.info("request", extra=details | {"seconds": seconds, "outcome": exchange.outcome})
