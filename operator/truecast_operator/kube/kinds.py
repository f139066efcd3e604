"""The kinds of object that the operator deals with."""

from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import quote

from truecast_operator.names import MODEL_LABEL

Object = dict[str, Any]

TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"


class Key(NamedTuple):
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


@dataclass(frozen=True, slots=True)
class Kind:
    api_version: str
    name: str
    plural: str
    add_on: str | None = None
    """The name of the add-on that installs the kind's CRD. None for a kind that is always available."""

    def path(self, namespace: str | None, name: str | None = None) -> str:
        root = "apis" if "/" in self.api_version else "api"
        scope = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
        item = f"/{quote(name, safe='')}" if name else ""
        return f"/{root}/{self.api_version}{scope}/{self.plural}{item}"


class Reference(NamedTuple):
    """An object that a model depends on and does not own. Without a name, it is every object of the kind."""

    kind: Kind
    namespace: str
    name: str | None


STRUCTURED_MODEL = Kind("truecast.dev/v1alpha1", "StructuredModel", "structuredmodels")
BACKEND_TLS_POLICY = Kind(
    "gateway.networking.k8s.io/v1", "BackendTLSPolicy", "backendtlspolicies", add_on="Gateway API 1.4 or later"
)
CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps")
DEPLOYMENT = Kind("apps/v1", "Deployment", "deployments")
DISRUPTION_BUDGET = Kind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets")
EVENT = Kind("v1", "Event", "events")
HTTP_ROUTE = Kind("gateway.networking.k8s.io/v1", "HTTPRoute", "httproutes", add_on="Gateway API")
HPA = Kind("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers")
INFERENCE_POOL = Kind(
    "inference.networking.k8s.io/v1", "InferencePool", "inferencepools", add_on="the Gateway API Inference Extension"
)
LEADER_WORKER_SET = Kind("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "leaderworkersets", add_on="LeaderWorkerSet")
LEASE = Kind("coordination.k8s.io/v1", "Lease", "leases")
NETWORK_POLICY = Kind("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies")
POD = Kind("v1", "Pod", "pods")
POD_MONITOR = Kind("monitoring.coreos.com/v1", "PodMonitor", "podmonitors", add_on="Prometheus Operator")
PROMETHEUS_RULE = Kind("monitoring.coreos.com/v1", "PrometheusRule", "prometheusrules", add_on="Prometheus Operator")
REPLICA_SET = Kind("apps/v1", "ReplicaSet", "replicasets")
SCALED_OBJECT = Kind("keda.sh/v1alpha1", "ScaledObject", "scaledobjects", add_on="KEDA")
SECRET = Kind("v1", "Secret", "secrets")
SERVICE = Kind("v1", "Service", "services")


def key_of(item: Object) -> Key:
    return Key(item["metadata"]["namespace"], item["metadata"]["name"])


def model_key_of(child: Object) -> Key:
    namespace, name = key_of(child)
    return Key(namespace, child["metadata"].get("labels", {}).get(MODEL_LABEL, name))


def annotation_of(item: Object | None, name: str) -> str | None:
    value: str | None = (item or {}).get("metadata", {}).get("annotations", {}).get(name)
    return value


def condition_of(item: Object, condition_type: str) -> Object:
    """Returns the object's condition of this type, or an empty dict if it has none."""
    conditions: list[Object] = item.get("status", {}).get("conditions", [])
    return next((condition for condition in conditions if condition["type"] == condition_type), {})


def is_ready(pod: Object) -> bool:
    return condition_of(pod, "Ready").get("status") == "True"
