"""Multi-window burn-rate alerts, for objectives over 30 days.

A long window shows that enough of the budget is gone to matter, and a short one that it is still going.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from truecast.spec.monitoring import LatencyObjective
from truecast_operator.monitoring.alert import MODEL, PERCENT, Alert, Severity
from truecast_operator.monitoring.series import EVALUATION_SECONDS, FAILURE_RATE, FIRST_TOKEN, REQUEST_RATE, Scope

# With less traffic than this many bad requests, a ratio says nothing.
MIN_BAD_REQUESTS = 5
# A loose objective times a high burn rate would pass 100%, and never be reached.
MAX_THRESHOLD = 0.9


class Burn(NamedTuple):
    rate: float
    """At 1, the budget lasts exactly 30 days."""

    long: str
    short: str


class Tier(NamedTuple):
    severity: Severity
    lasting: str
    outlook: str
    burns: tuple[Burn, ...]


TIERS = (
    Tier(Severity.PAGE, "2m", "within 5 days", (Burn(14.4, "1h", "5m"), Burn(6, "6h", "30m"))),
    Tier(Severity.TICKET, "1h", "within 30 days", (Burn(3, "1d", "2h"), Burn(1, "3d", "6h"))),
)

Count = Callable[[str], str]
"""From a window to the PromQL for a number of requests within it."""


def availability_alerts(of: Scope, percent: float) -> Iterator[Alert]:
    def count(rate: str) -> Count:
        return lambda window: f"({EVALUATION_SECONDS} * sum_over_time({of(rate)}[{window}]))"

    for tier in TIERS:
        yield Alert(
            "TruecastErrorBudgetBurn",
            tier.severity,
            _burning(count(FAILURE_RATE), count(REQUEST_RATE), percent, tier),
            tier.lasting,
            "A model fails more requests than its objective allows.",
            f"{PERCENT} of the requests to {MODEL} fail, which spends the budget of {percent:g}% {tier.outlook}.",
        )


def latency_alerts(of: Scope, objective: LatencyObjective) -> Iterator[Alert]:
    seconds = objective.first_token_milliseconds / 1000

    def every(window: str) -> str:
        return of.increase(f"{FIRST_TOKEN}_count", window)

    def slow(window: str) -> str:
        fast = of.increase(f"{FIRST_TOKEN}_bucket", window, f'le="{seconds}"')
        return f"({every(window)} - {fast})"

    for tier in TIERS:
        yield Alert(
            "TruecastLatencyBudgetBurn",
            tier.severity,
            _burning(slow, every, objective.percent, tier),
            tier.lasting,
            "A model is slower than its objective allows.",
            f"{PERCENT} of the answers of {MODEL} take over {seconds:g} s to begin, which spends the budget of "
            f"{objective.percent:g}% {tier.outlook}.",
        )


def _burning(bad: Count, every: Count, percent: float, tier: Tier) -> str:
    def both_windows(burn: Burn) -> str:
        threshold = f"{min(burn.rate * (100 - percent) / 100, MAX_THRESHOLD):.6g}"
        return (
            f"({bad(burn.long)} >= {MIN_BAD_REQUESTS}) / {every(burn.long)} > {threshold}\n"
            f"  and {bad(burn.short)} / {every(burn.short)} > {threshold}"
        )

    return "\nor ".join(map(both_windows, tier.burns))
