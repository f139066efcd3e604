"""Compares a canary's requests with those of the old revision."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping

from prometheus_client.parser import text_string_to_metric_families

from truecast.measure.statistics import Proportion
from truecast.protocol.http import TURNED_AWAY
from truecast.spec.release import Canary
from truecast_operator.monitoring.series import ANSWERED, AT_TOKEN_LIMIT, FAILED

Totals = Mapping[str, float]
"""Counts of requests by outcome, and the duration's sum and cumulative buckets. They can be added and subtracted."""

# With fewer answers, the spread of their times is not known well enough.
MIN_TIMED_ANSWERS = 10
# The rates are compared every few seconds, so the interval alone would let one early mishap fail a canary.
MIN_BAD_REQUESTS = 3

_OUTCOMES, _DURATION = "truecast_requests_total", "truecast_request_duration_seconds"
_REJECTED, _RESAMPLED = "truecast_validation_failures_total", "truecast_resamples_total"
_SECONDS, _BUCKET = f"{_DURATION}_sum", "le="
# The router hides from clients that a canary turns requests away, but it is the revision's fault all the same.
_ERRORS = (*FAILED, TURNED_AWAY)
_Z_95 = 1.96


def parse_totals(metrics: bytes) -> Totals | None:
    """Returns None if the text is not that of a model's pod."""
    names = (_OUTCOMES, _DURATION, _REJECTED, _RESAMPLED)
    lines = (line for line in metrics.decode(errors="replace").splitlines() if line.startswith(names))
    totals: Counter[str] = Counter()
    try:
        for family in text_string_to_metric_families("\n".join(line for line in lines if not line.endswith(" 0.0"))):
            for sample in family.samples:
                bucket = f"{_BUCKET}{float(sample.labels['le'])}" if "le" in sample.labels else sample.name
                totals[sample.labels.get("outcome", bucket)] += sample.value  # type: ignore[assignment]
    except ValueError:
        return None
    return totals if _OUTCOMES.encode() in metrics and all(0 <= each < 1e18 for each in totals.values()) else None


def requests(totals: Totals) -> int:
    """Those that the revision has worked on to their end."""
    return _count(totals, *ANSWERED, *_ERRORS)


def regressions(old: Totals, new: Totals, spec: Canary) -> Iterator[str]:
    """Yields each way in which the new revision is worse by more than the spec allows and chance can explain.

    For that, the 95% intervals of the two revisions must be further apart than the allowed increase.
    """
    for (name, before), (_, after) in zip(_rates(old), _rates(new), strict=True):
        if not (before and after and after.count >= MIN_BAD_REQUESTS):
            continue
        if after.low > before.high + spec.max_rate_increase_percent / 100:
            yield f"{name}: " + " against ".join(f"{p.rate:.1%} ({p.count} of {p.total})" for p in (after, before))
    if (slow := _mean_seconds(new)) and (quick := _mean_seconds(old)):
        allowed = sum(quick) * (1 + spec.max_latency_increase_percent / 100)
        if slow[0] - slow[1] > allowed:
            yield f"mean time for an answer: {slow[0]:.2f} s against {quick[0]:.2f} s"


def _rates(totals: Totals) -> Iterator[tuple[str, Proportion | None]]:
    arrived = requests(totals) + _count(totals, "refused", "cancelled")
    for name, count, total in (
        # Clients' own mistakes reach both revisions alike, so a difference is the revision's doing.
        ("refused requests", _count(totals, "refused"), arrived),
        ("requests that the client gave up on", _count(totals, "cancelled"), arrived),
        ("errors", _count(totals, *_ERRORS), requests(totals)),
        ("validation failures", _count(totals, _REJECTED), _count(totals, *ANSWERED, _RESAMPLED)),
        ("truncated answers", _count(totals, *AT_TOKEN_LIMIT), _count(totals, *ANSWERED)),
    ):
        yield name, Proportion.of_counts(min(count, total), total) if total else None


def _mean_seconds(totals: Totals) -> tuple[float, float] | None:
    """Returns the mean and the radius of its 95% interval. The spread is estimated from the buckets' middles."""
    answers = totals.get(f"{_BUCKET}inf", 0)
    if answers < MIN_TIMED_ANSWERS:
        return None
    mean = totals.get(_SECONDS, 0) / answers
    buckets = sorted((float(name.removeprefix(_BUCKET)), n) for name, n in totals.items() if name.startswith(_BUCKET))
    squares, lower, counted = 0.0, None, 0.0
    for bound, cumulative in buckets:
        middle = (lower or mean) if math.isinf(bound) else (bound + (lower or bound / 2)) / 2
        squares += max(cumulative - counted, 0) * (middle - mean) ** 2
        lower, counted = bound, cumulative
    return mean, _Z_95 * math.sqrt(squares) / answers


def _count(totals: Totals, *names: str) -> int:
    return int(sum(totals.get(name, 0) for name in names))
