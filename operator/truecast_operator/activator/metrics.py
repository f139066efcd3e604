"""The activator's metrics."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from truecast_operator.monitoring.series import HELD_REQUESTS

OUTCOMES = ("forwarded", "answered", "refused", "overloaded", "timeout", "cancelled", "error")


class Metrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        self.held = Gauge(HELD_REQUESTS, "Requests that wait for a pod.", registry=registry)
        self.hold_seconds = Histogram(
            "truecast_activator_hold_seconds",
            "Time that a request waited for a pod.",
            buckets=(0.1, 1, 5, 10, 20, 30, 60, 120, 300, 600, 1200, 3600),
            registry=registry,
        )
        self.requests = Counter(
            "truecast_activator_requests",
            "Requests, by what became of them. The model's pod counts a forwarded one too.",
            ["outcome"],
            registry=registry,
        )
        for outcome in OUTCOMES:
            self.requests.labels(outcome)
