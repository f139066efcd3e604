"""Starts a proxy's API port and admin port, and drains them on shutdown."""

import asyncio
import contextlib
import signal
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest

from truecast.environment import Variables
from truecast.open_files import allow_many_open_files
from truecast_operator.forwarding.http import PROBE_PATHS
from truecast_operator.names import ADMIN_PORT, API_PORT


class ProxySettings(Variables):
    answer_seconds: float
    """How long a forwarded request may take until its response ends."""

    shutdown_delay_seconds: float = 0
    host: str | None = None
    port: int = API_PORT
    admin_port: int = ADMIN_PORT


async def run_until_signalled(serving: contextlib.AbstractAsyncContextManager[None], settings: ProxySettings) -> None:
    allow_many_open_files()
    stopped = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopped.set)
    async with serving:
        await stopped.wait()
        await asyncio.sleep(settings.shutdown_delay_seconds)


@contextlib.asynccontextmanager
async def listening(
    handle: Callable[[web.BaseRequest], Awaitable[web.StreamResponse]],
    settings: ProxySettings,
    registry: CollectorRegistry,
    drain_seconds: float,
    tls: ssl.SSLContext | None = None,
) -> AsyncIterator[None]:
    """On exit it finishes every request. The admin port stays open meanwhile."""
    admin = web.AppRunner(_admin_app(registry), access_log=None)
    server = web.Server(handle, handler_cancellation=True, auto_decompress=False, access_log=None)
    api = web.ServerRunner(server, shutdown_timeout=drain_seconds)
    async with contextlib.AsyncExitStack() as stack:
        for runner in (admin, api):
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
        await web.TCPSite(api, settings.host, settings.port, ssl_context=tls, backlog=1024).start()
        await web.TCPSite(admin, settings.host, settings.admin_port).start()
        yield


def _admin_app(registry: CollectorRegistry) -> web.Application:
    async def probe(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(registry), headers={"Content-Type": CONTENT_TYPE_LATEST})

    app = web.Application()
    app.add_routes([web.get("/metrics", metrics), *(web.get(path, probe) for path in PROBE_PATHS)])
    return app
