"""Alerts about the activator and the shared endpoint, and the failures that the proxies add to a model's own."""

from collections.abc import Iterator

from truecast_operator.monitoring.alert import COUNT, MODEL, PERCENT, Alert, Severity
from truecast_operator.monitoring.series import FAILED, ROUTER_FAILURES, Scope, one_of

_NAMESPACE = "{{ $labels.namespace }}"
_SHARED_REQUESTS = "truecast_shared_endpoint_requests_total"


def proxy_failure_rates() -> Iterator[str]:
    """A proxy counts only the failures that nothing behind it has counted."""
    for counter in ("truecast_activator_requests_total", _SHARED_REQUESTS):
        yield f'rate({counter}{{model!="", {one_of("outcome", FAILED)}}}[5m])'
    # The label `proxy` keeps other HAProxies of the cluster out.
    yield "\n  + ".join(f'rate({counter}{{model!="", proxy=~"pods|direct"}}[5m])' for counter in ROUTER_FAILURES)


def activator_alert(scope: Scope) -> Alert:
    """It must also fire while the model is idle."""
    return Alert(
        "TruecastActivatorDegraded",
        Severity.TICKET,
        f"{scope.max('truecast_model_ready_activators')} < 2",
        "15m",
        "A model's activator has no spare pod.",
        f"Only {COUNT} of the two activator pods of {MODEL} are ready.",
    )


def shared_endpoint_alerts() -> Iterator[Alert]:
    yield Alert(
        "TruecastSharedEndpointDown",
        Severity.PAGE,
        "max by (namespace) (truecast_operator_shared_endpoint_ready_replicas) == 0",
        "5m",
        "A namespace's shared endpoint does not answer.",
        f"The shared endpoint of {_NAMESPACE} has no ready pod, so no model can be reached through it.",
    )

    def requests(*matchers: str) -> str:
        return f"sum by (namespace) (increase({Scope()(_SHARED_REQUESTS, *matchers)}[10m]))"

    overloaded = requests('outcome="overloaded"')
    yield Alert(
        "TruecastSharedEndpointOverloaded",
        Severity.TICKET,
        f"({overloaded} >= 5)\n/ {requests()} > 0.01",
        "10m",
        "A namespace's shared endpoint is short of memory.",
        f"The shared endpoint of {_NAMESPACE} itself refuses {PERCENT} of its requests with a 429.",
    )
    loaded = "truecast_shared_endpoint_routes_checksum"
    wanted = "max by (namespace) (truecast_operator_shared_endpoint_routes_checksum)"
    yield Alert(
        "TruecastSharedEndpointStale",
        Severity.TICKET,
        f"count by (namespace) (\n  {loaded} != on (namespace) group_left () {wanted}\n)",
        "10m",
        "A namespace's shared endpoint has old routes.",
        f"{COUNT} pods of the shared endpoint of {_NAMESPACE} do not know which models have joined or left.",
    )
