"""Tells whether the engine is working, idle or hung."""

import time


class EngineMonitor:
    def __init__(self) -> None:
        self.running = 0
        self._counted_until = self._stalled = 0.0

    @property
    def stalled_seconds(self) -> float:
        """How long the engine has had requests without producing a step.

        If all clients give up on a hung engine, the count pauses but is not reset.
        """
        now = time.monotonic()
        if self.running:
            self._stalled += now - self._counted_until
        self._counted_until = now
        return self._stalled

    def count_requests(self, change: int) -> None:
        self._stalled = self.stalled_seconds
        self.running += change

    def note_step(self) -> float:
        """Return the time."""
        self._counted_until, self._stalled = time.monotonic(), 0.0
        return self._counted_until
