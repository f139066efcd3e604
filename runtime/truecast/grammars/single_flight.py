"""A cache for results that take long to compute, and that many requests ask for at the same moment."""

import asyncio
import contextlib
import math
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, Generic, TypeVar

import cachetools

from truecast import tasks
from truecast.grammars import limits

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


class SingleFlight(Generic[Key, Value]):
    """The first caller of a key starts the work, and all callers wait for that one task.

    The task outlives callers that are cancelled, since a client that timed out is likely to retry. Its result is kept
    in an LRU cache. A refusal is kept only for FAILURE_SECONDS: long enough that retries cannot keep the workers busy,
    but not for ever, since a crash may not recur. An exception is not kept at all.
    """

    def __init__(
        self,
        name: str,
        max_bytes: int,
        size_of: Callable[[Key, Value], int],
        refusal: type,
        expected: tuple[type[Exception], ...],
    ) -> None:
        """Results of the type `refusal` are refusals. Exceptions that are not `expected` are logged under `name`."""
        self._name = name
        self._size_of = size_of
        self._expected = expected
        self._results: cachetools.TLRUCache[Key, tuple[Value, int]] = cachetools.TLRUCache(
            max_bytes,
            lambda _, entry, now: now + limits.FAILURE_SECONDS if isinstance(entry[0], refusal) else math.inf,
            getsizeof=lambda entry: entry[1],
        )
        self.running: dict[Key, asyncio.Task[Value]] = {}

    @property
    def bytes(self) -> float:
        return self._results.currsize

    def find(self, key: Key) -> Value | None:
        """Return the result if it is kept, which counts as a use."""
        entry = self._results.get(key)
        return entry[0] if entry else None

    def keep(self, key: Key, value: Value) -> None:
        with contextlib.suppress(ValueError):  # it is larger than the whole cache
            self._results[key] = value, self._size_of(key, value)

    async def get(self, key: Key, compute: Callable[[], Coroutine[Any, Any, Value]]) -> Value:
        """Return the result. `compute` is called only if it is neither kept nor being computed."""
        if (value := self.find(key)) is not None:
            return value
        if key not in self.running:
            self.running[key] = task = tasks.start(self._name, compute(), *self._expected)
            task.add_done_callback(lambda _: self._finish(key))
        return await asyncio.shield(self.running[key])

    async def close(self) -> None:
        for task in self.running.values():
            task.cancel()
        await asyncio.gather(*self.running.values(), return_exceptions=True)

    def _finish(self, key: Key) -> None:
        task = self.running.pop(key)
        if not task.cancelled() and not task.exception():
            self.keep(key, task.result())
