"""The API's routes, and the headers that every response has."""

import functools
import json
from collections.abc import Awaitable, Callable

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from truecast import page
from truecast.api import tokens
from truecast.api.answers import Answering
from truecast.api.chat import ChatBody
from truecast.api.checking import Checking
from truecast.api.completions import CompletionBody
from truecast.api.fields import common
from truecast.api.handler import Exchange, Handler
from truecast.api.messages.request import MessagesBody
from truecast.api.reply import error_response, json_response
from truecast.api.responses.request import ResponsesBody
from truecast.api.state import ServerState
from truecast.logs import request_id
from truecast.protocol import http
from truecast.protocol.api_keys import Credentials
from truecast.protocol.errors import RequestError, WrongMethodError

_DIALECTS: dict[str, type[common.RequestBody]] = {
    http.CHAT_PATH: ChatBody,
    http.COMPLETIONS_PATH: CompletionBody,
    http.RESPONSES_PATH: ResponsesBody,
    http.MESSAGES_PATH: MessagesBody,
}
_EXCHANGES: dict[str, Callable[[ServerState], Exchange]] = {
    **{path: functools.partial(Answering, dialect) for path, dialect in _DIALECTS.items()},
    http.COUNT_TOKENS_PATH: tokens.CountingTokens,
    http.TOKENIZE_PATH: tokens.Tokenizing,
    http.DETOKENIZE_PATH: tokens.Detokenizing,
    http.CHECK_PATH: Checking,
}
_ID_HEADER = http.REQUEST_ID_HEADER.encode()


def api_app(state: ServerState, probes: list[Route]) -> ASGIApp:
    endpoints: dict[str, ASGIApp] = {path: Handler(state, exchange) for path, exchange in _EXCHANGES.items()}
    post_routes = [Route(path, endpoint, methods=["POST"]) for path, endpoint in endpoints.items()]
    app = Starlette(
        routes=[*post_routes, *_model_routes(state), *probes, *(Route(path, _page_file) for path in page.FILES)],
        exception_handlers={RequestError: _request_error, 404: _unknown_route, 405: _wrong_method},
    )

    async def with_common_headers(scope: Scope, receive: Receive, send: Send) -> None:
        chosen_id = http.choose_request_id(dict(scope["headers"]).get(_ID_HEADER, b"").decode("latin-1"))
        request_id.set(chosen_id)

        def send_with_headers(message: Message) -> Awaitable[None]:
            if message["type"] == "http.response.start":
                # Close the connection, or the client could send its next request just as the pod exits.
                closing = [(b"connection", b"close")] if state.stopping else []
                message["headers"] = [*message["headers"], (_ID_HEADER, chosen_id.encode()), *closing]
            return send(message)

        # Endpoints bypass Starlette. They report their own errors, and its error middleware would slow every token.
        handler = endpoints.get(scope["path"], app) if scope["method"] == "POST" else app
        await handler(scope, receive, send_with_headers)

    return with_common_headers


def _model_routes(state: ServerState) -> list[Route]:
    async def all_models(request: Request) -> Response:
        state.authorize(Credentials.from_headers(request.headers))
        return json_response(http.model_list(state.models.names, state.models.adapters, state.context_length))

    async def one_model(request: Request) -> Response:
        state.authorize(Credentials.from_headers(request.headers))
        name = request.path_params["name"]
        schema = state.models.schema_named_in(name)
        fields = state.models.schemas[schema].described() if schema else {}
        model = http.model_object(name, state.context_length)
        return Response(json.dumps(model | fields), media_type="application/json")

    return [Route(http.MODELS_PATH, all_models), Route(http.MODELS_PATH + "/{name:path}", one_model)]


async def _page_file(request: Request) -> Response:
    file = page.FILES[request.scope["path"]]
    return Response(file.body, headers=file.headers)


async def _request_error(request: Request, error: Exception) -> Response:
    assert isinstance(error, RequestError)
    return error_response(error, request.url.path)


async def _unknown_route(request: Request, _: Exception) -> Response:
    return error_response(http.unknown_route(), request.url.path)


async def _wrong_method(request: Request, _: Exception) -> Response:
    path = request.url.path
    if path in page.FILES:  # a client that posts to / needs the list of routes
        return error_response(http.unknown_route(), path)
    return error_response(WrongMethodError("POST" if path in http.POST_PATHS else "GET"), path)
