"""Requests share the batch and the queue fairly, however many choices each one asks for."""

import asyncio
import contextlib
from collections import Counter
from random import Random

import pytest
from prometheus_client import CollectorRegistry

from truecast.engines.interface import EngineRequest, Sampling
from truecast.generation.admission import Admission
from truecast.generation.metrics import Metrics
from truecast.generation.prefill_gate import PrefillGate
from truecast.protocol.errors import OverloadedError


class Batch:
    """Each choice holds its slot until the test finishes it."""

    def __init__(self, size, queue=256):
        self.admission = Admission(size, queue, Metrics(CollectorRegistry()))
        self.tasks, self._running = [], []

    @property
    def running(self):
        return Counter(name for name, _ in self._running)

    async def send(self, name, choices, is_flex=False):
        share = self.admission.admit(choices, is_flex)
        self.tasks += [asyncio.create_task(self._choice(name, share)) for _ in range(choices)]
        await settle()

    async def finish(self, name):
        next(done for each, done in self._running if each == name).set()
        await settle()

    async def _choice(self, name, share):
        async with self.admission.batch_slot(share):
            self._running.append(entry := (name, asyncio.Event()))
            try:
                await entry[1].wait()
            finally:
                self._running.remove(entry)


async def settle():
    for _ in range(3):
        await asyncio.sleep(0)


async def test_many_choices_leave_room_for_a_new_request_to_start_at_once():
    batch = Batch(8)
    await batch.send("large", 128)
    await batch.send("also large", 128)
    await batch.send("small", 1)
    assert batch.running == {"large": 6, "also large": 1, "small": 1}


async def test_many_small_requests_do_not_keep_a_larger_one_from_the_free_slots():
    batch = Batch(16)
    for name in range(12):
        await batch.send(name, 1)
    await batch.send("larger", 4)
    assert batch.running["larger"] == 4


async def test_a_free_slot_goes_to_the_request_that_has_the_fewest():
    batch = Batch(8)
    await batch.send("first", 64)
    await batch.send("second", 64)
    for _ in range(8):
        await batch.finish("first")
    assert batch.running == {"first": 3, "second": 4}


async def test_in_a_batch_of_one_requests_take_turns():
    batch, order = Batch(1), []
    await batch.send("large", 3)
    await batch.send("small", 1)
    while batch.running:
        order += batch.running
        await batch.finish(order[-1])
    assert order == ["large", "large", "small", "large"]


def test_large_requests_fill_the_queue_only_for_other_large_ones():
    admission = Batch(64, queue=192).admission
    shares = [admission.admit(128), admission.admit(128)]
    with pytest.raises(OverloadedError):
        admission.admit(128)
    admission.admit(4)
    admission.admit(1)
    for share in shares:
        admission.release(share)
    admission.admit(128)


def test_the_queue_is_bounded_whatever_the_order_of_sizes():
    admission, admitted = Batch(64, queue=0).admission, 0
    for size in sorted([*range(1, 65)] * 64, reverse=True):
        with contextlib.suppress(OverloadedError):
            admitted += admission.admit(size).answers
    assert admitted <= 3 * 64


@pytest.mark.parametrize("seed", range(20))
async def test_no_slot_is_lost_or_given_twice_when_choices_are_cancelled(seed):
    random, batch = Random(seed), Batch(4)
    for name in range(12):
        await batch.send(name, random.randint(1, 4), is_flex=name % 3 == 0)
        for task in random.sample(batch.tasks, 1 + (len(batch.tasks) > 2)):
            task.cancel()
            if random.random() < 0.5:
                await asyncio.sleep(0)
        await settle()
        assert batch.running.total() <= 4
    while batch.running:
        await batch.finish(next(iter(batch.running)))
    for task in batch.tasks:
        with contextlib.suppress(asyncio.CancelledError):
            task.result()
    for name in "abcde":
        await batch.send(name, 1)
    assert batch.running == dict.fromkeys("abcd", 1)


async def test_flex_requests_leave_room_in_the_batch_and_wait_behind_all_others():
    batch = Batch(8)
    for _ in range(10):
        await batch.send("flex", 1, is_flex=True)
    for _ in range(4):
        await batch.send("other", 1)
    assert batch.running == {"flex": 5, "other": 3}
    await batch.finish("flex")
    await batch.finish("flex")
    assert batch.running == {"flex": 3, "other": 4}
    for _ in range(4):
        await batch.finish("other")
    assert batch.running == {"flex": 5}


async def test_flex_requests_and_further_choices_together_leave_room_and_the_choices_go_first():
    batch = Batch(16)
    for _ in range(20):
        await batch.send("flex", 1, is_flex=True)
    await batch.send("large", 8)
    await batch.send("small", 1)
    await batch.finish("flex")
    assert batch.running == {"flex": 10, "large": 2, "small": 1}


def test_flex_requests_never_fill_the_queue_for_others():
    admission = Batch(4, queue=4).admission
    for is_flex, room in ((True, 3), (False, 8)):
        for _ in range(room):
            admission.admit(1, is_flex)
        with pytest.raises(OverloadedError):
            admission.admit(1, is_flex)


async def test_a_flex_prompt_waits_while_another_request_awaits_its_first_token_or_the_budget_is_used():
    gate = PrefillGate(flex_tokens=4)
    other, flex = (EngineRequest([0, 0], Sampling(1), priority=each) for each in (0, 1))
    await gate.enter(other)
    waiting = [asyncio.create_task(gate.enter(flex)) for _ in range(3)]
    for leaving, entered in ((None, 0), (other, 2), (flex, 3)):
        if leaving:
            gate.leave(leaving)
        await settle()
        assert sum(task.done() for task in waiting) == entered
