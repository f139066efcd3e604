"""Sends a client's request on with its body unchanged, and makes the responses that a proxy gives itself."""

import logging
import ssl

import aiohttp
from aiohttp import web
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

from truecast import page
from truecast.protocol import http
from truecast.protocol.errors import RequestError, ServerError, WrongMethodError

PROBE_PATHS = ("/healthz", "/readyz", "/health")
# Some networks drop a connection to an empty Service instead of refusing it.
CONNECT_SECONDS = 2

_HOP_BY_HOP = (
    "Connection",
    "Expect",
    "Keep-Alive",
    "Proxy-Authorization",
    "TE",
    "Transfer-Encoding",
    "Upgrade",
    "HTTP2-Settings",
)
_AUTOMATIC_HEADERS = ("Accept", "Accept-Encoding", "Content-Type", "User-Agent")

logger = logging.getLogger(__name__)


class UnreachableError(Exception):
    """Nothing was sent, so the request can be sent again."""


class PodFailedError(ServerError):
    status = 502


def session() -> aiohttp.ClientSession:
    """Returns a session with one connection for each request, so that a Service spreads them over its pods."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(force_close=True, limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=_AUTOMATIC_HEADERS,
        auto_decompress=False,
    )


async def send(
    client: aiohttp.ClientSession,
    service: URL,
    request: web.BaseRequest,
    body: bytearray,
    request_id: str,
    seconds: float,
    tls: ssl.SSLContext | None = None,
) -> aiohttp.ClientResponse:
    """Raises UnreachableError or PodFailedError."""
    headers = end_to_end_headers(request.headers)
    headers[http.REQUEST_ID_HEADER] = request_id
    headers.popall("Host", None)  # a mesh routes by it, and would send the request back here
    try:
        return await client.request(
            request.method,
            service.with_path(request.path).with_query(request.query),
            headers=headers,
            data=body or None,
            allow_redirects=False,
            ssl=tls or True,
            timeout=aiohttp.ClientTimeout(total=seconds, sock_connect=CONNECT_SECONDS),
        )
    except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
        raise UnreachableError from error
    except (aiohttp.ClientError, TimeoutError) as error:
        logger.warning("a pod failed to answer", extra={"error": repr(error)})
        raise PodFailedError("the model's pod accepted the request but did not answer") from error


def end_to_end_headers(headers: CIMultiDictProxy[str]) -> CIMultiDict[str]:
    kept = CIMultiDict(headers)
    for name in _HOP_BY_HOP:
        kept.popall(name, None)
    return kept


def own_response(request: web.BaseRequest) -> web.Response | None:
    """A proxy answers probes and serves the page itself. Neither needs a key, and neither may wake a model."""
    if request.path in PROBE_PATHS:
        return web.json_response({"status": "ok"})
    if request.method in ("GET", "HEAD") and (file := page.FILES.get(request.path)):
        return web.Response(body=file.body, headers=file.headers)
    return None


def check_route(request: web.BaseRequest) -> None:
    if request.path in http.POST_PATHS:
        methods = ["POST"]
    elif f"{request.path}/".startswith(f"{http.MODELS_PATH}/"):
        methods = ["GET", "HEAD"]
    else:
        raise http.unknown_route()
    if request.method not in methods:
        raise WrongMethodError(methods[0])


def with_common_headers(response: web.StreamResponse, request_id: str) -> web.StreamResponse:
    """Every response closes its connection, so that the client's next request can go elsewhere, such as to a pod."""
    response.headers.setdefault(http.REQUEST_ID_HEADER, request_id)
    response.force_close()
    return response


def error_response(error: RequestError, request: web.BaseRequest, request_id: str) -> web.StreamResponse:
    response = web.json_response(http.error_body(error, request.path), status=error.status, headers=error.headers)
    return with_common_headers(response, request_id)
