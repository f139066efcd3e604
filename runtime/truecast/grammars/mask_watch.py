"""Watching one answer's matcher. An engine steps them one after another, so a slow one slows the whole batch."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from truecast.grammars.limits import MASK_BURST_SECONDS, MAX_MASK_SECONDS

DEAD_END = "the grammar leads to a point from which none of this model's tokens goes on"
TOO_SLOW = f"the grammar takes more than {MAX_MASK_SECONDS * 1000:g} ms for each token"


class MaskWatch:
    def __init__(self) -> None:
        self._excess_seconds = 0.0

    @property
    def too_slow(self) -> bool:
        return self._excess_seconds > MASK_BURST_SECONDS

    @contextmanager
    def timing(self) -> Iterator[None]:
        """In processor time, so that a busy machine does not count against the grammar."""
        start = time.thread_time()
        yield
        self._excess_seconds = max(0, self._excess_seconds + time.thread_time() - start - MAX_MASK_SECONDS)
