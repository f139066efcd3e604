"""Plain HTTP responses."""

import orjson
from starlette.responses import Response

from truecast.answers.errors import RequestError
from truecast.api.reply import Json, error_body

_ERROR_HEADERS = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}, 503: {"retry-after": "5"}}


def json_response(body: Json, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(orjson.dumps(body), status, headers, media_type="application/json")


def error_response(error: RequestError) -> Response:
    return json_response(error_body(error), error.status, _ERROR_HEADERS.get(error.status))
