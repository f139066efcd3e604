import contextlib
import dataclasses

import pytest
import pytest_asyncio
from prometheus_client import CollectorRegistry

from tests.grammars.support import VOCABULARY, Server
from tests.support.redis import RedisServer
from truecast.grammars import redis_connection
from truecast.grammars.settings import CacheSettings, RedisSettings
from truecast.grammars.store import GrammarStore, compiler_pool


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def compilers():
    """One pool for every store, because starting it takes seconds."""
    async with compiler_pool(VOCABULARY, size=2) as pool:
        yield pool


@pytest.fixture
def redis():
    with RedisServer() as server:
        yield server


@pytest_asyncio.fixture(loop_scope="session")
async def start_server(compilers, monkeypatch):
    monkeypatch.setattr(redis_connection, "HEARTBEAT_SECONDS", 0.05)
    # So that a slow test machine does not look like an outage.
    monkeypatch.setattr(redis_connection, "EXCHANGE_SECONDS", 2)
    async with contextlib.AsyncExitStack() as stack:

        async def start_server(url=None, vocabulary=VOCABULARY, **settings):
            defaults = CacheSettings(RedisSettings.from_url(url) if url else None, signing_key=b"key")
            server = Server(CollectorRegistry(), compilers)
            chosen = dataclasses.replace(defaults, **settings)
            store = GrammarStore(vocabulary, chosen, server.registry, server, server.admit_load)
            server.store = await stack.enter_async_context(store)
            return server

        yield start_server
