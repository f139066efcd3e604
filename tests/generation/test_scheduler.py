"""Requests share the batch and the queue fairly, however many choices each one asks for."""

import asyncio
import contextlib
from collections import Counter
from random import Random

import pytest

from truecast.generation.scheduler.prefill import Prefill
from truecast.generation.scheduler.slots import FLEX, Share, Slots
from truecast.protocol.errors import OverloadedError


class Batch:
    """Each choice holds its slot until the test finishes it."""

    def __init__(self, size, queue=256):
        self.slots = Slots(size, queue)
        self.tasks, self._running = [], []

    @property
    def running(self):
        return Counter(name for name, _ in self._running)

    def join(self, choices, priority=0):
        self.slots.join(share := Share(choices, priority))
        return share

    async def send(self, name, choices, priority=0):
        share = self.join(choices, priority)
        self.tasks += [asyncio.create_task(self._choice(name, share)) for _ in range(choices)]
        await settle()

    async def finish(self, name):
        next(done for each, done in self._running if each == name).set()
        await settle()

    async def _choice(self, name, share):
        await self.slots.acquire(share)
        self._running.append(entry := (name, asyncio.Event()))
        try:
            await entry[1].wait()
        finally:
            self._running.remove(entry)
            self.slots.release(share)


async def settle():
    for _ in range(4):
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
    batch = Batch(64, queue=192)
    shares = [batch.join(128), batch.join(128)]
    with pytest.raises(OverloadedError):
        batch.join(128)
    batch.join(4)
    batch.join(1)
    for share in shares:
        batch.slots.leave(share)
    batch.join(128)


def test_the_queue_is_bounded_whatever_the_order_of_sizes():
    batch, admitted = Batch(64, queue=0), 0
    for size in sorted([*range(1, 65)] * 64, reverse=True):
        with contextlib.suppress(OverloadedError):
            admitted += batch.join(size).answers
    assert admitted <= 3 * 64


@pytest.mark.parametrize("seed", range(20))
async def test_no_slot_is_lost_or_given_twice_when_choices_are_cancelled(seed):
    random, batch = Random(seed), Batch(4)
    for name in range(12):
        await batch.send(name, random.randint(1, 4), FLEX if name % 3 == 0 else 0)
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
        await batch.send("flex", 1, FLEX)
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
        await batch.send("flex", 1, FLEX)
    await batch.send("large", 8)
    await batch.send("small", 1)
    await batch.finish("flex")
    assert batch.running == {"flex": 10, "large": 2, "small": 1}


def test_flex_requests_never_fill_the_queue_for_others():
    batch = Batch(4, queue=4)
    for priority, room in ((FLEX, 3), (0, 8)):
        for _ in range(room):
            batch.join(1, priority)
        with pytest.raises(OverloadedError):
            batch.join(1, priority)


async def test_a_flex_prompt_waits_while_another_request_awaits_its_first_token_or_the_budget_is_used():
    prefill = Prefill(max_spare_tokens=4)
    end_other = prefill.start_now()
    waiting = [asyncio.create_task(prefill.start_when_spare(2)) for _ in range(3)]
    for step, started in ((lambda: None, 0), (end_other, 2), (lambda: waiting[0].result()(), 3)):
        step()
        await settle()
        assert sum(task.done() for task in waiting) == started


async def test_an_answer_that_is_resumed_at_once_keeps_its_slot_and_one_that_comes_back_later_goes_first():
    batch = Batch(1)
    await batch.slots.acquire(share := batch.join(1))
    await batch.send("second", 1)
    await batch.send("third", 1)
    batch.slots.release(share)
    await batch.slots.acquire(share, has_begun=True)
    await settle()
    assert not batch.running
    batch.slots.release(share)
    await settle()
    resample = asyncio.create_task(batch.slots.acquire(share, has_begun=True))
    await batch.finish("second")
    assert resample.done() and not batch.running


async def test_a_new_request_does_not_take_a_slot_that_is_being_handed_over():
    batch = Batch(1)
    await batch.slots.acquire(share := batch.join(1))
    await batch.send("waiting", 1)
    newcomer = asyncio.create_task(batch.slots.acquire(batch.join(1)))
    batch.slots.release(share)
    await settle()
    assert batch.running == {"waiting": 1} and not newcomer.done()
