"""The autoscaler's loop, with a fake pod that fails on demand. tests/cluster tests it with real pods."""

import asyncio
from dataclasses import replace
from types import SimpleNamespace

import aiohttp
import pytest
from aiohttp import web
from prometheus_client import REGISTRY

from tests.scaling.support import KEY, listening
from tests.support.redis import free_port
from truecast.spec.autoscaling import Autoscaling
from truecast_operator.children.keys import DEPLOYMENT
from truecast_operator.kube.api import ApiError
from truecast_operator.scaling import autoscaler as loop
from truecast_operator.scaling import policy, readings
from truecast_operator.scaling.autoscaler import Target, total
from truecast_operator.scaling.policy import Fleet, Load, Reading
from truecast_operator.scaling.readings import parse

SPEC = Autoscaling(minReplicas=0, maxReplicas=4, targetConcurrency=10, scaleDownDelaySeconds=3)
TARGET = Target(SPEC, DEPLOYMENT, Fleet(1, 1), "1", {"pod": "127.0.0.1"}, frozenset({"pod"}))
SUSTAINED = int(policy.SUSTAIN_SECONDS / loop.TICK_SECONDS) + 1
IDLE = "truecast_requests_in_flight 0.0\n"


class FakeCluster:
    """Fakes one pod, the API server's /scale subresource, and a clock that moves only in `ticks`."""

    def __init__(self):
        self.answer = lambda: web.Response(text="truecast_requests_in_flight 5.0\n")
        self.refusal = None
        self.scaled = []
        self.now = 0.0
        self._turns, self._resting = asyncio.Semaphore(0), asyncio.Event()

    async def handle(self, request):
        response = web.Response(text=IDLE) if request.path == "/elsewhere" else self.answer()
        return await asyncio.Future() if response is None else response

    async def scale(self, _kind, _key, version, replicas):
        if self.refusal:
            raise self.refusal
        self.scaled.append((version, replicas))
        return str(int(version) + 1)

    def monotonic(self):
        return self.now

    async def sleep(self, seconds):
        self._resting.set()
        await self._turns.acquire()
        self.now += seconds

    async def ticks(self, count):
        """Lets the loop take exactly this many more turns, and waits until it rests again."""
        await self._resting.wait()
        for _ in range(count):
            self._resting.clear()
            self._turns.release()
            await self._resting.wait()


@pytest.fixture
async def fake(monkeypatch):
    fake, stop = FakeCluster(), asyncio.Event()
    monkeypatch.setattr(readings, "ADMIN_PORT", free_port())
    monkeypatch.setattr(readings, "READ_SECONDS", 60)
    monkeypatch.setattr(loop, "time", fake)
    monkeypatch.setattr(loop, "asyncio", SimpleNamespace(**vars(asyncio) | {"sleep": fake.sleep}))

    async def lead():
        async with aiohttp.ClientSession() as http, asyncio.TaskGroup() as tasks:
            fake.autoscaler = loop.Autoscaler(fake, http, tasks)
            fake.autoscaler.track(KEY, TARGET)
            await stop.wait()
            fake.autoscaler.track(KEY, None)

    async with listening(fake.handle, readings.ADMIN_PORT):
        leading = asyncio.create_task(lead())
        await fake.ticks(1)
        yield fake
        stop.set()
        await leading


def healthy():
    return REGISTRY.get_sample_value("truecast_autoscaler_healthy", {"namespace": "shop", "model": "orders"})


async def test_only_changes_are_written_and_each_with_the_latest_resource_version(fake):
    fake.answer = lambda: web.Response(text="truecast_requests_in_flight 20.0\ntruecast_requests_queued 5.0\n")
    await fake.ticks(SUSTAINED + 5)
    fake.answer = lambda: web.Response(text=IDLE)
    await fake.ticks(SPEC.scale_down_delay_seconds - 1)
    assert fake.scaled == [("1", 3)]
    await fake.ticks(5)
    assert fake.scaled == [("1", 3), ("2", 0)]


@pytest.mark.parametrize(
    "answer",
    [
        lambda: None,
        lambda: web.Response(status=500, text=IDLE),
        lambda: web.Response(text="<html>"),
        lambda: web.Response(text="truecast_requests_in_flight NaN\n"),
        lambda: web.Response(status=302, headers={"Location": "/elsewhere"}),
        lambda: web.Response(text=IDLE + "#" * readings.MAX_METRICS_BYTES),
    ],
    ids=["silent", "failing", "no metrics", "not a number", "redirecting", "too long"],
)
async def test_a_pod_without_valid_metrics_does_not_count_as_idle(fake, answer, monkeypatch):
    if answer() is None:
        monkeypatch.setattr(readings, "READ_SECONDS", 0.01)
    fake.answer = answer
    await fake.ticks(6)
    assert (fake.scaled, healthy()) == ([], 0)


@pytest.mark.parametrize("line", ['truecast_requests_waiting{seconds="2"} 3.0', "truecast_kv_cache_usage_ratio 0.95"])
async def test_a_few_requests_that_fill_a_pod_start_another(fake, line):
    fake.answer = lambda: web.Response(text=f"truecast_requests_in_flight 4.0\n{line}\n")
    await fake.ticks(SUSTAINED + 20)
    assert fake.scaled == [("1", 2)]


async def test_a_refused_write_is_reported_and_retried(fake):
    fake.refusal = ApiError(403, "forbidden")
    fake.answer = lambda: web.Response(text="truecast_requests_in_flight 99.0\n")
    await fake.ticks(SUSTAINED + 2)
    assert healthy() == 0
    fake.refusal = None
    await fake.ticks(1)
    assert (fake.scaled, healthy()) == ([("1", 4)], 1)


async def test_the_loop_uses_the_target_from_the_latest_reconcile(fake):
    fake.autoscaler.track(KEY, replace(TARGET, spec=SPEC.model_copy(update={"min_replicas": 2}), version="7"))
    await fake.ticks(1)
    assert fake.scaled == [("7", 2)]
    fake.autoscaler.track(KEY, None)
    assert healthy() is None


@pytest.mark.parametrize("value", ["NaN", "+Inf", "-1.0", "1e+999", "9" * 400, ""])
def test_a_value_that_is_not_a_count_gives_no_reading(value):
    assert parse(f"truecast_requests_in_flight {value}\n".encode()) is None


def test_only_the_exact_names_are_read():
    text = "# HELP truecast_requests_queued 9\ntruecast_requests_queued 2.0\ntruecast_requests_queued_peak 9.0\n"
    assert parse(f"{text}truecast_prompt_tokens_total 1.5e+07\n".encode()) == Reading(2, 15_000_000)


def test_every_pod_adds_its_load_but_only_expected_pods_must_answer():
    assert total(SPEC, {"a": Reading(2, 0), "b": Reading(3, 0)}, {}, {"a"}) == Load(5, unweighted=5)
    assert total(SPEC, {"a": Reading(2, 0)}, {}, {"a", "b"}) == Load(2, complete=False, unweighted=2)


def test_work_is_a_change_since_the_same_pods_last_reading():
    assert not total(SPEC, {"new": Reading(0, 50)}, {"old": Reading(0, 7)}, ()).recent_work
    assert total(SPEC, {"old": Reading(0, 8)}, {"old": Reading(0, 7)}, ()).recent_work
