"""One request's way through the activator: admitted, held, passed on."""

import asyncio
import logging
from dataclasses import dataclass

import aiohttp
from aiohttp import web

from truecast.keys import ApiKeys
from truecast_operator.activator.metrics import Metrics
from truecast_operator.activator.refusals import NotReadyError, RefusalError, UnauthorizedError
from truecast_operator.activator.room import WaitingRoom
from truecast_operator.activator.routes import PROBE_PATHS, own_answer
from truecast_operator.activator.upstream import KNOCK_PAUSE_SECONDS, UnreachableError, Upstream, end_to_end

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Relay:
    keys: ApiKeys | None
    room: WaitingRoom
    upstream: Upstream
    metrics: Metrics
    hold_seconds: float
    models: tuple[str, ...]

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        """Every answer closes its connection, so that the caller's next request goes straight to a pod."""
        if request.path in PROBE_PATHS:  # a load balancer's health check must not wake the model
            return _closing(web.json_response({"status": "ok"}))
        outcome = "error"
        try:
            if self.keys is not None and not self.keys.admits(request.headers.get("Authorization")):
                raise UnauthorizedError("send a valid API key in the header `Authorization: Bearer KEY`")
            if (own := own_answer(request, self.models)) is not None:
                outcome = "answered"
                return _closing(own)
            async with self.room.admit(request) as body, await self._deliver(request, body) as answer:
                outcome = "forwarded"
                return await _pass_back(answer, request)
        except RefusalError as refusal:
            outcome = refusal.outcome
            return _closing(refusal.response())
        except (asyncio.CancelledError, ConnectionError):
            outcome = "cancelled"
            raise
        finally:
            self.metrics.requests.labels(outcome).inc()

    async def _deliver(self, request: web.BaseRequest, body: bytearray) -> aiohttp.ClientResponse:
        deadline = asyncio.get_running_loop().time() + self.hold_seconds
        pause = 0.0
        while True:
            await self._hold(pause, deadline)
            try:
                return await self.upstream.send(request, body)
            except UnreachableError:
                pause = KNOCK_PAUSE_SECONDS

    async def _hold(self, pause: float, deadline: float) -> None:
        try:
            with self.metrics.held.track_inprogress(), self.metrics.hold_seconds.time():
                async with asyncio.timeout_at(deadline):
                    await asyncio.sleep(pause)
                    await self.upstream.wait_for_a_pod()
        except TimeoutError:
            raise NotReadyError(f"no pod of the model became ready within {self.hold_seconds:g} s") from None


async def _pass_back(answer: aiohttp.ClientResponse, request: web.BaseRequest) -> web.StreamResponse:
    response = _closing(web.StreamResponse(status=answer.status, headers=end_to_end(answer.headers)))
    try:
        await response.prepare(request)
        async for chunk in answer.content.iter_any():
            await response.write(chunk)
    except (aiohttp.ClientError, ConnectionError, TimeoutError) as error:
        logger.warning("an answer broke off", extra={"error": repr(error)})
        if request.transport:
            request.transport.abort()  # an orderly end would pass half an answer off as a whole one
    return response


def _closing(response: web.StreamResponse) -> web.StreamResponse:
    response.force_close()
    return response
