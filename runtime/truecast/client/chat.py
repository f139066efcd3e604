"""Sending chat requests, and reading their streams."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from functools import cache
from typing import Any, Self

import httpx
from pydantic import ValidationError

from truecast.client.errors import ClientError, UnreachableError
from truecast.client.replies import Chunk, Completion, Delta, ModelList, error_code, error_message, event_data, quote
from truecast.client.requests import Endpoint

CONNECT_SECONDS = 10

_STREAMED = {"stream": True, "stream_options": {"include_usage": True}}


class ChatClient:
    """A streaming chat client, used as an async context manager. It raises only ClientError, and never retries."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.url = endpoint.public_url
        self._route = cache(endpoint.route)
        self._timeout_seconds = endpoint.timeout_seconds
        self._headers = endpoint.headers() | {"content-type": "application/json"}
        self._tls = endpoint.tls()
        self._transport = endpoint.transport
        # Each request in flight has its own pool. A shared pool scans all its connections whenever a request starts or
        # ends, and a benchmark would measure that overhead.
        self._idle: list[httpx.AsyncClient] = []

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        while self._idle:
            await self._idle.pop().aclose()

    async def models(self) -> list[str]:
        """The listed names, without those that only stand for another."""
        async with self._response("GET", "/models") as response:
            body = await response.aread()
        try:
            return [model.id for model in ModelList.model_validate_json(body).data if not model.alias_of]
        except ValidationError:
            raise ClientError(f"{self.url}/models is not a list of models: {quote(body)}") from None

    async def declared_schema(self, model: str) -> Any:
        """The JSON Schema that the model's name selects, or None if it selects none or the server does not say."""
        async with self._exchange("GET", f"/models/{model}", None) as response:
            await response.aread()
        try:
            return response.json()["schema"]
        except (ValueError, LookupError, TypeError):
            return None

    async def complete(self, request: Mapping[str, Any], on_delta: Callable[[Delta], None] | None = None) -> Completion:
        """Stream one chat completion and return it. Its timestamps come from time.perf_counter."""
        completion = Completion()
        async with self._response("POST", "/chat/completions", json.dumps({**request, **_STREAMED})) as response:
            if not response.headers.get("content-type", "").startswith("text/event-stream"):
                raise ClientError(f"{self.url} did not stream its answer: {error_message(await response.aread())}")
            async for data in event_data(response.aiter_bytes()):
                if data and data != b"[DONE]":
                    chunk = _read_chunk(data)
                    completion.add(chunk, time.perf_counter())
                    if on_delta and chunk.choices:
                        on_delta(chunk.choices[0].delta)
        if completion.finish_reason is None:
            raise ClientError("the stream ended before the answer did")
        return completion

    async def post(self, path: str, request: Mapping[str, Any]) -> httpx.Response:
        """Send a request that is not streamed. Any status is returned, not raised."""
        async with self._exchange("POST", path, json.dumps(request)) as response:
            await response.aread()
        return response

    @asynccontextmanager
    async def _response(self, method: str, path: str, body: str | None = None) -> AsyncIterator[httpx.Response]:
        async with self._exchange(method, path, body) as response:
            if not response.is_success:
                raise status_error(response, await response.aread())
            yield response

    @asynccontextmanager
    async def _exchange(self, method: str, path: str, body: str | None) -> AsyncIterator[httpx.Response]:
        url = self._route(path)
        http = self._idle.pop() if self._idle else self._new_pool()
        try:
            async with asyncio.timeout(self._timeout_seconds), http.stream(method, url, content=body) as response:
                yield response
        except TimeoutError:
            raise ClientError(f"no complete answer arrived within {self._timeout_seconds:g} s") from None
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            hint = "; name its CA with --ca-file" if "CERTIFICATE_VERIFY_FAILED" in str(error) else ""
            raise UnreachableError(f"cannot connect to {self.url}: {str(error) or 'timed out'}{hint}") from None
        except httpx.HTTPError as error:
            raise ClientError(f"the connection to {self.url} broke: {str(error) or type(error).__name__}") from None
        finally:
            self._idle.append(http)

    def _new_pool(self) -> httpx.AsyncClient:
        timeout = httpx.Timeout(None, connect=CONNECT_SECONDS)
        try:
            return httpx.AsyncClient(
                headers=self._headers, verify=self._tls, timeout=timeout, transport=self._transport
            )
        except (ImportError, ValueError, httpx.InvalidURL) as error:
            raise ClientError(f"cannot use the proxy that the environment names: {error}") from None


def status_error(response: httpx.Response, body: bytes) -> ClientError:
    cause = error_message(body) or response.reason_phrase
    return ClientError(f"the server answered {response.status_code}: {cause}", response.status_code, error_code(body))


def _read_chunk(data: bytes) -> Chunk:
    try:
        chunk = Chunk.model_validate_json(data)
    except ValidationError:
        raise ClientError(f"the stream holds an event that is not a chat chunk: {quote(data)}") from None
    if chunk.failure is not None:
        raise ClientError(f"the answer failed: {chunk.failure}")
    return chunk
