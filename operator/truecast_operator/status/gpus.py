"""Counts the GPUs that a model holds and asks for. A MIG slice or a shared GPU counts as one."""

import contextlib
from typing import NamedTuple

from truecast.profiles.table import PROFILES, EngineName
from truecast.spec.resource import ModelSpec
from truecast_operator.children.pod import nodes_of, runtime_spec_of
from truecast_operator.kube.kinds import Object
from truecast_operator.status.facts import Observed
from truecast_operator.status.pods import PodState

_DEFAULT_ENGINE = ModelSpec.model_fields["engine"].default


class Holder(NamedTuple):
    """A replica that has GPUs."""

    uid: str
    gpus: int
    address: str | None
    """None while it has no model loaded."""


def held_gpus(observed: Observed) -> int:
    pods = (*observed.pods, *observed.stopping_pods, *observed.workers)
    return sum(_size(pod.item)[0] for pod in pods if pod.item["spec"].get("nodeName"))


def desired_gpus(observed: Observed) -> int:
    if (workload := observed.workload) is None:
        return 0
    gpus, nodes = _size(workload["spec"]["template"])
    return int(workload["spec"]["replicas"]) * gpus * nodes


def holders(observed: Observed) -> list[Holder]:
    found = []
    for pod in observed.pods:
        gpus, nodes = _size(pod.item)
        if gpus and pod.item["spec"].get("nodeName"):
            address = None if pod.state in (PodState.PENDING, PodState.LOADING) else pod.item["status"].get("podIP")
            found.append(Holder(pod.item["metadata"]["uid"], gpus * nodes, address))
    return found


def _size(pod: Object) -> tuple[int, int]:
    """Returns its GPUs, and the nodes of its replica. Its manifest has them even if the GPUs come from a claim."""
    with contextlib.suppress(ValueError, TypeError, AttributeError):  # somebody has edited the pod's annotation
        spec = runtime_spec_of(pod)
        default = PROFILES[EngineName(spec.get("engine", _DEFAULT_ENGINE))].default_gpus
        return int(spec.get("gpus", default)), nodes_of(pod)
    return 0, 1
