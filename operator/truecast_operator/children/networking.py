"""The children through which requests reach a model: its Service and its NetworkPolicy."""

from collections.abc import Iterable
from typing import NamedTuple

from truecast_operator.children.keys import DIRECT_SERVICE, NETWORK_POLICY, SERVICE
from truecast_operator.children.model import Model, child, omit_empty, pod_selector, replica_selector
from truecast_operator.kube.kinds import Object
from truecast_operator.names import ADMIN_PORT, API_PORT, MODEL_COMPONENT, MODEL_LABEL


class Scheme(NamedTuple):
    name: str
    service_port: int
    pod_port: str


HTTP = Scheme("http", 80, "api")
HTTPS = Scheme("https", 443, "api-tls")


def wanted_scheme(model: Model) -> Scheme:
    return HTTPS if model.spec.access.tls_secret_name else HTTP


def scheme_of(pod: Object) -> Scheme:
    """Returns the scheme that a pod or a pod template serves."""
    ports = [port for container in pod.get("spec", {}).get("containers", ()) for port in container.get("ports", ())]
    return HTTPS if any(port.get("name") == HTTPS.pod_port for port in ports) else HTTP


def service_port(scheme: Scheme) -> Object:
    name, port, pod_port = scheme
    return {"name": name, "appProtocol": name, "protocol": "TCP", "port": port, "targetPort": pod_port}


def service(model: Model, schemes: Iterable[Scheme], component: str = MODEL_COMPONENT) -> Object:
    settings, ports = model.spec.service, [service_port(scheme) for scheme in sorted(set(schemes))]
    spec = {"type": settings.type.value, "selector": pod_selector(model.key.name, component), "ports": ports}
    result = child(SERVICE, model, spec=spec)
    result["metadata"] |= omit_empty(annotations=dict(settings.annotations))
    return result


def direct_service(model: Model, schemes: Iterable[Scheme], component: str) -> Object:
    """Leads where the model's Service would without a router.

    It is plain TCP, because a mesh would route HTTP by its Host header, which names the model's Service.
    """
    ports = [service_port(scheme) | {"appProtocol": "tcp"} for scheme in sorted(set(schemes))]
    spec = {"type": "ClusterIP", "selector": pod_selector(model.key.name, component), "ports": ports}
    return child(DIRECT_SERVICE, model, spec=spec)


def network_policy(
    model: Model, proxies: Iterable[str] = (), *, has_workers: bool = False, is_isolated: bool = False
) -> Object | None:
    """`proxies` are the components, such as the activator, that forward requests to the model's pods.

    Policies add up. So where another one has isolated the pods, that one decides who else may reach them.
    """
    name, peers = model.key.name, model.spec.access.allow_from
    if peers is None and not has_workers:
        return None
    own = [{"podSelector": {"matchLabels": pod_selector(name, component)}} for component in proxies]
    api = {"ports": [{"protocol": "TCP", "port": API_PORT}]}
    admin = {"ports": [{"protocol": "TCP", "port": ADMIN_PORT}]}
    ingress: list[Object]
    if peers is None:
        ingress = [] if is_isolated else [api, admin]
    else:  # a rule with an empty list of peers would let everybody in
        ingress = [api | {"from": [*peers, *own]}, admin] if peers or own else [admin]
    if has_workers:  # the engine's ports between the nodes have no authentication, and accept pickled objects
        ingress.append({"from": [{"podSelector": replica_selector(name)}]})
    # With peers it also selects the proxies, which could otherwise be used to bypass it.
    selector = replica_selector(name) if peers is None else {"matchLabels": {MODEL_LABEL: name}}
    return child(NETWORK_POLICY, model, spec={"podSelector": selector, "policyTypes": ["Ingress"], "ingress": ingress})


def isolates(policy: Object, pod: Object) -> bool:
    """Whether a NetworkPolicy limits what may reach a pod, or the pods of a template."""
    spec, labels = policy["spec"], pod["metadata"].get("labels", {})
    selector = spec.get("podSelector", {})

    def holds(expression: Object) -> bool:
        key, operator = expression["key"], expression["operator"]
        is_in = labels.get(key) in expression["values"] if operator in ("In", "NotIn") else key in labels
        return is_in == (operator in ("In", "Exists"))

    has_labels = selector.get("matchLabels", {}).items() <= labels.items()
    selects = has_labels and all(map(holds, selector.get("matchExpressions", ())))
    return bool(selects) and "Ingress" in spec.get("policyTypes", ("Ingress",))
