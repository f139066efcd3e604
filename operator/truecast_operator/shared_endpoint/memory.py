"""Shares the proxy's memory, so that the requests for one model cannot shut out those for another."""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Hashable, Iterator
from dataclasses import dataclass, field

from truecast.protocol.errors import OverloadedError

# The container's memory limit is based on these two.
MAX_UPLOAD_BYTES = 128 << 20
MAX_FORWARDED_BYTES = 384 << 20
# Each request counts as this much besides its body, which bounds the number of small ones.
REQUEST_BYTES = 32 << 10


@dataclass(eq=False)
class _Upload:
    deadline: asyncio.Timeout
    size: int = 0
    started: float = field(default_factory=time.monotonic)


class Uploads:
    """The requests whose model is not known yet, because it may be named at the very end of the body.

    When they need too much memory, the one that has held the most for the longest is refused, and not the newcomer.
    """

    def __init__(self) -> None:
        self._uploads: set[_Upload] = set()
        self._free = MAX_UPLOAD_BYTES

    @contextlib.asynccontextmanager
    async def admit(self) -> AsyncIterator[Callable[[int], None]]:
        """Yields the function that reserves memory for each part of the body. Raises OverloadedError."""
        upload = _Upload(asyncio.timeout(None))
        try:
            async with upload.deadline:
                self._uploads.add(upload)
                self._reserve(upload, REQUEST_BYTES)
                yield lambda size: self._reserve(upload, size)
        except TimeoutError:
            raise OverloadedError("the shared endpoint is busy, and this body was the slowest to arrive") from None
        finally:
            self._release(upload)

    def _reserve(self, upload: _Upload, size: int) -> None:
        if upload not in self._uploads:  # it has been refused, and is about to be cancelled
            return
        upload.size += size
        self._free -= size
        while self._free < 0:
            now = time.monotonic()
            slowest = max(self._uploads, key=lambda each: each.size * (now - each.started))
            slowest.deadline.reschedule(0)
            self._release(slowest)

    def _release(self, upload: _Upload) -> None:
        if upload in self._uploads:
            self._uploads.remove(upload)
            self._free += upload.size


class Forwarded:
    """The requests that their models are answering. A model may use half of the memory that the others leave."""

    def __init__(self) -> None:
        self._used: Counter[Hashable] = Counter()
        self._free = MAX_FORWARDED_BYTES

    def usage(self) -> float:
        return 1 - self._free / MAX_FORWARDED_BYTES

    @contextlib.contextmanager
    def admit(self, model: Hashable, body_size: int) -> Iterator[None]:
        """Raises OverloadedError."""
        size = body_size + REQUEST_BYTES
        if self._used[model] + size > self._free - size:
            raise OverloadedError("the shared endpoint already holds too many requests for this model")
        self._used[model] += size
        self._free -= size
        try:
            yield
        finally:
            self._used[model] -= size
            self._free += size
