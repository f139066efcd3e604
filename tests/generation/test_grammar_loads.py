"""Rate-limiting of large grammar loads while the engine is busy. The tests control the clock."""

import asyncio
from types import SimpleNamespace

import pytest
import zstandard

from truecast.engines.interface import Capabilities, EngineError
from truecast.generation.scheduler import grammar_loads
from truecast.grammars import limits
from truecast.grammars.compiled import CompiledGrammar, Lifetime
from truecast.isolation.errors import BusyError

CHEAP = zstandard.compress(bytes(limits.MIB))
COSTLY = zstandard.compress(bytes(round(0.08 * limits.LOAD_BYTES_PER_SECOND["xgrammar"])))  # 8 s of a 1% share


def quotes(load_seconds):
    return (
        zstandard.compress(bytes(round(load_seconds * limits.QUOTE_BYTES_PER_SECOND))),
        "llguidance",
        Lifetime.REQUEST,
    )


class LoadQueue:
    def __init__(self):
        self.now = 1000.0
        self.busy = True
        self.admitted = []
        self.requests = {}
        self.loads = grammar_loads.GrammarLoads(0.01, lambda: self.busy)
        self.capabilities = Capabilities(context_length=1)
        self.preloads = {}

    async def preload(self, grammar):
        """It is the engine too. A load ends when the test says so."""
        await self.preloads.setdefault(grammar.key, asyncio.Future())

    async def arrive(self, keys, compressed=COSTLY, backend="xgrammar", lifetime=Lifetime.SHARED):
        async def call(key):
            await self.loads.admit(self, CompiledGrammar(key, backend, "", compressed, lifetime))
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


async def test_quotes_are_paced_on_an_engine_whose_batch_waits_for_them(queue):
    queue.capabilities = queue.capabilities._replace(background_loads=frozenset())
    assert await queue.arrive("abc", *quotes(0.08)) == "ab"
    assert await queue.after(7) == "abc" and not queue.preloads


async def test_beside_the_batch_only_long_loads_take_turns_and_a_cancelled_one_keeps_its_turn(queue):
    await queue.arrive("abc", *quotes(8))  # larger than the engine's cache
    assert await queue.arrive("xyz", *quotes(0.08)) + await queue.arrive("w") == "xyz" + "xyzw"
    queue.requests["a"].cancel()
    await queue.after(0)
    assert (list(queue.preloads), queue.loads.waiting) == (["a"], 2)
    queue.preloads["a"].set_result(None)
    await queue.after(0)
    queue.preloads["b"].set_exception(EngineError())
    assert await queue.after(0) == "xyzwb"
    queue.preloads["c"].set_result(None)
    assert await queue.after(0) == "xyzwbc"


async def test_requests_for_one_long_grammar_share_its_load(queue):
    await queue.arrive("a" * 20, *quotes(8))
    assert queue.loads.waiting == 0
    queue.preloads["a"].set_result(None)
    assert await queue.after(0) == "a" * 20


async def test_the_long_loads_that_wait_for_a_turn_are_bounded(queue, monkeypatch):
    monkeypatch.setattr(limits, "MAX_WAITING_LOADS", 1)
    await queue.arrive("abc", *quotes(1))
    with pytest.raises(BusyError):
        await queue.requests["c"]
    for key in "ab":
        queue.preloads[key].set_result(None)
        await queue.after(0)
    assert queue.admitted == ["a", "b"]
