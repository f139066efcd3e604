"""The Service in front of a model's pods."""

from collections.abc import Iterable

from truecast_operator.children.model import Model, child, pod_selector
from truecast_operator.children.schemes import Scheme
from truecast_operator.kube.kinds import SERVICE, Object
from truecast_operator.names import ACTIVATOR_COMPONENT, MODEL_COMPONENT


def service(model: Model, schemes: Iterable[Scheme], *, to_activator: bool = False) -> Object:
    ports = [
        {"name": name, "appProtocol": name, "protocol": "TCP", "port": service_port, "targetPort": pod_port}
        for name, service_port, pod_port in sorted(set(schemes))
    ]
    selector = pod_selector(model.key.name, ACTIVATOR_COMPONENT if to_activator else MODEL_COMPONENT)
    return child(SERVICE, model, spec={"type": "ClusterIP", "selector": selector, "ports": ports})
