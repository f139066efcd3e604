"""Handles one request at the shared endpoint. It checks no API key: each model checks its own."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from enum import Enum, auto
from http import HTTPStatus
from pathlib import Path
from typing import Any

import aiohttp
from aiohttp import web
from yarl import URL

from truecast import tasks
from truecast.protocol import http
from truecast.protocol.body import parse_body, read_body
from truecast.protocol.errors import NotReadyError, RequestError, UnauthorizedError, UnknownModelError
from truecast_operator.children.shared_routes import Route
from truecast_operator.forwarding.exchange import Exchange, handle
from truecast_operator.forwarding.http import PodFailedError, UnreachableError, send, session
from truecast_operator.forwarding.server import ProxySettings, listening
from truecast_operator.shared_endpoint.memory import Forwarded, Uploads
from truecast_operator.shared_endpoint.metrics import Metrics
from truecast_operator.shared_endpoint.routes import RouteTable

LIST_SECONDS = 5

# A parsed body can be many times its size, so only one large one is parsed at a time.
_PARSER = ThreadPoolExecutor(1)


class SharedEndpointSettings(ProxySettings):
    routes: Path


class _NoList(Enum):
    WRONG_KEY = auto()
    NO_ANSWER = auto()


@contextlib.asynccontextmanager
async def serving(settings: SharedEndpointSettings) -> AsyncIterator[None]:
    metrics = Metrics()
    table = RouteTable(settings.routes, metrics)
    await table.reload()
    async with contextlib.AsyncExitStack() as stack:
        stack.callback(tasks.keep_running("routes", table.follow).cancel)
        proxy = _Proxy(await stack.enter_async_context(session()), table, metrics)
        handler = functools.partial(handle, proxy.respond, metrics.count)
        async with listening(handler, settings, metrics.registry, settings.answer_seconds):
            yield


class _Proxy:
    def __init__(self, client: aiohttp.ClientSession, table: RouteTable, metrics: Metrics) -> None:
        self._client = client
        self._table = table
        self._metrics = metrics
        self._uploads = Uploads()
        self._forwarded = Forwarded()
        metrics.memory.set_function(self._forwarded.usage)

    async def respond(self, exchange: Exchange) -> web.StreamResponse:
        request = exchange.request
        if request.path == http.MODELS_PATH:
            return exchange.answer(await self._all_models(exchange))
        async with self._uploads.admit() as reserve:
            body = await read_body(request.content.iter_any(), request.content_length or 0, reserve)
            name = await _model_in(body) if request.method == "POST" else request.path[len(http.MODELS_PATH) + 1 :]
        if (route := self._table.find(name)) is None:
            # The names are not listed here, because the caller may have no key.
            raise UnknownModelError(f"there is no model {name[:200]!r}; {http.MODELS_PATH} lists them", "model")
        exchange.model = route.model
        with self._forwarded.admit(route.model, len(body)), self._metrics.in_flight.track_inprogress():
            try:
                response = await send(self._client, URL(route.url), request, body, exchange.id, route.seconds)
            except UnreachableError:
                raise NotReadyError("the model has no pod that can take the request") from None
            async with response:
                return await exchange.stream_back(response)

    async def _all_models(self, exchange: Exchange) -> dict[str, Any]:
        """Joins the lists of the models that answer, and that accept the caller's key."""
        replies = await asyncio.gather(*(self._models_of(route, exchange) for route in self._table.routes))
        if lists := [each for each in replies if isinstance(each, list)]:
            return {"object": "list", "data": [model for each in lists for model in each]}
        if _NoList.WRONG_KEY not in replies:
            raise NotReadyError("no model has a pod that can take the request")
        models = "no model that is running" if _NoList.NO_ANSWER in replies else "no model"
        raise UnauthorizedError(f"{models} accepts this API key; send one in the header `Authorization: Bearer KEY`")

    async def _models_of(self, route: Route, exchange: Exchange) -> list[Any] | _NoList:
        request = exchange.request
        try:
            async with await send(
                self._client, URL(route.url), request, bytearray(), exchange.id, LIST_SECONDS
            ) as reply:
                if not reply.ok:
                    return _NoList.WRONG_KEY if reply.status == HTTPStatus.UNAUTHORIZED else _NoList.NO_ANSWER
                listed = (await reply.json())["data"] if request.method == "GET" else []
        except (UnreachableError, PodFailedError, aiohttp.ClientError, TimeoutError):
            return _NoList.NO_ANSWER
        return [model for model in listed if self._table.find(model["id"]) == route]


async def _model_in(body: bytearray) -> str:
    def parse() -> object:
        return parse_body(body).get("model")

    is_small = len(body) <= http.INLINE_BODY_BYTES
    if isinstance(name := parse() if is_small else await asyncio.wrap_future(_PARSER.submit(parse)), str):
        return name
    raise RequestError("model: this URL serves several models, so the request must name one", "model")
