"""The HTTPRoute that exposes a model's API through a Gateway."""

from truecast_operator.children.model import Model, child, present
from truecast_operator.children.schemes import Scheme
from truecast_operator.kube.kinds import HTTP_ROUTE, Object


def http_route(model: Model, scheme: Scheme) -> Object | None:
    route = model.spec.route
    if route is None:
        return None
    rule = {
        "matches": [{"path": {"type": "PathPrefix", "value": "/v1"}}],
        "backendRefs": [{"name": model.key.name, "port": scheme.service_port}],
        # The pod enforces the request's deadline. A gateway's default, often 15 s, would cut answers short.
        "timeouts": {"request": "0s"},
    }
    parents = [parent.model_dump(by_alias=True, exclude_none=True) for parent in route.parent_refs]
    return child(HTTP_ROUTE, model, spec=present(parentRefs=parents, hostnames=list(route.hostnames), rules=[rule]))
