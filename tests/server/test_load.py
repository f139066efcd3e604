"""Bursts, stalled clients and engine faults never occupy a slot in the batch or the queue indefinitely."""

import asyncio
import json
import socket
import time
import tracemalloc
from types import SimpleNamespace

import httpx
import pytest
from PIL import Image

from tests.support import api
from tests.support.api import body, client, refusal
from tests.support.images import data_url, encoded
from tests.support.model import model_folder
from tests.support.threaded_server import ThreadedServer
from tests.support.waiting import eventually
from truecast.api.chat import ChatBody
from truecast.api.fields.common import RequestBody
from truecast.engines.interface import EngineStats
from truecast.generation import limits
from truecast.generation.answer_validator import AnswerValidator
from truecast.generation.grammar_service import GrammarService
from truecast.generation.planner import Planner
from truecast.generation.scheduler import monitor
from truecast.protocol import http

pytestmark = pytest.mark.slow

PIXEL = data_url(encoded(Image.new("RGB", (1, 1))))
SERVING = {"maxQueuedRequests": 1, "engineStallSeconds": 3600}


@pytest.fixture(scope="module")
def small_server():
    spec = {"model": str(model_folder()), "tuning": {"maxBatchSize": 2, "contextLength": 10**6}, "serving": SERVING}
    with ThreadedServer(spec) as server:
        yield server


@pytest.fixture
async def server(small_server):
    yield small_server
    small_server.engine.reset()
    await eventually(lambda: small_server.metric("truecast_requests_in_flight") == 0)


@pytest.fixture
def clock(monkeypatch):
    """The clock by which the engine is judged to be hung."""
    clock = SimpleNamespace(ahead=0, monotonic=lambda: time.monotonic() + clock.ahead)
    monkeypatch.setattr(monitor, "time", clock)
    return clock


def send_without_reading(server, path=api.CHAT, **fields):
    """Open a connection that sends a request and never reads the reply."""
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
    connection.connect(("127.0.0.1", server.port))
    content = json.dumps(body(path, **fields))
    connection.sendall(f"POST {path} HTTP/1.1\r\nhost: a\r\ncontent-length: {len(content)}\r\n\r\n{content}".encode())
    return connection


def status(server, path):
    return client.get(server.url + path).status_code


async def test_a_full_queue_gives_429_and_admitted_requests_are_answered(server):
    server.engine.frozen = True
    async with httpx.AsyncClient(base_url=server.url) as http:
        admitted = asyncio.gather(*(http.post(api.CHAT, json=body()) for _ in range(3)))
        await eventually(lambda: server.metric("truecast_requests_queued") == 1)
        refused = await http.post(api.CHAT, json=body(stream=True))
        assert server.engine.running == 2
        server.engine.frozen = False
        assert [response.status_code for response in await admitted] == [200] * 3
    assert refusal(refused, 429)["code"] == "overloaded" and refused.headers["retry-after"] == "1"


@pytest.fixture
def endless_compile(monkeypatch):
    monkeypatch.setattr(GrammarService, "guide", lambda *_: asyncio.sleep(3600))


async def test_requests_that_wait_for_a_grammar_do_not_fill_the_queue(server, endless_compile):
    with send_without_reading(server, regex="a", n=3), send_without_reading(server, regex="a", n=3):
        await eventually(lambda: server.metric("truecast_requests_in_flight") == 2)
        assert api.ask(server).finish == "stop"


async def test_large_requests_leave_room_for_small_ones(server, endless_compile, monkeypatch):
    monkeypatch.setattr(limits, "HELD_REQUEST_BYTES", 1 << 20)
    large = {"regex": "a", "user": "x" * 300_000}
    with send_without_reading(server, **large):
        await eventually(lambda: server._server._state.scheduler.held_bytes > 300_000)
        refusal(api.post(server, **large), 429)
        assert api.ask(server).finish == "stop"


def test_a_body_of_too_many_values_is_refused_unparsed(server):
    assert "commas" in refusal(api.post(server, guided_json={"enum": [[]] * 600_000}), 413)["message"]


@pytest.mark.parametrize("fields", [{}, {"stream": True}, {"user": "x" * 100_000}], ids=["plain", "streamed", "large"])
async def test_a_client_that_disconnects_frees_its_slot_in_the_batch_or_the_queue(server, fields):
    before = server.metric("truecast_requests_total", outcome="cancelled")
    server.engine.frozen = True
    with send_without_reading(server, n=2, **fields), send_without_reading(server, **fields):
        await eventually(lambda: server.metric("truecast_requests_queued") == 1)
    await eventually(lambda: server.metric("truecast_requests_total", outcome="cancelled") == before + 2)
    assert server.engine.running == server.metric("truecast_requests_queued") == 0


async def test_a_client_that_stops_reading_a_stream_frees_its_slot(server, monkeypatch):
    monkeypatch.setattr(http, "UNREAD_REPLY_SECONDS", 0)
    before = server.metric("truecast_requests_total", outcome="cancelled")
    server.engine.frozen = True
    with send_without_reading(server, api.RESPONSES, stream=True, metadata={"echoed": "x" * 7_500_000}):
        await eventually(lambda: server.metric("truecast_requests_total", outcome="cancelled") == before + 1)
        assert server.engine.running == 0


@pytest.mark.parametrize("stream", [False, True])
async def test_a_reply_that_is_not_read_counts_against_the_limits_until_its_socket_is_dropped(
    server, monkeypatch, stream
):
    monkeypatch.setattr(http, "UNREAD_REPLY_SECONDS", 3600)
    scheduler, done = server._server._state.scheduler, server.metric("truecast_requests_total", outcome="success")
    with send_without_reading(server, api.RESPONSES, stream=stream, metadata={"echoed": "x" * 7_500_000}) as connection:
        await eventually(lambda: server.metric("truecast_requests_total", outcome="success") > done)
        assert scheduler.held_bytes > 7_500_000 and scheduler.accounts.of(None)._requests == 1
        monkeypatch.setattr(http, "UNREAD_REPLY_SECONDS", 0)
        await eventually(lambda: scheduler.held_bytes == scheduler.accounts.of(None)._requests == 0)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
        connection.settimeout(60)
        assert sum(map(len, iter(lambda: connection.recv(1 << 20), b""))) < 7_500_000


@pytest.mark.parametrize(
    ("path", "fields", "is_kept"),
    [
        (api.CHAT, {"user": "x" * 7_500_000}, False),
        (api.CHAT, {"messages": [{"role": "user", "content": "Hi", "reasoning": "x" * 7_500_000}]}, False),
        (api.RESPONSES, {"metadata": {"echoed": "x" * 7_500_000}}, True),
    ],
    ids=["ignored", "in the history", "echoed"],
)
async def test_what_a_request_keeps_while_it_waits_is_counted_and_the_rest_is_freed(server, path, fields, is_kept):
    scheduler, server.engine.frozen = server._server._state.scheduler, True
    with send_without_reading(server), send_without_reading(server):
        await eventually(lambda: server.engine.running == 2)
        tracemalloc.start()
        try:
            with send_without_reading(server, path, **fields):
                await eventually(lambda: scheduler.slots.queued == 1)
                await eventually(lambda: tracemalloc.get_traced_memory()[0] < scheduler.held_bytes + (1 << 20))
                assert (scheduler.held_bytes > 7_500_000) == is_kept
        finally:
            tracemalloc.stop()


async def test_answers_that_are_being_validated_hold_no_slot(server, monkeypatch):
    validating = []

    async def endless(*_):
        validating.append(True)
        await asyncio.Event().wait()

    monkeypatch.setattr(AnswerValidator, "validate", endless)
    with send_without_reading(server, regex="a"), send_without_reading(server, regex="a"):
        await eventually(lambda: len(validating) == 2)
        assert api.ask(server).finish == "stop"


async def test_images_take_room_until_their_request_ends_and_flex_ones_have_their_own(server, monkeypatch):
    state = server._server._state
    monkeypatch.setattr(state.loaded().planner._encoder._images, "_processor", lambda prompt, images: (prompt, images))
    monkeypatch.setattr(state.scheduler, "image_rooms", [(asyncio.Lock(), asyncio.Semaphore(1)) for _ in range(2)])
    monkeypatch.setattr(state.scheduler.slots, "_flex_capacity", 2)
    # The test model's template takes only text, so the image is one that no message shows.
    monkeypatch.setattr(ChatBody, "request", lambda *given: RequestBody.request(*given)._replace(image_urls=(PIXEL,)))
    server.engine.frozen = True
    with send_without_reading(server, service_tier="flex"):
        await eventually(lambda: server.engine.running == 1)
        assert "images" in refusal(api.post(server, service_tier="flex"), 429)["message"]
        with send_without_reading(server):
            await eventually(lambda: server.engine.running == 2)
            waiting = asyncio.create_task(asyncio.to_thread(api.ask, server))
            await eventually(lambda: state.scheduler.preparing == 1)
    server.engine.frozen = False
    assert (await waiting).finish == "stop"
    await eventually(lambda: not any(room.locked() for _, room in state.scheduler.image_rooms))


def test_counting_tokens_has_a_deadline(server, monkeypatch):
    monkeypatch.setattr(Planner, "count", lambda *_: asyncio.Event().wait())
    monkeypatch.setattr(server._server._state, "timeout_seconds", 0)
    assert refusal(client.post(f"{server.url}/tokenize", json={"prompt": "a"}), 504)["code"] == "deadline_exceeded"


def test_a_body_that_never_arrives_times_out(server, monkeypatch):
    monkeypatch.setattr(http, "BODY_SECONDS", 0.1)
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(f"POST {api.CHAT} HTTP/1.1\r\nhost: a\r\ncontent-length: 9\r\n\r\n".encode())
        assert connection.recv(4096).startswith(b"HTTP/1.1 408")


def test_the_requests_of_a_hung_engine_time_out(server, monkeypatch):
    monkeypatch.setattr(server._server._state, "timeout_seconds", 0)
    server.engine.frozen = True
    assert refusal(api.post(server), 504)["code"] == api.ask(server, stream=True).error["code"] == "deadline_exceeded"


async def test_a_hung_engine_fails_liveness_even_after_its_clients_have_left(server, clock):
    server.engine.frozen = True
    with send_without_reading(server):
        await eventually(lambda: server.engine.running)
        clock.ahead += SERVING["engineStallSeconds"] + 1
    await eventually(lambda: not server.engine.running)
    assert (status(server, "/healthz"), status(server, "/readyz")) == (503, 503)
    server.engine.frozen = False
    api.ask(server)
    assert status(server, "/healthz") == 200


def test_an_idle_engine_is_not_reported_as_hung(server, clock):
    api.ask(server)
    clock.ahead += SERVING["engineStallSeconds"] + 1
    assert status(server, "/healthz") == 200


def test_a_dead_engine_fails_liveness_and_a_degraded_one_stays_ready(server):
    api.ask(server)
    server.engine.health = EngineStats(degraded="no hook")
    assert client.get(f"{server.url}/readyz").json().items() >= {"ready": True, "degraded": "no hook"}.items()
    assert server.metric("truecast_engine_degraded") == 1
    server.engine.health = EngineStats(fault="rank 1 died")
    assert client.get(f"{server.url}/healthz").json() == {"healthy": False, "fault": "rank 1 died"}
    assert server.metric("truecast_engine_up") == 0
