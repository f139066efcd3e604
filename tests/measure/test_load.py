"""Load generation, tested on a virtual clock that advances only by sleeping, so that the figures are exact."""

import asyncio
import selectors

import pytest

from truecast.client.replies import Completion, Usage
from truecast.measure.load import pacing
from truecast.measure.load.analysis import analyse_window, highest_passing_level, target_concurrency
from truecast.measure.load.pacing import Sample, hold_concurrency, hold_rate
from truecast.measure.load.result import BenchSettings, Objective, Sweep
from truecast.measure.schema import Schema

SCHEMA = Schema({"type": "object"})


class VirtualClockSelector(selectors.DefaultSelector):
    now = 1.0

    def perf_counter(self):
        return self.now

    def select(self, timeout=None):
        self.now += timeout or 0
        return super().select(0)


@pytest.fixture
def measure(monkeypatch):
    """Measures a fake server with four slots. It takes 0.2 s to the first of 17 tokens, then 0.05 s per token."""

    def measure(sweep, load, text="{}", queue_limit=1000):
        clock = VirtualClockSelector()
        loop = asyncio.SelectorEventLoop(clock)
        loop.time = clock.perf_counter
        monkeypatch.setattr(pacing, "time", clock)
        slots, held = asyncio.Semaphore(4), set()

        async def send(due):
            if len(held) >= 4 + queue_limit:
                return Sample(due, clock.now, SCHEMA, error="busy")
            held.add(asyncio.current_task())
            async with slots:
                await asyncio.sleep(1)
            held.remove(asyncio.current_task())
            times = {"first_text_at": clock.now - 0.8, "last_text_at": clock.now}
            return Sample(
                due, clock.now, SCHEMA, Completion(text, usage=Usage(completion_tokens=17), text_chunks=5, **times)
            )

        hold = hold_concurrency if sweep is Sweep.CONCURRENCY else hold_rate
        window = loop.run_until_complete(hold(send, load, 60))
        loop.close()
        objective = Objective(percentile=95, first_token=2, per_token=0.1)
        settings = BenchSettings.model_construct(sweep=sweep, objective=objective)
        return analyse_window(window, load, settings, constrained=True, client_cpu=0)

    return measure


@pytest.mark.parametrize(("concurrency", "rate", "latency"), [(1, 1, 1), (4, 4, 1), (8, 4, 2), (160, 4, 40)])
def test_a_concurrency_is_measured_in_its_steady_state(measure, concurrency, rate, latency):
    level = measure(Sweep.CONCURRENCY, concurrency)
    assert (level.valid_per_second, level.tokens_per_second) == pytest.approx((rate, rate * 17))
    assert (level.latency.p50, level.latency.p99) == pytest.approx((latency, latency))
    assert (level.first_token.p95, level.per_token.p95) == pytest.approx((latency - 0.8, 0.05))


def test_throughput_equals_a_rate_that_the_server_sustains(measure):
    level = measure(Sweep.RATE, 2)
    assert (level.requests, level.misses) == (120, ())
    assert level.valid_per_second == pytest.approx(2, rel=0.02)
    assert 2 <= level.in_flight < 2.6


def test_arrivals_do_not_wait_for_a_slow_server(measure):
    level = measure(Sweep.RATE, 8)
    assert level.requests == 480
    assert level.valid_per_second == pytest.approx(4, rel=0.02)
    assert level.first_token.p95 > 50
    assert "fell behind" in level.misses


def test_quick_refusals_do_not_count_as_throughput(measure):
    level = measure(Sweep.CONCURRENCY, 8, queue_limit=0)
    assert level.valid_per_second == pytest.approx(4, rel=0.05)
    assert level.first_error == "busy"
    assert [miss.split()[-1] for miss in level.misses] == ["failed"]


def test_the_client_validates_answers_itself(measure):
    level = measure(Sweep.CONCURRENCY, 1, text="[]")
    assert (level.valid, level.failed) == (0, 0)


def test_the_recommendation_comes_from_below_the_first_miss(measure):
    one, eight, sixteen = (measure(Sweep.CONCURRENCY, concurrency) for concurrency in (1, 8, 16))
    assert sixteen.misses == ("first token 3.2 s",)
    assert highest_passing_level([one, eight, sixteen, one]) is eight
    assert highest_passing_level([sixteen, one]) is None
    assert [target_concurrency(eight, 1), target_concurrency(eight, 2), target_concurrency(one, 1)] == [6, 3, 1]
