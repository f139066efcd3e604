"""Rate-limiting of large grammar loads while the engine is busy. The tests control the clock."""

import asyncio
from types import SimpleNamespace

import pytest
import zstandard

from truecast.generation.scheduler import grammar_loads
from truecast.grammars import limits
from truecast.grammars.compiled import CompiledGrammar
from truecast.isolation.errors import BusyError

CHEAP = zstandard.compress(bytes(limits.MIB))
COSTLY = zstandard.compress(bytes(round(0.08 * limits.LOAD_BYTES_PER_SECOND["xgrammar"])))  # 8 s of a 1% share


class LoadQueue:
    def __init__(self):
        self.now = 1000.0
        self.busy = True
        self.admitted = []
        self.requests = {}
        self.loads = grammar_loads.GrammarLoads(0.01, lambda: self.busy)

    async def arrive(self, keys, compressed=COSTLY):
        async def call(key):
            await self.loads.admit(CompiledGrammar(key, "xgrammar", "", compressed))
            self.admitted.append(key)

        self.requests |= {key: asyncio.create_task(call(key)) for key in keys}
        return await self.after(0)

    async def after(self, seconds):
        self.now += seconds
        for _ in range(20):
            await asyncio.sleep(0)
        return "".join(self.admitted)


@pytest.fixture
def queue(monkeypatch):
    queue = LoadQueue()
    monkeypatch.setattr(grammar_loads, "time", SimpleNamespace(monotonic=lambda: queue.now))
    monkeypatch.setattr(grammar_loads, "POLL_SECONDS", 0)
    return queue


async def test_after_a_short_burst_loads_are_admitted_in_order_at_the_configured_rate(queue):
    assert await queue.arrive("abcd") == "ab"
    assert await queue.after(5) == "ab"
    assert await queue.after(2) == "abc"
    assert await queue.after(8) == "abcd"


async def test_an_idle_period_does_not_allow_a_longer_burst(queue):
    await queue.arrive("a")
    await queue.after(3600)
    assert await queue.arrive("bcde") == "abc"


async def test_small_and_already_loaded_grammars_skip_the_queue(queue):
    await queue.arrive("abc")
    await queue.arrive("xyz", CHEAP)
    assert await queue.arrive("a") == "abxyza"


async def test_nothing_is_delayed_while_the_engine_is_idle(queue):
    await queue.arrive("abcde")
    queue.busy = False
    assert await queue.after(0) == "abcde"


async def test_requests_for_one_grammar_share_a_load_and_a_cancelled_request_leaves_the_queue(queue):
    await queue.arrive("abcddd")
    queue.requests["c"].cancel()
    assert await queue.after(7) == "abddd"
    assert queue.loads.waiting == 0


async def test_an_evicted_grammar_is_queued_again(queue, monkeypatch):
    monkeypatch.setattr(limits, "LOADED_CACHE_BYTES", len(zstandard.decompress(COSTLY)) * 1.5)
    queue.loads = grammar_loads.GrammarLoads(0.01, lambda: True)
    assert await queue.arrive("aba") == "ab"


async def test_the_queue_is_bounded(queue, monkeypatch):
    monkeypatch.setattr(limits, "MAX_WAITING_LOADS", 1)
    await queue.arrive("abccd")
    with pytest.raises(BusyError):
        await queue.requests["d"]
    assert await queue.after(7) == "abcc"
