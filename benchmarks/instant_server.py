"""A stand-in for a server, which costs nothing. It gives every request one answer, at once or after a fixed time."""

import asyncio
import contextlib
import json
import time
from collections.abc import AsyncIterator

import httptools

ANSWER = {"shop": "City Cabs", "total": 33.5, "lines": [{"name": "Fare", "price": 31}, {"name": "Night", "price": 2.5}]}
CHARACTERS_PER_TOKEN = 4

_TEXT = json.dumps(ANSWER)
_END = {"finish_reason": "stop", "field_confidence": {"/total": 0.5}}


def _reply(content_type: bytes, body: str) -> bytes:
    head = b"HTTP/1.1 200 OK\r\ncontent-type: %b\r\ncontent-length: %d\r\n\r\n" % (content_type, len(body))
    return head + body.encode()


def _events() -> str:
    tokens = (_TEXT[at : at + CHARACTERS_PER_TOKEN] for at in range(0, len(_TEXT), CHARACTERS_PER_TOKEN))
    chunks = [{"choices": [{"delta": {"content": each}}]} for each in tokens]
    chunks.append({"choices": [_END], "checked_keywords": []})
    return "".join(f"data: {json.dumps(each)}\n\n" for each in chunks)


_WHOLE = _reply(b"application/json", json.dumps({"choices": [{"message": {"content": _TEXT}} | _END]}))
_STREAMED = _reply(b"text/event-stream", _events())


class _Connection(asyncio.Protocol):
    def __init__(self, seconds, arrivals):
        self._seconds, self._arrivals = seconds, arrivals
        self._parser = httptools.HttpRequestParser(self)
        self._body = bytearray()

    def connection_made(self, transport):
        self._transport = transport

    def data_received(self, data):
        self._parser.feed_data(data)

    def on_body(self, part):
        self._body += part

    def on_message_complete(self):
        reply = _STREAMED if b'"stream": true' in self._body else _WHOLE
        if b'"max_tokens": 1,' in self._body:  # `eval` is finding out what the server can do
            self._transport.write(reply)
        else:
            self._arrivals.append(time.monotonic())
            asyncio.get_running_loop().call_later(self._seconds, self._transport.write, reply)
        self._body.clear()


@contextlib.asynccontextmanager
async def instant_server(seconds: float = 0) -> AsyncIterator[tuple[list[str], list[float]]]:
    """Yield the options with which a command uses it, and the times at which its requests arrive."""
    arrivals: list[float] = []
    server = await asyncio.get_running_loop().create_server(lambda: _Connection(seconds, arrivals), "127.0.0.1", 0)
    with contextlib.closing(server):
        yield [f"--url=http://127.0.0.1:{server.sockets[0].getsockname()[1]}", "--model=a"], arrivals
