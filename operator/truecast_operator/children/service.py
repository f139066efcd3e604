"""The Service in front of a model's pods."""

from truecast_operator.children.model import Model, child, pod_selector
from truecast_operator.kube.kinds import SERVICE, Object
from truecast_operator.names import ACTIVATOR_COMPONENT, MODEL_COMPONENT


def service(model: Model, *, to_activator: bool = False) -> Object:
    scheme = "https" if model.spec.access.tls_secret_name else "http"
    port = {"name": scheme, "appProtocol": scheme, "protocol": "TCP", "port": service_port(model), "targetPort": "api"}
    selector = pod_selector(model.key.name, ACTIVATOR_COMPONENT if to_activator else MODEL_COMPONENT)
    return child(SERVICE, model, spec={"type": "ClusterIP", "selector": selector, "ports": [port]})


def service_port(model: Model) -> int:
    return 443 if model.spec.access.tls_secret_name else 80
