"""The bound on requests that are being read or wait for their grammar. They hold memory, but no place in a queue."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from truecast.answers import limits
from truecast.answers.errors import OverloadedError


class Intake:
    def __init__(self) -> None:
        self.requests = 0
        self._bytes = 0

    @contextmanager
    def holding(self) -> Iterator[Callable[[int], None]]:
        """Gives a function to call with the size of each part of the body. Both raise OverloadedError."""
        held = 0

        def hold(size: int) -> None:
            nonlocal held
            # Half is kept for small requests, so that large ones cannot shut them out.
            room = limits.INTAKE_BYTES if held + size <= limits.SMALL_REQUEST_BYTES else limits.INTAKE_BYTES // 2
            if self._bytes + size > room:
                raise OverloadedError("too many requests are being read, or wait for their constraint")
            held += size
            self._bytes += size

        self.requests += 1
        try:
            hold(limits.REQUEST_OVERHEAD_BYTES)
            yield hold
        finally:
            self.requests -= 1
            self._bytes -= held
