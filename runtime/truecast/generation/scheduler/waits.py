"""Counts the requests that wait for their first token, in the queue or inside the engine."""

import time
from collections.abc import Callable


class Waits:
    """An engine takes more requests than it can read or has memory for, so the queue alone does not show them."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._since: dict[object, float] = {}
        self._in_the_engine: set[object] = set()

    def begin(self, request: object) -> None:
        self._since[request] = self._clock()

    def enter_engine(self, request: object) -> None:
        if request in self._since:
            self._in_the_engine.add(request)

    def end(self, request: object) -> None:
        self._since.pop(request, None)
        self._in_the_engine.discard(request)

    def longer_than(self, seconds: float) -> int:
        """It leaves out the one whose prompt the engine is reading, which would be no faster on another pod."""
        latest = self._clock() - seconds
        late = [request for request, since in self._since.items() if since < latest]
        return len(late) - (not self._in_the_engine.isdisjoint(late))
