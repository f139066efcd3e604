"""Serving an ASGI application on a socket."""

import contextlib
import functools
import math
import random
import socket
import ssl
import time
from collections.abc import AsyncIterator, Iterator
from typing import Any, cast

import httptools
import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from truecast import tasks
from truecast.api.connection import ON_DISCONNECT
from truecast.protocol import http
from truecast.server.failures import Reason, StartError

BACKLOG = 4096
GRACEFUL_SHUTDOWN_SECONDS = 2
_TICKS_PER_SECOND = 10


def bind(host: str, port: int) -> socket.socket:
    """Open a listening socket. Raises StartError.

    A wildcard address listens on both IPv4 and IPv6 where possible, so that one setting fits any cluster.
    """
    both = host in ("0.0.0.0", "::") and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in host else socket.AF_INET
    try:
        return socket.create_server(("::" if both else host, port), family=family, backlog=BACKLOG, dualstack_ipv6=both)
    except OSError as error:
        raise StartError(Reason.CONFIG_INVALID, f"cannot listen on port {port} of {host}: {error.strerror}") from None


class _Http(HttpToolsProtocol):
    """Ends a connection that has grown old, and declines an offer of another protocol, such as Java's `Upgrade: h2c`.

    The parser would leave the body of such a request unread, so the request is parsed again without that header.
    """

    def __init__(self, *args: Any, max_age_seconds: float, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # The jitter keeps connections that were opened together from all returning together.
        self._old_at = time.monotonic() + (max_age_seconds * random.uniform(2 / 3, 4 / 3) or math.inf)
        self.declined_head = b""
        self.parser = _Parser(self)
        self._unsent, self._unsent_since = 0, 0.0

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if self.cycle and (on_disconnect := cast(Any, self.cycle.scope).get(ON_DISCONNECT)):
            on_disconnect()

    def drop_if_unread(self, now: float) -> None:
        """A transport would otherwise keep its socket and its buffer for ever, even after it is closed."""
        if (unsent := self.transport.get_write_buffer_size()) != self._unsent:
            self._unsent, self._unsent_since = unsent, now
        elif unsent and now - self._unsent_since >= http.UNREAD_REPLY_SECONDS:
            self.transport.abort()

    def on_headers_complete(self) -> None:
        if not self.parser.should_upgrade() or self.parser.get_method() == b"CONNECT":
            super().on_headers_complete()
            if self.cycle and time.monotonic() > self._old_at:
                self.cycle.keep_alive = False  # the response says so, and then no request can be lost in a race
            return
        kept = b"".join(b"%b: %b\r\n" % header for header in self.headers if header[0] != b"upgrade")
        version = self.parser.get_http_version().encode()
        self.declined_head = b"%b %b HTTP/%b\r\n%b\r\n" % (self.parser.get_method(), self.url, version, kept)

    def on_message_complete(self) -> None:
        if not self.declined_head:
            super().on_message_complete()
            if not self.pipeline:
                self.flow.resume_reading()  # a large body has paused it, and then a disconnect would go unnoticed


class _Parser(httptools.HttpRequestParser):
    def __init__(self, protocol: _Http) -> None:
        super().__init__(protocol)
        self._protocol = protocol

    def feed_data(self, data: Any) -> None:
        protocol, parser = self._protocol, self
        while True:
            try:
                return httptools.HttpRequestParser.feed_data(parser, data)
            except httptools.HttpParserUpgrade as upgrade:
                if not protocol.declined_head:
                    raise
                data, protocol.declined_head = protocol.declined_head + data[upgrade.args[0] :], b""
                parser = protocol.parser = _Parser(protocol)


class Listener(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # the process has one handler, for all its listeners

    async def on_tick(self, counter: int) -> bool:
        if counter % _TICKS_PER_SECOND == 0:
            now = time.monotonic()
            for connection in list(self.server_state.connections):
                cast(_Http, connection).drop_if_unread(now)
        return await super().on_tick(counter)

    def stop_accepting(self) -> None:
        for server in self.servers:
            server.close()


@contextlib.asynccontextmanager
async def listening(
    app: ASGIApp, bound: socket.socket, tls: ssl.SSLContext | None = None, max_connection_age_seconds: float = 0
) -> AsyncIterator[Listener]:
    config = uvicorn.Config(
        app,
        interface="asgi3",
        http=functools.partial(_Http, max_age_seconds=max_connection_age_seconds),  # type: ignore[arg-type]
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="warning",
        access_log=False,
        server_header=False,
        proxy_headers=False,
        backlog=BACKLOG,
        timeout_keep_alive=http.KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=GRACEFUL_SHUTDOWN_SECONDS,
    )
    config.load()
    config.ssl = tls
    listener = Listener(config)
    serving = tasks.start("listener", listener.serve([bound]))
    try:
        yield listener
    finally:
        listener.should_exit = True
        await serving
