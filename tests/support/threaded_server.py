"""Runs the whole server in a thread of this process, so that a test can control its engine."""

import asyncio
import threading
import time

import uvloop

from tests.support.scripted_engine import ScriptedEngine
from tests.support.server import manifest, metric
from truecast.server.lifecycle import Server
from truecast.server.listening import bind
from truecast.server.settings import ServerSettings
from truecast.spec.resource import StructuredModel
from truecast.spec.schemas import declarations_by_name


class ThreadedServer:
    """A context manager. `settings` are fields of ServerSettings."""

    def __init__(self, spec, make_engine=ScriptedEngine, **settings):
        resource = StructuredModel.model_validate(manifest({"engine": "Transformers", **spec}))
        settings.setdefault("schemas", declarations_by_name(resource.spec.schemas))

        def remember_engine(config):
            self.engine = make_engine(config)
            return self.engine

        self._server = Server(ServerSettings(resource, **settings), remember_engine)
        self._socket = bind("127.0.0.1", 0)
        self.port = self._socket.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self._loop = uvloop.new_event_loop()
        self._stop = asyncio.Event()
        self._failure = None
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self):
        self._thread.start()
        while not self._server.loaded:
            if self._failure:
                raise self._failure
            time.sleep(0.02)
        return self

    def __exit__(self, *_):
        self.stop()
        self._thread.join()

    def stop(self):
        """Start draining, as SIGTERM does."""
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._stop.set)

    def run(self, coroutine):
        """Run a coroutine on the server's event loop, which its engine belongs to."""
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    @property
    def scheduler(self):
        return self._server._state.scheduler

    def metric(self, name, **labels):
        return metric(self.url, name, **labels)

    def _run(self):
        try:
            self._loop.run_until_complete(self._server.run(self._socket, None, self._stop))
        except Exception as error:
            self._failure = error
