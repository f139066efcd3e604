"""Sends one row of a batch, and tries again while the failure is not the row's own."""

import asyncio
import itertools
import random
import time
from collections.abc import Callable

import httpx

from truecast.batch.results import Result, failure
from truecast.batch.rows import Row
from truecast.client.chat import ChatClient, status_error
from truecast.client.errors import ClientError, UnreachableError
from truecast.client.replies import error_code, error_message
from truecast.client.requests import Json

TRIES = 4
"""How often a row is sent while it meets a server error or a broken connection."""

FIRST_PAUSE_SECONDS = 0.25
MAX_PAUSE_SECONDS = 30

_UNAVAILABLE = (502, 503)
_CONFIDENCE = {"confidence": True}


class Sender:
    def __init__(self, client: ChatClient, defaults: Json, patience_seconds: float, *, tries_confidence: bool) -> None:
        """`patience_seconds` is how long a row waits for a server that is down."""
        self.tries_confidence = tries_confidence
        """Whether to ask for confidence although the user did not. It becomes false if the server refuses."""

        self.has_confidence = False
        self._client = client
        self._defaults = defaults
        self._patience = patience_seconds
        self._has_connected = False

    async def send(self, row: Row, on_wait: Callable[[Row, Exception], None]) -> Result:
        """Send the row until it has a result. Raises ClientError where every other row would fail too."""
        body = row.body or {}
        options = body.get("structured_outputs") or {}
        if not (self.tries_confidence and isinstance(options, dict)):
            return await self._send(row, on_wait)
        result = await self._send(row._replace(body=body | {"structured_outputs": _CONFIDENCE | options}), on_wait)
        self.has_confidence |= "field_confidence" in result.marks
        if not self.has_confidence and result.response and result.response["status_code"] == 400:
            result = await self._send(row, on_wait)
            self.tries_confidence &= result.error is not None
        return result

    async def _send(self, row: Row, on_wait: Callable[[Row, Exception], None]) -> Result:
        failures, up_at = 0, time.monotonic()
        for attempt in itertools.count():
            response, error = await self._try(row)
            is_unreachable = isinstance(error, UnreachableError)
            self._has_connected |= not is_unreachable
            if error is None:
                break
            if is_unreachable or error.status in _UNAVAILABLE:
                gives_up = not self._has_connected or time.monotonic() - up_at > self._patience
            else:
                failures, up_at = failures + (error.status != 429), time.monotonic()
                gives_up = failures == TRIES or (400 <= (error.status or 0) < 500 and error.status not in (408, 429))
            if gives_up and (is_unreachable or error.status == 401):
                raise error
            if gives_up:
                break
            on_wait(row, error)
            await asyncio.sleep(_pause(attempt, response))
        return _result(response, error)

    async def _try(self, row: Row) -> tuple[httpx.Response | None, ClientError | None]:
        try:
            response = await self._client.post(row.path.removeprefix("/v1"), self._defaults | (row.body or {}))
        except ClientError as error:
            return None, error
        return response, None if response.is_success else status_error(response, response.content)


def _pause(attempt: int, response: httpx.Response | None) -> float:
    """The seconds before the next try. They double, with jitter so that the rows do not all return at once."""
    asked = response.headers.get("retry-after", "") if response else ""
    least = min(int(asked), 10 * MAX_PAUSE_SECONDS) if asked.isdecimal() else 0
    return least + random.uniform(0.5, 1) * min(FIRST_PAUSE_SECONDS * (1 << min(attempt, 16)), MAX_PAUSE_SECONDS)


def _result(response: httpx.Response | None, error: ClientError | None) -> Result:
    if response is None:
        return failure("no_response", str(error))
    try:
        body = response.json()
    except ValueError:
        body = None
    if error is None and (not isinstance(body, dict) or body.get("error")):
        error = ClientError(f"the server's reply is not an answer: {error_message(response.content)}")
    reply = {"status_code": response.status_code, "request_id": response.headers.get("x-request-id"), "body": body}
    return failure(error_code(response.content) or "request_failed", str(error), reply) if error else Result(reply)
