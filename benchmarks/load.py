"""A load generator for requests. A full HTTP client would cost as much as the servers that it is to measure."""

import asyncio
import functools
import random
import re
import time
from typing import NamedTuple

import httptools
import orjson
import uvloop

from tests.support import api

WORDS = ["buy", "sell", "shares", "of", "the", "order", "today", "at", "market", "price", "for", "client", "please"]

_HEAD = b"POST %b HTTP/1.1\r\nhost: a\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"
_CONTENT = re.compile(rb'"content":"[^"]')
_chance = random.Random(0)


class Reply(NamedTuple):
    body: bytes
    first_token_seconds: float | None

    @property
    def events(self):
        return [orjson.loads(line[6:]) for line in self.body.splitlines() if line.startswith(b"data: {")]


def new_text(words=64):
    """Each request has a text of its own, so that no cache can stand in for the work on a prompt."""
    return " ".join(_chance.choices(WORDS, k=words))


def request_body(schema, **fields):
    messages = [{"role": "user", "content": new_text()}]
    return orjson.dumps(api.body(messages=messages, response_format=api.json_format(schema), **fields))


def send_all(server, bodies, connections, path=api.CHAT):
    """The replies, and the seconds that they took."""
    replies, waiting = [], iter(bodies)

    async def keep_sending():
        loop = asyncio.get_running_loop()
        connect = functools.partial(_Connection, path, waiting, replies)
        _, connection = await loop.create_connection(connect, "127.0.0.1", server.port)
        await connection.closed

    async def timed():
        start = time.perf_counter()
        await asyncio.gather(*(keep_sending() for _ in range(connections)))
        return time.perf_counter() - start

    seconds = uvloop.run(timed())
    assert len(replies) == len(bodies), "the server closed a connection"
    return replies, seconds


class _Connection(asyncio.Protocol):
    """Sends one body after another."""

    def __init__(self, path, waiting, replies):
        self._path = path.encode()
        self._waiting = waiting
        self._replies = replies
        self.data_received = httptools.HttpResponseParser(self).feed_data
        self.closed = asyncio.get_running_loop().create_future()

    def connection_made(self, transport):
        self._transport = transport
        self._send_next()

    def connection_lost(self, error):
        self.closed.set_result(None)

    def on_body(self, part):
        self._parts.append(part)
        if self._first_token_seconds is None and _CONTENT.search(part):
            self._first_token_seconds = time.perf_counter() - self._sent

    def on_message_complete(self):
        self._replies.append(Reply(b"".join(self._parts), self._first_token_seconds))
        self._send_next()

    def _send_next(self):
        self._parts, self._first_token_seconds, self._sent = [], None, time.perf_counter()
        if body := next(self._waiting, None):
            self._transport.write(_HEAD % (self._path, len(body)) + body)
        else:
            self._transport.close()
