"""The queue of resources that are waiting for a reconcile."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from truecast_operator import metrics
from truecast_operator.kube.api import ApiError
from truecast_operator.kube.kinds import Key

FIRST_RETRY_SECONDS = 0.25
MAX_RETRY_SECONDS = 16.0

Reconcile = Callable[[Key], Awaitable[float | None]]

logger = logging.getLogger(__name__)


class WorkQueue:
    """A key is queued at most once and has one worker at a time, so a burst of events causes only one more reconcile.

    Keys from change events are taken before routine keys, which come from a restart or a resync.
    """

    def __init__(self) -> None:
        self._urgent: dict[Key, None] = {}  # dicts, as ordered sets
        self._routine: dict[Key, None] = {}
        self._started: dict[Key, float] = {}
        self._retry_seconds: dict[Key, float] = {}
        self._timers: dict[Key, asyncio.TimerHandle] = {}
        self._changed = asyncio.Event()

    def __len__(self) -> int:
        return len(self._urgent) + len(self._routine)

    def add(self, key: Key) -> None:
        self._routine.pop(key, None)
        self._urgent[key] = None
        self._changed.set()

    def add_routine(self, key: Key) -> None:
        if key not in self._urgent:
            self._routine[key] = None
            self._changed.set()

    def longest_running_seconds(self) -> float:
        now = time.monotonic()
        return now - min(self._started.values(), default=now)

    async def work(self, reconcile: Reconcile) -> None:
        """Runs one worker until cancelled, even if a library that a reconcile calls swallows the cancellation."""
        task = asyncio.current_task()
        while not (task and task.cancelling()):
            key = await self._take()
            self._started[key] = time.monotonic()
            if timer := self._timers.pop(key, None):
                timer.cancel()
            try:
                delay = await self._attempt(reconcile, key)
            finally:
                del self._started[key]
                self._changed.set()
            if delay is not None:
                self._timers[key] = asyncio.get_running_loop().call_later(delay, self.add, key)

    async def _take(self) -> Key:
        while True:
            for waiting in (self._urgent, self._routine):
                if key := next((key for key in waiting if key not in self._started), None):
                    del waiting[key]
                    return key
            self._changed.clear()
            await self._changed.wait()

    async def _attempt(self, reconcile: Reconcile, key: Key) -> float | None:
        try:
            with metrics.RECONCILE_SECONDS.time():
                delay = await reconcile(key)
        except Exception as error:
            delay = self._retry_seconds.get(key, FIRST_RETRY_SECONDS)
            self._retry_seconds[key] = min(2 * delay, MAX_RETRY_SECONDS)
            metrics.RECONCILES.labels("error").inc()
            details = {"model": str(key), "error": str(error), "retry_seconds": delay}
            logger.warning("a reconcile failed", extra=details, exc_info=not isinstance(error, ApiError))
        else:
            self._retry_seconds.pop(key, None)
            metrics.RECONCILES.labels("success").inc()
        return delay
