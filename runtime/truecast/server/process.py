"""A server as a process: its event loop and its signals."""

import asyncio
import os
import signal
import socket

import uvloop

from truecast.server.lifecycle import Server
from truecast.server.settings import Settings


def run_until_signalled(settings: Settings, api: socket.socket, admin: socket.socket | None) -> None:
    """The first SIGTERM or SIGINT drains, and a second one exits at once. Raises StartError."""
    server = Server(settings)

    async def run() -> None:
        stop = asyncio.Event()

        def on_signal(number: int) -> None:
            # A load cannot be interrupted, and until it ends there is nothing to drain.
            if stop.is_set() or not server.loaded:
                os._exit(128 + number)
            stop.set()

        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, on_signal, number)
        await server.run(api, admin, stop)

    uvloop.run(run())
