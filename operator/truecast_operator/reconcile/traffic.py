"""Decides the children through which requests reach a model's pods. It does no I/O."""

from truecast_operator.children import keys
from truecast_operator.children.activator import activator_budget
from truecast_operator.children.haproxy import RouterConfig, Server
from truecast_operator.children.keys import DIRECT_SERVICE, ROUTER, ROUTER_BUDGET, ROUTER_CONFIG, Children
from truecast_operator.children.model import Model
from truecast_operator.children.networking import (
    HTTPS,
    direct_service,
    isolates,
    network_policy,
    scheme_of,
    service,
    wanted_scheme,
)
from truecast_operator.children.proxy import longest_wait_seconds
from truecast_operator.children.router import router, router_budget, router_config
from truecast_operator.children.workload import workload_for
from truecast_operator.names import ACTIVATOR_COMPONENT, MODEL_COMPONENT, ROUTER_COMPONENT
from truecast_operator.rollout.state import Rollout
from truecast_operator.scaling.plan import needs_activator
from truecast_operator.settings import Settings
from truecast_operator.status.facts import Observed
from truecast_operator.status.pods import Pod, PodState


def traffic_children(model: Model, observed: Observed, rollout: Rollout, settings: Settings) -> Children:
    pods = [*filter(None, [rollout.template]), *(pod.item for pod in observed.pods)]
    schemes = [wanted_scheme(model), *map(scheme_of, (*pods, *observed.activators, *observed.ready_routers))]
    direct = ACTIVATOR_COMPONENT if needs_activator(model, observed) else MODEL_COMPONENT
    has_router = bool(model.router or observed.routers)  # one that is stopping still has requests
    proxies = {ACTIVATOR_COMPONENT: model.scales_to_zero or observed.activators, ROUTER_COMPONENT: has_router}
    has_workers = keys.LEADER_WORKER_SET in (*observed.children, rollout.template and workload_for(rollout.template))
    is_isolated = any(isolates(policy, pod) for policy in observed.other_policies for pod in pods)
    policy = network_policy(model, filter(proxies.get, proxies), has_workers=has_workers, is_isolated=is_isolated)
    is_routed = model.router and observed.ready_routers and not _is_idle(model, observed)
    has_activator = model.scales_to_zero and keys.POD_SERVICE in observed.children
    return {
        keys.SERVICE: service(model, schemes, ROUTER_COMPONENT if is_routed else direct),
        keys.NETWORK_POLICY: policy,
        keys.ACTIVATOR_BUDGET: activator_budget(model) if has_activator else None,
        DIRECT_SERVICE: direct_service(model, schemes, direct) if has_router else None,
        **_router_children(model, observed, rollout, settings),
    }


def _is_idle(model: Model, observed: Observed) -> bool:
    """A router would have nothing to balance, so it stops with the model's last pod and starts with the next."""
    return bool(needs_activator(model, observed) and observed.workload and not observed.workload["spec"]["replicas"])


def _router_children(model: Model, observed: Observed, rollout: Rollout, settings: Settings) -> Children:
    if model.router is None or DIRECT_SERVICE not in observed.children or not observed.workload:
        return dict.fromkeys((ROUTER_CONFIG, ROUTER, ROUTER_BUDGET))
    scheme = observed.direct_scheme(rollout.template or observed.workload["spec"]["template"])
    address = observed.children[DIRECT_SERVICE]["spec"]["clusterIP"]
    canary_percent = rollout.canary.percent if rollout.canary else 0
    tested = [
        pod for pod in observed.pods_in(PodState.HELD) if rollout.running and pod.revision == rollout.running.name
    ]
    config = RouterConfig(
        resource=str(model.key),
        pods=list(map(_server, observed.ready_pods)),
        direct=Server("direct", address, scheme.service_port, scheme == HTTPS),
        prefix_bytes=model.router.prefix_bytes,
        wait_seconds=longest_wait_seconds(model),
        canary_pods=list(map(_server, tested)) if canary_percent else [],
        canary_percent=canary_percent,
    )
    # Clients' API keys must not be sent to the pods that someone else's file names.
    runs = ROUTER_CONFIG not in observed.foreign and not _is_idle(model, observed)
    return {
        ROUTER_CONFIG: router_config(model, config),
        ROUTER: router(model, model.router, settings) if runs else None,
        ROUTER_BUDGET: router_budget(model) if model.router.replicas > 1 else None,
    }


def _server(pod: Pod) -> Server:
    return Server(pod.name, pod.item["status"]["podIP"], uses_tls=scheme_of(pod.item) == HTTPS)
