"""Handles one request at the shared endpoint. It checks no API key: each model checks its own."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from typing import Any

import aiohttp
from aiohttp import web
from prometheus_client import CollectorRegistry
from yarl import URL

from truecast import logs
from truecast.protocol import http
from truecast.protocol.body import parse_body, read_body
from truecast.protocol.errors import NotReadyError, RequestError, UnauthorizedError, UnknownModelError
from truecast_operator.forwarding.http import (
    PodFailedError,
    UnreachableError,
    check_route,
    error_response,
    own_response,
    send,
    session,
    stream_back,
    with_common_headers,
)
from truecast_operator.forwarding.server import ProxySettings, listening
from truecast_operator.shared_endpoint.memory import Forwarded, Uploads

LIST_SECONDS = 5

# A parsed body can be many times its size, so only one large one is parsed at a time.
_PARSER = ThreadPoolExecutor(1)


class SharedEndpointSettings(ProxySettings):
    routes: dict[str, str]
    """Maps each name of a model to the URL of its Service."""


@contextlib.asynccontextmanager
async def serving(settings: SharedEndpointSettings) -> AsyncIterator[None]:
    async with (
        session() as client,
        listening(_Proxy(client, settings).handle, settings, CollectorRegistry(), settings.answer_seconds),
    ):
        yield


class _Proxy:
    def __init__(self, client: aiohttp.ClientSession, settings: SharedEndpointSettings) -> None:
        self._client = client
        self._routes = {name: URL(url) for name, url in settings.routes.items()}
        self._seconds = settings.answer_seconds
        self._uploads = Uploads()
        self._forwarded = Forwarded()

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        request_id = http.choose_request_id(request.headers.get(http.REQUEST_ID_HEADER, ""))
        logs.request_id.set(request_id)
        try:
            if (own := own_response(request)) is not None:
                return with_common_headers(own, request_id)
            check_route(request)
            if request.path == http.MODELS_PATH:
                return with_common_headers(web.json_response(await self._all_models(request, request_id)), request_id)
            async with self._uploads.admit() as reserve:
                body = await read_body(request.content.iter_any(), request.content_length or 0, reserve)
                name = await _model_in(body) if request.method == "POST" else request.path[len(http.MODELS_PATH) + 1 :]
            if (service := self._service(name)) is None:
                # The names are not listed here, because the caller may have no key.
                raise UnknownModelError(f"there is no model {name[:200]!r}; {http.MODELS_PATH} lists them", "model")
            with self._forwarded.admit(service, len(body)):
                async with await send(self._client, service, request, body, request_id, self._seconds) as response:
                    return await stream_back(response, request, request_id)
        except UnreachableError:
            return error_response(NotReadyError("the model has no pod that can take the request"), request, request_id)
        except RequestError as error:
            return error_response(error, request, request_id)

    def _service(self, name: str) -> URL | None:
        """The name may end in that of a declared schema."""
        return self._routes.get(name) or self._routes.get(name.rpartition("/")[0])

    async def _all_models(self, request: web.BaseRequest, request_id: str) -> dict[str, Any]:
        """Joins the lists of the models that answer, and that accept the caller's key."""
        services = sorted(set(self._routes.values()))
        lists = await asyncio.gather(*(self._models_of(service, request, request_id) for service in services))
        if all(each is None for each in lists):
            raise UnauthorizedError("no model accepts this API key; send one in the header `Authorization: Bearer KEY`")
        return {"object": "list", "data": [model for each in lists for model in each or ()]}

    async def _models_of(self, service: URL, request: web.BaseRequest, request_id: str) -> list[Any] | None:
        """Returns None if the model refuses the caller's key."""
        try:
            async with await send(self._client, service, request, bytearray(), request_id, LIST_SECONDS) as response:
                if response.status == HTTPStatus.UNAUTHORIZED:
                    return None
                listed = (await response.json())["data"] if response.ok and request.method == "GET" else []
        except (UnreachableError, PodFailedError, aiohttp.ClientError, TimeoutError):
            return []
        return [model for model in listed if self._service(model["id"]) == service]


async def _model_in(body: bytearray) -> str:
    def parse() -> object:
        return parse_body(body).get("model")

    is_small = len(body) <= http.INLINE_BODY_BYTES
    if isinstance(name := parse() if is_small else await asyncio.wrap_future(_PARSER.submit(parse)), str):
        return name
    raise RequestError("model: this URL serves several models, so the request must name one", "model")
