"""The PodDisruptionBudget that lets a drain take one replica at a time."""

from truecast_operator.children.model import Model, child, pod_selector
from truecast_operator.kube.kinds import DISRUPTION_BUDGET, Object


def disruption_budget(model: Model) -> Object | None:
    if (model.autoscaling.max_replicas if model.autoscaling else model.wanted_replicas) < 2:
        return None
    spec = {
        "selector": {"matchLabels": pod_selector(model.key.name)},
        "maxUnavailable": 1,
        "unhealthyPodEvictionPolicy": "AlwaysAllow",  # a pod that serves nobody must not hold up a drain
    }
    return child(DISRUPTION_BUDGET, model, spec=spec)
