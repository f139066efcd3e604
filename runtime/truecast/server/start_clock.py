"""Times the phases of a start, for the pod's report and its metrics."""

import os
import time
from pathlib import Path

from prometheus_client import CollectorRegistry, Gauge

from truecast.protocol.report import Phase

# No pod reports that it is in one of these two: it does not listen yet in the first, and the second is brief.
IMPORTING, WARMING = "Importing", "Warming"


class StartClock:
    """Work that overlaps counts for the phase that waits for it, so the phases add up to the whole start."""

    def __init__(self, registry: CollectorRegistry) -> None:
        help_text = "Time that this server spent in each phase of its start."
        self._gauge = Gauge("truecast_start_phase_seconds", help_text, ["phase"], registry=registry)
        self._current, self._since = IMPORTING, time.monotonic() - _age_of_the_process()
        self.phase = Phase.DOWNLOADING
        self.seconds: dict[str, float] = {}
        """Of the phases that have ended, in their order."""

    def begin(self, phase: str) -> None:
        self.end()
        self._current = str(phase)
        if isinstance(phase, Phase):
            self.phase = phase

    def end(self) -> None:
        now = time.monotonic()
        self.seconds[self._current], self._since = round(now - self._since, 1), now
        self._gauge.labels(self._current).set(self.seconds[self._current])


def _age_of_the_process() -> float:
    try:
        ticks = int(Path("/proc/self/stat").read_text().rpartition(")")[2].split()[19])
    except OSError:  # only Linux has it
        return time.process_time()
    return max(time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK"), 0)
