"""A model's workload, which is a Deployment or a LeaderWorkerSet, and its disruption budget."""

import copy
from typing import NamedTuple

from truecast_operator.children.keys import DEPLOYMENT, DISRUPTION_BUDGET, ChildKey, workload_key
from truecast_operator.children.model import Model, child, labels, pod_selector, replica_selector
from truecast_operator.children.pod import nodes_of
from truecast_operator.kube.kinds import Object
from truecast_operator.names import WORKER_COMPONENT

# Time for a new pod to enter the Service on every node, before it counts as available.
MIN_READY_SECONDS = 2
# Time for scheduling and pulling a 37 GB image, before a rollout counts as stalled.
PULL_SECONDS = 1800


class Pace(NamedTuple):
    """How many pods a rollout may have beyond the wanted number, and how many of that number may be unavailable."""

    surge: int
    unavailable: int


def workload_for(template: Object) -> ChildKey:
    """The template decides and not the spec, so going back to a released template also goes back to its kind."""
    return workload_key(nodes_of(template))


def workload(model: Model, template: Object, pace: Pace) -> Object:
    limits, key = {"maxSurge": pace.surge, "maxUnavailable": pace.unavailable}, workload_for(template)
    spec = _deployment(model, template, limits) if key == DEPLOYMENT else _leader_worker_set(model, template, limits)
    return child(key, model, spec={"replicas": model.wanted_replicas} | spec)


def _deployment(model: Model, template: Object, limits: Object) -> Object:
    return {
        "selector": {"matchLabels": pod_selector(model.key.name)},
        "strategy": {"type": "RollingUpdate", "rollingUpdate": limits},
        "minReadySeconds": MIN_READY_SECONDS,
        "progressDeadlineSeconds": model.spec.pod.startup_timeout_seconds + PULL_SECONDS,
        "revisionHistoryLimit": 2,
        "paused": False,
        "template": template,
    }


def _leader_worker_set(model: Model, template: Object, limits: Object) -> Object:
    """The leader has the model's usual labels, so the Service, the scalers and the status count one pod per replica."""
    worker = copy.deepcopy(template)
    worker["metadata"]["labels"] |= labels(model.key.name, WORKER_COMPONENT)
    for name in ("ports", "startupProbe", "readinessProbe", "livenessProbe"):  # the leader's probes cover the replica
        worker["spec"]["containers"][0].pop(name, None)
    group = {"size": nodes_of(template), "restartPolicy": "RecreateGroupOnPodRestart"}
    return {
        "leaderWorkerTemplate": group | {"leaderTemplate": template, "workerTemplate": worker},
        "rolloutStrategy": {"type": "RollingUpdate", "rollingUpdateConfiguration": limits},
        "startupPolicy": "LeaderCreated",  # the leader cannot become ready without its workers
    }


def as_deployment(live: Object) -> Object:
    """Returns a workload with its template and its counts where a Deployment has them."""
    if (group := live["spec"].get("leaderWorkerTemplate")) is None:
        return live
    status = live.get("status", {})
    # Older releases of its controller report no generation.
    seen = {"observedGeneration": live["metadata"]["generation"]}
    return {
        "metadata": live["metadata"],
        "spec": {
            "replicas": live["spec"]["replicas"],
            "template": group.get("leaderTemplate", group["workerTemplate"]),
        },
        "status": seen | status | {"availableReplicas": status.get("readyReplicas", 0)},
    }


def available_replicas(deployment: Object) -> int:
    return int(deployment.get("status", {}).get("availableReplicas", 0))


def disruption_budget(model: Model) -> Object | None:
    if (model.autoscaling.max_replicas if model.autoscaling else model.wanted_replicas) < 2:
        return None
    # Evicting any pod of a replica stops all of them, and no further pod may go until they are back.
    selector = (
        replica_selector(model.key.name) if model.spec.nodes > 1 else {"matchLabels": pod_selector(model.key.name)}
    )
    return child(DISRUPTION_BUDGET, model, spec=one_at_a_time(selector))


def one_at_a_time(selector: Object) -> Object:
    """Returns the spec of a disruption budget."""
    return {
        "selector": selector,
        "maxUnavailable": 1,
        "unhealthyPodEvictionPolicy": "AlwaysAllow",  # an unready pod must not block a node drain
    }
