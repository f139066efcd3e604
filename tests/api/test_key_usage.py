"""Usage is counted and limited by the name of the API key."""

import asyncio
import hashlib
import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import httpx
import pytest
from prometheus_client import CollectorRegistry

from tests.support import api
from tests.support.model import model_folder
from tests.support.threaded_server import ThreadedServer
from tests.support.waiting import eventually
from truecast.generation import limits
from truecast.generation.metrics import OUTCOMES, Metrics
from truecast.generation.scheduler.keys import Accounts
from truecast.generation.scheduler.scheduler import Reservation, Scheduler
from truecast.protocol.api_keys import ApiKeys
from truecast.protocol.errors import OverloadedError, RateLimitError
from truecast.server import listening
from truecast.spec.resource import ModelSpec
from truecast.spec.serving import KEY_LIMITS_FILE, KeyLimit

LIMITS = [
    {"name": "single", "maxConcurrentRequests": 1},
    {"name": "frugal", "tokensPerMinute": 10},
    *({"name": name, "tokensPerMinute": 1000} for name in ("bursting", "brief", "several")),
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    for name in ("single", "frugal", "bursting", "brief", "several", "free"):
        (folder / name).write_text(f"{name}-old\n{name}-new\n")
    keys = ApiKeys(folder)
    keys.reload()
    serving = {"keyLimits": LIMITS, "maxConnectionAgeSeconds": 600}
    with ThreadedServer({"model": str(model_folder()), "serving": serving}, keys=keys) as started:
        yield started


def post(server, key, **fields):
    return api.post(server, headers={"x-api-key": key}, **fields)


def limited(clock=lambda: 0, **limit):
    account = Accounts(Metrics(CollectorRegistry()), clock).of("a")
    account.set_limit(KeyLimit(name="a", **limit))
    return account


async def test_a_pod_counts_a_new_key_from_zero_and_follows_its_file_of_limits(tmp_path):
    def write_limit(**limit):
        text = json.dumps({"keyLimits": [{"name": "first", **limit}] if limit else []})
        (tmp_path / KEY_LIMITS_FILE).write_text(text)
        return hashlib.sha256(text.encode()).hexdigest()

    def series(key):
        return re.findall(rf'^truecast_key_.*key="{key}".* (.*)', api.client.get(f"{pod.url}/metrics").text, re.M)

    (folder := tmp_path / "keys").mkdir()
    (folder / "first").write_text("one")
    (keys := ApiKeys(folder)).reload()
    (schemas := tmp_path / "schemas.json").write_text("{}")
    write_limit(tokensPerMinute=1)  # the manifest has none, since they were edited after the revision was made
    with ThreadedServer({"model": str(model_folder())}, keys=keys, schemas=schemas) as pod:
        assert series("first") == ["0.0"] * (len(OUTCOMES) + 2)
        assert [post(pod, "one").status_code for _ in range(2)] == [200, 429]
        digest = write_limit()
        (folder / "second").write_text("two")
        await eventually(lambda: api.client.get(f"{pod.url}/readyz").json()["keyLimitsDigest"] == digest)
        assert post(pod, "one").status_code == 200
        assert await eventually(lambda: series("second")) == ["0.0"] * (len(OUTCOMES) + 2)


def test_a_lower_limit_counts_the_requests_that_have_begun():
    account = limited(maxConcurrentRequests=3)
    for _ in range(3):
        account.enter()
    account.set_limit(KeyLimit(name="a", maxConcurrentRequests=1))
    for _ in range(3):
        with pytest.raises(RateLimitError):
            account.enter()
        account.leave()
    account.enter()


@pytest.mark.parametrize(("tokens_per_minute", "left"), [(100, 40), (150, 90), (50, 40), (10, 10)])
def test_a_new_allowance_forgives_nothing_that_was_spent(tokens_per_minute, left):
    account = limited(tokensPerMinute=100)
    account.charge_prompt(60)
    account.set_limit(KeyLimit(name="a", tokensPerMinute=tokens_per_minute))
    account.charge_prompt(left - 1)
    account.require_tokens()
    account.charge_prompt(1)
    with pytest.raises(RateLimitError):
        account.require_tokens()


@pytest.mark.parametrize("limit", [None, KeyLimit(name="a", tokensPerMinute=10_000)])
async def test_a_request_that_waits_is_woken_by_a_looser_limit(limit):
    account = limited(tokensPerMinute=1)
    account.set_aside(5000, is_flex=False)
    waiting = asyncio.create_task(account.wait_for_tokens())
    await asyncio.sleep(0)
    account.set_limit(limit)
    await asyncio.wait_for(waiting, 30)


def test_tokens_are_counted_and_limited_for_all_keys_of_a_name_and_no_other(server):
    server.engine.add_scripts("one two")
    usage = post(server, "frugal-old").json()["usage"]
    counted = [server.metric("truecast_key_tokens_total", key="frugal", kind=kind) for kind in ("prompt", "answer")]
    assert counted == [usage["prompt_tokens"], usage["completion_tokens"]]
    refused = post(server, "frugal-new", stream=True)
    assert api.refusal(refused, 429)["code"] == "rate_limit_exceeded" and int(refused.headers["retry-after"]) > 60
    assert post(server, "free-old").status_code == 200
    assert server.metric("truecast_key_requests_total", key="frugal", outcome="limited") == 1
    assert server.metric("truecast_requests_total", outcome="overloaded") == 0


async def test_a_name_gets_its_place_back_when_its_request_ends(server):
    server.engine.frozen = True
    with ThreadPoolExecutor() as threads:
        first = threads.submit(post, server, "single-old")
        await eventually(lambda: server.engine.running)
        refused = post(server, "single-new")
        server.engine.frozen = False
    assert [each.status_code for each in (first.result(), refused, post(server, "single-new"))] == [200, 429, 200]


async def burst(server, key, script):
    """Send 20 requests, all of which have arrived before the engine writes a token."""
    server.engine.reset()
    server.engine.add_scripts(*[script] * 20)
    server.engine.frozen = True
    with ThreadPoolExecutor(20) as threads:
        replies = [threads.submit(post, server, key, max_tokens=400) for _ in range(20)]
        await eventually(lambda: server.scheduler.accounts.of(key.removesuffix("-old")).waiting == 17)
        assert server.metric("truecast_requests_in_flight") == 3
        server.engine.frozen = False
    server.engine.reset()
    return [each.result() for each in replies]


async def test_requests_that_arrive_together_overdraw_the_tokens_by_one_request_at_most(server):
    replies = await burst(server, "bursting-old", "word " * 500)
    used = [each.json()["usage"]["total_tokens"] for each in replies if each.status_code == 200]
    assert len(used) == 3 and sum(used[1:]) < 1000 < sum(used)
    assert {each.json()["error"]["code"] for each in replies if each.status_code != 200} == {"rate_limit_exceeded"}


async def test_the_answers_of_one_request_take_turns_at_the_tokens(server):
    server.engine.reset()
    server.engine.add_scripts(*["word"] * 20)
    server.engine.frozen = True
    with ThreadPoolExecutor() as threads:
        reply = threads.submit(post, server, "several-old", max_tokens=400, n=20)
        await eventually(lambda: server.engine.running >= 3)
        running, server.engine.frozen = server.engine.running, False
    assert (running, len(reply.result().json()["choices"])) == (3, 20)


async def test_a_high_token_limit_that_short_answers_do_not_use_gets_no_request_refused(server):
    assert {each.status_code for each in await burst(server, "brief-old", "word")} == {200}


@pytest.mark.parametrize(
    ("path", "fields"),
    [("/tokenize", {"prompt": "a"}), ("/detokenize", {"tokens": [9]}), ("/v1/messages/count_tokens", api.body())],
)
async def test_a_request_for_tokens_is_limited_counted_and_logged_like_any_other(server, caplog, path, fields):
    def send():
        return api.client.post(server.url + path, json=fields, headers={"x-api-key": "single-new"}).status_code

    def counts():
        return [server.metric("truecast_tokenizer_requests_total", outcome=each) for each in ("limited", "success")]

    caplog.set_level("INFO", "truecast.api")
    before, server.engine.frozen = counts(), True
    with ThreadPoolExecutor() as threads:
        threads.submit(post, server, "single-old")
        await eventually(lambda: server.engine.running)
        refused = send()
        server.engine.frozen = False
    assert (refused, send(), counts()) == (429, 200, [each + 1 for each in before])
    logged = [(each.key, each.status) for each in caplog.records if getattr(each, "path", "") == path]
    assert logged == [("single", 429), ("single", 200)]


async def test_a_client_that_leaves_pays_for_what_was_generated(server):
    def paid():
        return server.metric("truecast_key_tokens_total", key="free", kind="answer")

    post(server, "free-old")
    before, server.engine.step_seconds = paid(), 0.01
    server.engine.add_scripts("word " * 1000)
    request = {"json": api.body(stream=True), "headers": {"x-api-key": "free-old"}}
    with api.client.stream("POST", server.url + api.CHAT, **request) as response:
        next(line for line in response.iter_lines() if "word" in line)
    await eventually(lambda: paid() > before)
    server.engine.reset()


def test_an_old_connection_is_closed_after_a_whole_answer(server, monkeypatch):
    with httpx.Client(base_url=server.url, headers={"x-api-key": "free-old"}) as client:
        young = client.get("/healthz")
        monkeypatch.setattr(listening, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + 801))
        old = client.post(api.CHAT, json=api.body(stream=True))
        assert (young.headers.get("connection"), old.headers["connection"]) == (None, "close")
        assert api.read(old).finish == "stop" and client.get("/healthz").status_code == 200


def test_an_overdrawn_allowance_is_repaid_at_its_rate_and_never_saved_beyond_a_minute():
    now = 0
    account = limited(lambda: now, tokensPerMinute=60)
    now = 600
    account.require_tokens()
    account.charge_prompt(50)
    account.charge_answer(39)
    with pytest.raises(RateLimitError) as raised:
        account.require_tokens()
    assert raised.value.headers == {"retry-after": "30"}
    now += 30
    account.require_tokens()


async def test_the_requests_that_wait_for_tokens_are_bounded(monkeypatch):
    monkeypatch.setattr(limits, "MAX_WAITING_FOR_TOKENS", 1)
    account = limited(tokensPerMinute=60)
    account.set_aside(60, is_flex=False)
    waiting = asyncio.create_task(account.wait_for_tokens())
    await asyncio.sleep(0)
    with pytest.raises(RateLimitError, match="wait for its tokens"):
        await account.wait_for_tokens()
    assert not waiting.done()
    account.set_aside(-60, is_flex=False)
    await waiting


async def test_tokens_that_flex_has_set_aside_hold_up_only_flex():
    account = limited(tokensPerMinute=60)
    account.set_aside(4096, is_flex=True)
    await account.wait_for_tokens()
    with pytest.raises(RateLimitError, match="set aside"):
        account.require_free_tokens(is_flex=True)


async def test_a_request_that_waits_is_woken_by_the_refill():
    account = limited(time.monotonic, tokensPerMinute=600_000)
    account.charge_prompt(1000)
    account.set_aside(599_200, is_flex=False)
    await asyncio.wait_for(account.wait_for_tokens(), 30)


async def test_a_request_with_images_does_not_wait_for_tokens_while_it_holds_them():
    scheduler = Scheduler(ModelSpec(model="a/b"), Metrics(CollectorRegistry()))
    scheduler.accounts.set_limit("a", KeyLimit(name="a", tokensPerMinute=60))
    scheduler.accounts.of("a").set_aside(60, is_flex=False)
    reservation = Reservation(scheduler, "a", 0)
    await reservation.hold_images(1)
    with pytest.raises(RateLimitError):
        await reservation.join_queue(0, 1, 1)


def test_a_key_without_tokens_is_refused_before_its_body_is_read():
    scheduler = Scheduler(ModelSpec(model="a/b"), Metrics(CollectorRegistry()))
    scheduler.accounts.set_limit("a", KeyLimit(name="a", tokensPerMinute=60))
    scheduler.accounts.of("a").charge_prompt(1000)
    Reservation(scheduler, "a", 0).admit(generates=False)
    with pytest.raises(RateLimitError):
        Reservation(scheduler, "a", 0).admit(generates=True)


def test_large_replies_leave_the_small_requests_their_memory():
    scheduler = Scheduler(ModelSpec(model="a/b"), Metrics(CollectorRegistry()))
    (large := Reservation(scheduler, None, 0)).hold_reply(2 * limits.HELD_REQUEST_BYTES)
    (small := Reservation(scheduler, None, 0)).admit(generates=True)
    small.take_memory(limits.SMALL_REQUEST_BYTES)
    with pytest.raises(OverloadedError):
        small.take_memory(1)
    for each in (large, small):
        each.close()
    assert (scheduler.held_bytes, scheduler.large_bytes) == (0, 0)


def test_an_echo_in_every_answer_is_refused_if_the_reply_could_never_fit(server):
    body = {"prompt": " information" * 100_000, "echo": True, "n": 128, "truncate_prompt_tokens": 10, "max_tokens": 1}
    reply = api.client.post(f"{server.url}/v1/completions", json=body, headers={"x-api-key": "free-old"})
    assert "ask for fewer answers" in api.refusal(reply, 400)["message"]


def test_the_labels_are_bounded():
    usage = Accounts(Metrics(CollectorRegistry()))
    assert len({usage.of(str(number)).label for number in range(1000)}) == limits.MAX_KEY_LABELS + 1
