"""The shared endpoint's metrics. The label `model` is a resource's name, and is empty if the request names none."""

from collections.abc import Set

from prometheus_client import CollectorRegistry, Counter, Gauge

from truecast import tasks
from truecast_operator.forwarding.exchange import Exchange

OUTCOMES = ("forwarded", "answered", "refused", "overloaded", "cancelled", "error")


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self.registry.register(tasks.FAILURES)
        self._requests = Counter(
            "truecast_shared_endpoint_requests",
            "Requests, by outcome. A forwarded request is also counted by the model's pod. An answered one got its "
            "reply from the endpoint itself. The model is empty if the request named none that the endpoint knows.",
            ["model", "outcome"],
            registry=self.registry,
        )
        self.in_flight = self._gauge("requests_in_flight", "Requests that their models are answering.")
        self.memory = self._gauge("memory_usage_ratio", "The used share of the memory for requests in flight.")
        self.checksum = self._gauge("routes_checksum", "The checksum of the routes that this pod has loaded.")
        self._models: set[str] = set()

    def keep_models(self, models: Set[str]) -> None:
        """A model's series start at zero, because PromQL's `rate` misses the increment that creates a series."""
        before, self._models = self._models, {"", *models}
        for outcome in OUTCOMES:
            for model in self._models - before:
                self._requests.labels(model, outcome)
            for model in before - self._models:
                self._requests.remove(model, outcome)

    def count(self, exchange: Exchange) -> None:
        self._requests.labels(exchange.model if exchange.model in self._models else "", exchange.outcome).inc()

    def _gauge(self, name: str, meaning: str) -> Gauge:
        return Gauge(f"truecast_shared_endpoint_{name}", meaning, registry=self.registry)
