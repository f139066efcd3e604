"""Decides a model's children for Gateway API, and reads what its gateways say of them. It does no I/O."""

from collections.abc import Iterator
from typing import NamedTuple

from truecast_operator.children.gateway import backend_tls_policy, http_route, inference_pool
from truecast_operator.children.keys import BACKEND_TLS_POLICY, HTTP_ROUTE, INFERENCE_POOL, Children
from truecast_operator.children.model import Model
from truecast_operator.children.networking import wanted_scheme
from truecast_operator.digests import digest
from truecast_operator.kube.kinds import Object, annotation_of, key_of
from truecast_operator.rollout.protection import drops_keys
from truecast_operator.status.facts import Observed
from truecast_operator.status.findings import Finding, info, sentences, shortened

# A digest of the parents, if one of them has refused the route for its timeouts.
_NO_TIMEOUTS_ANNOTATION = "truecast.dev/no-timeouts"


class _Match(NamedTuple):
    gateway: str
    listener: str | None
    hostname: str | None


def route_children(
    model: Model, observed: Observed, template: Object | None, *, wanted: Model
) -> tuple[Children, Finding | None]:
    """`model` has the route that may be written now, and `wanted` is the whole spec."""
    children: Children = dict.fromkeys((HTTP_ROUTE, INFERENCE_POOL, BACKEND_TLS_POLICY))
    if (route := model.spec.route) is None:
        return children, None
    scheme = observed.answering_scheme(template) if template else wanted_scheme(model)
    # The route leads to the Service until its pool exists, which may never be if that CRD is missing.
    served = route if INFERENCE_POOL in observed.children else route.model_copy(update={"inference_pool": None})
    live, item = observed.children.get(HTTP_ROUTE), http_route(model, served, scheme)
    lost = [other for other in observed.other_routes if live and _tie(live, other) and _age(other) < _age(live)]
    for other in observed.other_routes:
        if (match := _tie(item, other)) and (other in lost or not (live and _tie(live, other))):
            # The route that it has stays as it is, unless that would now lead to pods without keys.
            is_kept = bool(live and not lost and not drops_keys(wanted, observed))
            return ({} if is_kept else children), _conflict(other, match, is_kept)

    parents = digest(item["spec"]["parentRefs"])
    is_refused = any(each.get("reason") == "UnsupportedValue" for _, each in _refusals(live))
    if is_refused or annotation_of(live, _NO_TIMEOUTS_ANNOTATION) == parents:  # many gateways lack that feature
        del item["spec"]["rules"][0]["timeouts"]
        item["metadata"]["annotations"] = {_NO_TIMEOUTS_ANNOTATION: parents}
    children[HTTP_ROUTE] = item
    if live:
        children[INFERENCE_POOL] = inference_pool(model, route)
        # Unless the spec asks for the policy, it is no fault if its CRD is missing or the user has written one.
        if route.backend_tls or BACKEND_TLS_POLICY not in observed.missing_crds | observed.foreign:
            children[BACKEND_TLS_POLICY] = backend_tls_policy(model, served, scheme)
    return children, None


def claims_more(model: Model, observed: Observed) -> bool:
    """Whether this reconcile may give the model a host name that it does not have yet."""
    route, live = model.spec.route, observed.children.get(HTTP_ROUTE)
    return route is not None and not _matches(http_route(model, route, wanted_scheme(model))) <= _matches(live)


def route_verdict(observed: Observed) -> Finding | None:
    """Returns None if there is no route, or if all of its gateways serve it."""
    if (live := observed.children.get(HTTP_ROUTE)) is None:
        return None
    for gateway, condition in _refusals(live):
        cause = f"{condition.get('reason')}: {shortened(condition.get('message', ''))}".strip(": ")
        return Finding("RouteRejected", sentences(f"The Gateway {gateway} does not serve the route. {cause}"))
    accepted = {gateway for gateway, condition in _conditions(live) if condition.get("type") == "Accepted"}
    if silent := " and ".join(sorted({match.gateway for match in _matches(live)} - accepted)):
        return info("RoutePending", f"The Gateway {silent} has not accepted the route yet. Check that it exists.")
    return None


def _conditions(route: Object | None) -> Iterator[tuple[str, Object]]:
    """Yields what each gateway says of the route as it is now."""
    if route:
        generation = route["metadata"].get("generation")
        for parent in route.get("status", {}).get("parents", ()):
            current = (
                each
                for each in parent.get("conditions", ())
                if each.get("observedGeneration", generation) == generation
            )
            yield from ((_gateway(route, parent["parentRef"]), each) for each in current)


def _refusals(route: Object | None) -> Iterator[tuple[str, Object]]:
    for gateway, condition in _conditions(route):
        if condition.get("type") in ("Accepted", "ResolvedRefs") and condition.get("status") == "False":
            yield gateway, condition


def _gateway(route: Object, parent: Object) -> str:
    return f"{parent.get('namespace') or route['metadata']['namespace']}/{parent['name']}"


def _matches(route: Object | None) -> set[_Match]:
    if route is None:
        return set()
    parents, hostnames = route["spec"].get("parentRefs", ()), route["spec"].get("hostnames") or [None]
    return {_Match(_gateway(route, each), each.get("sectionName"), name) for each in parents for name in hostnames}


def _tie(route: Object, other: Object) -> _Match | None:
    """Returns a match that both routes have. Among equal matches a gateway sends every request to the oldest route."""
    ties = (
        ours
        for ours in sorted(_matches(route), key=str)
        for theirs in _matches(other)
        if (ours.gateway, ours.hostname) == (theirs.gateway, theirs.hostname)
        and (ours.listener == theirs.listener or None in (ours.listener, theirs.listener))
    )
    return next(ties, None)


def _age(route: Object) -> tuple[str, str]:
    return route["metadata"].get("creationTimestamp", ""), str(key_of(route))


def _conflict(other: Object, match: _Match, is_kept: bool) -> Finding:
    host = f"the host name {match.hostname}" if match.hostname else "every host name"
    cause = f"The model {key_of(other)} already has {host} on the Gateway {match.gateway}, and would get these requests"
    return Finding(
        "RouteConflict",
        sentences(
            cause,
            "Its route stays as it was" if is_kept else "It gets no route",
            "Give this model route.hostnames of its own",
        ),
    )
