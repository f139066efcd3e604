"""The HorizontalPodAutoscaler of a model in the mode HPA."""

from truecast.spec.autoscaling import Autoscaling, ScalingMode
from truecast_operator.children.model import Model, child
from truecast_operator.kube.kinds import DEPLOYMENT, HPA, Object

# What the rule in examples/monitoring/prometheus-adapter-values.yaml calls a pod's requests in flight plus queued.
CONCURRENCY_METRIC = "truecast_concurrency"


def hpa(model: Model) -> Object | None:
    spec = model.autoscaling
    if spec is None or spec.mode is not ScalingMode.HPA:
        return None
    target = {"type": "AverageValue", "averageValue": str(spec.target_concurrency)}
    content = {
        "scaleTargetRef": scale_target(model),
        "minReplicas": spec.min_replicas,
        "maxReplicas": spec.max_replicas,
        "metrics": [{"type": "Pods", "pods": {"metric": {"name": CONCURRENCY_METRIC}, "target": target}}],
        "behavior": behavior(spec),
    }
    return child(HPA, model, spec=content)


def scale_target(model: Model) -> Object:
    return {"apiVersion": DEPLOYMENT.api_version, "kind": DEPLOYMENT.name, "name": model.key.name}


def behavior(spec: Autoscaling) -> Object:
    return {"scaleDown": {"stabilizationWindowSeconds": spec.scale_down_delay_seconds}}
