"""Reading the load from the metrics of a model's pods."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from truecast_operator.monitoring.series import LOAD_GAUGES, WORK_COUNTERS
from truecast_operator.scaling.policy import Load


@dataclass(frozen=True, slots=True)
class Reading:
    requests: float
    work: float
    """A count that rises with every request, which shows those that fell between two readings."""


def parse(metrics: bytes) -> Reading | None:
    """None unless the text shows a load. Only a few of its lines matter, so the rest are not parsed."""
    requests = _values(LOAD_GAUGES, metrics)
    return Reading(sum(requests), sum(_values(WORK_COUNTERS, metrics))) if requests else None


def total(readings: Mapping[str, Reading], earlier: Mapping[str, Reading], expected: Collection[str]) -> Load:
    """Readings are by pod."""
    return Load(
        requests=sum(reading.requests for reading in readings.values()),
        recent_work=any(reading.work != earlier.get(pod, reading).work for pod, reading in readings.items()),
        complete=all(pod in readings for pod in expected),
    )


def _values(names: tuple[str, ...], metrics: bytes) -> list[float]:
    """The pattern admits only finite numbers that are not negative."""
    pattern = rf"^(?:{'|'.join(names)}) (\d{{1,20}}(?:\.\d{{1,20}})?(?:e\+\d\d)?)$"
    return [float(value) for value in re.findall(pattern.encode(), metrics, re.MULTILINE)]
