"""Costly grammars take turns at a busy engine. The clock moves only when a test moves it."""

import asyncio
from types import SimpleNamespace

import pytest
import zstandard

from truecast.grammars import limits, pacing
from truecast.grammars.compiled import CompiledGrammar
from truecast.isolation.errors import BusyError

CHEAP = zstandard.compress(bytes(limits.UNPACED_BYTES))
COSTLY = zstandard.compress(bytes(round(0.08 * limits.LOAD_BYTES_PER_SECOND)))  # 8 s of a 1% share


class Line:
    def __init__(self):
        self.now = 1000.0
        self.busy = True
        self.admitted = []
        self.callers = {}
        self.pacer = pacing.LoadPacer(0.01, lambda: self.busy)

    async def arrive(self, keys, compressed=COSTLY):
        async def call(key):
            await self.pacer.admit(CompiledGrammar(key, "", compressed))
            self.admitted.append(key)

        self.callers |= {key: asyncio.create_task(call(key)) for key in keys}
        return await self.after(0)

    async def after(self, seconds):
        self.now += seconds
        for _ in range(20):
            await asyncio.sleep(0)
        return "".join(self.admitted)


@pytest.fixture
def line(monkeypatch):
    line = Line()
    monkeypatch.setattr(pacing, "time", SimpleNamespace(monotonic=lambda: line.now))
    monkeypatch.setattr(pacing, "POLL_SECONDS", 0)
    return line


async def test_after_a_short_burst_they_get_their_share_of_time_in_order(line):
    assert await line.arrive("abcd") == "ab"
    assert await line.after(5) == "ab"
    assert await line.after(2) == "abc"
    assert await line.after(8) == "abcd"


async def test_a_quiet_time_does_not_save_up_for_a_long_burst(line):
    await line.arrive("a")
    await line.after(3600)
    assert await line.arrive("bcde") == "abc"


async def test_cheap_and_loaded_grammars_pass_the_line(line):
    await line.arrive("abc")
    await line.arrive("xyz", CHEAP)
    assert await line.arrive("a") == "abxyza"


async def test_an_idle_engine_holds_nothing_back(line):
    await line.arrive("abcde")
    line.busy = False
    assert await line.after(0) == "abcde"


async def test_callers_of_one_grammar_share_a_turn_and_one_that_leaves_gives_up_its_own(line):
    await line.arrive("abcddd")
    line.callers["c"].cancel()
    assert await line.after(7) == "abddd"
    assert line.pacer.waiting == 0


async def test_one_that_the_engine_has_dropped_waits_again(line, monkeypatch):
    monkeypatch.setattr(limits, "LOADED_CACHE_BYTES", len(zstandard.decompress(COSTLY)) * 1.5)
    line.pacer = pacing.LoadPacer(0.01, lambda: True)
    assert await line.arrive("aba") == "ab"


async def test_the_line_is_bounded(line, monkeypatch):
    monkeypatch.setattr(limits, "MAX_WAITING_LOADS", 1)
    await line.arrive("abccd")
    with pytest.raises(BusyError):
        await line.callers["d"]
    assert await line.after(7) == "abcc"
