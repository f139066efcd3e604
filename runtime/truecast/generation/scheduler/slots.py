"""The slots of the engine's batch, and the queue for them."""

import asyncio
import math
from collections import Counter, OrderedDict, deque

from truecast.generation import limits
from truecast.protocol.errors import OverloadedError

FLEX = 1
"""The priority of a request that gives way to all others, whose priority is 0."""


class Share:
    """One request's part of the batch and the queue."""

    __slots__ = ("answers", "is_flex", "running", "waiting")

    def __init__(self, answers: int, priority: int) -> None:
        self.answers = answers
        self.is_flex = priority == FLEX
        self.running = 0
        self.waiting: deque[asyncio.Future[None]] = deque()

    @property
    def takes_a_spare_slot(self) -> bool:
        """Whether its next choice is one of those that must leave room for the first choices of other requests."""
        return self.is_flex or self.running > 0


class Slots:
    """Shares the batch and the queue fairly among requests. Each engine request takes one slot.

    A free slot goes to the request that has the fewest. The second and later choices of all requests together cannot
    fill the batch, so they never make a new request wait for the end of an answer. Nor can flex requests, which get a
    slot only when no other request can take it.
    """

    def __init__(self, batch_size: int, queue_size: int) -> None:
        self.answers = 0
        """All that have joined and not left, whether they wait, run or are being validated."""

        self.queued = 0
        self._queue_size = queue_size
        self.resize(batch_size)
        self._requests_by_size: Counter[int] = Counter()
        self._waiting: OrderedDict[Share, None] = OrderedDict()
        self._is_handover_due = False

    def resize(self, batch_size: int) -> None:
        """Take the size that the engine has chosen, before any request has joined."""
        self._free = self.batch_size = batch_size
        self._reserve = math.ceil(batch_size * limits.BATCH_RESERVE)
        self._spare = batch_size - self._reserve - 1
        self._capacity = batch_size + self._queue_size
        self._flex_capacity = max(self._spare, 1) + int(self._queue_size * limits.LOW_PRIORITY_QUEUE_SHARE)

    def require_room(self, share: Share) -> None:
        """Raise OverloadedError if the queue is full for this request."""
        answers = share.answers
        if not self.answers:  # otherwise a request with more choices than the capacity could never run
            return
        if share.is_flex:
            if self.answers + answers > self._flex_capacity:
                raise OverloadedError(f"the server is working on {self.answers} answers, and has no room for flex")
            return
        # A larger request counts as no larger than this one, so that a few large ones cannot shut out the rest.
        total, is_full = self._joined(limits.MAX_CHOICES), self._joined(at_most=answers) + answers > self._capacity
        if total and (is_full or (answers > 1 and total + answers > 2 * self._capacity)):
            raise OverloadedError(f"the server is working on {total} answers, and its queue is full")

    def join(self, share: Share) -> None:
        """Give the request a place in the queue until `leave` is called. Raises OverloadedError."""
        self.require_room(share)
        self._count(share, +1)

    def leave(self, share: Share) -> None:
        self._count(share, -1)

    async def acquire(self, share: Share, *, has_begun: bool = False) -> None:
        """Wait for a slot, which the caller must `release`. An answer that has begun goes to the head of the line."""
        if (has_begun or not self._is_handover_due) and self._may_start(share):
            self._start(share)
            return
        slot = asyncio.get_running_loop().create_future()
        share.waiting.insert(0 if has_begun else len(share.waiting), slot)
        self._waiting.setdefault(share)
        if has_begun:
            self._waiting.move_to_end(share, last=False)
        self.queued += 1
        try:
            await slot
        except asyncio.CancelledError:
            if not slot.cancelled():  # it was cancelled just after it got the slot
                self.release(share)
            elif slot in share.waiting:
                share.waiting.remove(slot)
                if not share.waiting:
                    del self._waiting[share]
            raise
        finally:
            self.queued -= 1

    def release(self, share: Share) -> None:
        self._free += 1
        share.running -= 1
        self._spare += share.takes_a_spare_slot
        if self._waiting and not self._is_handover_due:
            self._is_handover_due = True  # a turn later, so that an answer that is resumed at once keeps its slot
            asyncio.get_running_loop().call_soon(self._hand_over)

    def _count(self, share: Share, change: int) -> None:
        self.answers += change * share.answers
        if not share.is_flex:
            self._requests_by_size[share.answers] += change

    def _joined(self, at_most: int) -> int:
        return sum(min(size, at_most) * requests for size, requests in self._requests_by_size.items())

    def _may_start(self, share: Share) -> bool:
        if share.is_flex:
            return self._free == self.batch_size or (self._free > self._reserve and self._spare > 0)
        return self._free > 0 and (not share.running or self._spare > 0)

    def _start(self, share: Share) -> None:
        self._free -= 1
        self._spare -= share.takes_a_spare_slot
        share.running += 1

    def _hand_over(self) -> None:
        self._is_handover_due = False
        while self._free and (chosen := self._next_in_line()):
            del self._waiting[chosen]
            slot = chosen.waiting.popleft()
            if chosen.waiting:
                self._waiting[chosen] = None  # at the end of the line
            if not slot.cancelled():
                self._start(chosen)
                slot.set_result(None)

    def _next_in_line(self) -> Share | None:
        idle = next((share for share in self._waiting if not share.running and not share.is_flex), None)
        able = filter(self._may_start, self._waiting)
        return idle or min(able, key=lambda share: (share.is_flex, share.running), default=None)
