"""Percentiles, intervals and a paired test."""

import itertools
import math
from collections.abc import Sequence
from typing import Self

from pydantic import Field

from truecast.measure.records import Record

_Z_95 = 1.959964


def percentile(values: Sequence[float], rank: float) -> float:
    """The nearest-rank percentile, which is always one of the values."""
    return sorted(values)[max(math.ceil(len(values) * rank / 100), 1) - 1]


def mean(values: Sequence[float]) -> float:
    return sum(values) / len(values) if values else 0


class Percentiles(Record):
    """Percentiles of a duration, in seconds."""

    p50: float
    p95: float
    p99: float

    @classmethod
    def of(cls, values: Sequence[float]) -> Self | None:
        if not values:
            return None
        return cls(p50=percentile(values, 50), p95=percentile(values, 95), p99=percentile(values, 99))


class Proportion(Record):
    """A proportion with its 95% Wilson interval, which stays accurate near 0 and 1 and for few cases."""

    count: int = Field(ge=0)
    total: int = Field(ge=1)
    rate: float
    low: float
    high: float

    @classmethod
    def of(cls, outcomes: Sequence[bool]) -> Self:
        return cls.of_counts(sum(outcomes), len(outcomes))

    @classmethod
    def of_counts(cls, count: int, total: int) -> Self:
        centre = (count + _Z_95**2 / 2) / (total + _Z_95**2)
        radius = _Z_95 * math.sqrt(count * (total - count) / total + _Z_95**2 / 4) / (total + _Z_95**2)
        low, high = 0 if count == 0 else centre - radius, 1 if count == total else centre + radius
        return cls(count=count, total=total, rate=count / total, low=low, high=high)

    def __str__(self) -> str:
        return f"{percent(self.rate)} ({self.low * 100:.0f}-{self.high * 100:.0f})"


def percent(rate: float) -> str:
    """Format a rate as a percentage. Only exactly 0 and 1 are shown as 0% and 100%."""
    return ">99%" if 0.99 < rate < 1 else "<1%" if 0 < rate < 0.01 else f"{rate:.0%}"


def mcnemar_p_value(lost: int, gained: int) -> float:
    """The p-value of McNemar's exact one-sided test.

    It is the probability that a change with no effect would lose at least `lost` of the cases whose result differs.
    """
    flipped = lost + gained
    # Each binomial coefficient comes from the last, since math.comb takes seconds for thousands of cases.
    ways = itertools.accumulate(range(gained), lambda last, count: last * (flipped - count) // (count + 1), initial=1)
    return sum(ways) / (1 << flipped)


def holm_adjust(p_values: Sequence[float]) -> list[float]:
    """Apply Holm's correction to p-values, so that testing many fields does not flag one by chance."""
    adjusted, floor = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[index] = floor = max(floor, min(1, p_values[index] * (len(p_values) - rank)))
    return adjusted


def largest_loss(lost: int, gained: int, pairs: int) -> float:
    """The upper end of a 95% interval for the net share of pairs that a change makes wrong, by Newcombe's method."""
    if not pairs:
        return 1
    loss, gain = Proportion.of_counts(lost, pairs), Proportion.of_counts(gained, pairs)
    return min(max(loss.rate - gain.rate + math.hypot(loss.high - loss.rate, gain.rate - gain.low), 0), 1)
