"""HTTP or HTTPS. A pod names its port for the one it speaks, so that a Service can carry both during a rollout."""

from typing import NamedTuple

from truecast_operator.children.model import Model
from truecast_operator.kube.kinds import Object


class Scheme(NamedTuple):
    name: str
    service_port: int
    pod_port: str


HTTP = Scheme("http", 80, "api")
HTTPS = Scheme("https", 443, "api-tls")


def wanted_scheme(model: Model) -> Scheme:
    return HTTPS if model.spec.access.tls_secret_name else HTTP


def scheme_of(pod: Object) -> Scheme:
    """Of a pod, or of a template."""
    ports = [port for container in pod.get("spec", {}).get("containers", ()) for port in container.get("ports", ())]
    return HTTPS if any(port.get("name") == HTTPS.pod_port for port in ports) else HTTP
