"""What the operator reads from a real server: the requests that wait, the KV cache, and whether its GPUs are idle."""

import asyncio

import aiohttp
import httpx
import pytest

from tests.support import api
from tests.support.waiting import eventually
from truecast.engines.interface import EngineStats
from truecast.generation.scheduler.waits import Waits
from truecast_operator.scaling import idle, readings
from truecast_operator.scaling.idle import Activity, activities
from truecast_operator.scaling.policy import Reading
from truecast_operator.status.gauges import ModelGauges
from truecast_operator.status.gpus import Holder


@pytest.fixture
async def http(server, monkeypatch):
    monkeypatch.setattr(readings, "ADMIN_PORT", server.port)
    async with aiohttp.ClientSession() as session:
        yield session


async def test_a_server_shows_the_requests_that_its_engine_keeps_waiting_but_not_flex(server, http):
    async def late():
        reading = await readings.read_load(http, "127.0.0.1")
        return reading.waiting.get(1) == 2 and reading

    server.engine.frozen, server.engine.health = True, EngineStats(kv_cache_usage=5e-05)
    async with httpx.AsyncClient(base_url=server.url, timeout=60) as client:
        tiers = ("flex", "default", "default", "default")
        replies = asyncio.gather(*(client.post(api.CHAT, json=api.body(service_tier=each)) for each in tiers))
        reading = await eventually(late)
        server.engine.frozen = False
        assert [each.status_code for each in await replies] == [200] * 4
    assert (reading.requests, reading.kv_cache_usage, reading.waiting.get(60)) == (4, 5e-05, None)
    assert (await readings.read_load(http, "127.0.0.1")).waiting == {}
    assert b"truecast_requests_total" not in await readings.read_metrics(http, "127.0.0.1", readings.LOAD_SERIES)


def test_a_long_prompt_that_is_being_read_does_not_wait_but_those_behind_it_do():
    now = 0
    waits = Waits(lambda: now)
    for request in "ab":
        waits.begin(request)
    now = 3
    waits.begin("c")
    assert waits.longer_than(2) == 2  # the batch is full
    for request in "abc":
        waits.enter_engine(request)
    assert [waits.longer_than(2), waits.longer_than(5)] == [1, 0]
    waits.end("a")
    assert waits.longer_than(2) == 0


def test_only_a_replica_that_is_seen_to_do_nothing_keeps_its_time():
    seen = {"idle": Reading(0, 7), "long answer": Reading(1, 7), "between polls": Reading(0, 8), "silent": None}
    before = dict.fromkeys([*seen, "deleted"], Activity(7, 0))
    times = {uid: each.time for uid, each in activities(before, seen | {"new": Reading(0, 0)}, 30).items()}
    assert times == {"idle": 0, "long answer": 30, "between polls": 30, "silent": 30, "new": 30}


async def test_a_pod_without_requests_and_one_that_does_not_start_are_idle_until_a_request_comes(
    server, http, monkeypatch
):
    monkeypatch.setattr(idle, "POLL_SECONDS", 0.01)
    monkeypatch.setattr(idle, "IDLE_SECONDS", 0.3)
    monkeypatch.setattr(ModelGauges, "holders", [Holder("serves", 1, "127.0.0.1"), Holder("crashes", 1, None)])
    gauges = ModelGauges()
    watching = asyncio.create_task(idle.watch_idle_gpus(http, gauges))
    await eventually(lambda: gauges.idle_pods == {"serves", "crashes"})
    server.engine.frozen = True
    reply = asyncio.create_task(asyncio.to_thread(api.post, server))
    await eventually(lambda: gauges.idle_pods == {"crashes"})
    server.engine.frozen = False
    await reply
    watching.cancel()
