"""What the built-in autoscaler needs to know of a model, taken from what a reconcile saw."""

from collections.abc import Mapping
from dataclasses import dataclass

from truecast.spec.autoscaling import Autoscaling, ScalingMode
from truecast_operator.children.model import Model
from truecast_operator.kube.kinds import DEPLOYMENT
from truecast_operator.scaling.policy import Fleet
from truecast_operator.status.facts import Observed, is_ready


@dataclass(frozen=True, slots=True)
class Target:
    spec: Autoscaling
    fleet: Fleet
    version: str
    """The Deployment's resourceVersion, so that a decision about an older state is refused."""

    addresses: Mapping[str, str]
    """By pod. One that is not ready may still have requests."""

    expected: frozenset[str]
    """The pods without whose answer the load is not known."""


def target(model: Model, observed: Observed) -> Target | None:
    spec, deployment = model.autoscaling, observed.children.get(DEPLOYMENT)
    if spec is None or spec.mode is not ScalingMode.BUILT_IN or model.spec.paused or deployment is None:
        return None
    pods = {pod["metadata"]["name"]: pod for pod in (*observed.pods, *observed.activators)}
    expected = {name for name, pod in pods.items() if is_ready(pod) and "deletionTimestamp" not in pod["metadata"]}
    replicas = deployment["spec"]["replicas"]
    if model.scales_to_zero and replicas and not observed.activator_is_ready:
        spec = spec.model_copy(update={"min_replicas": 1})  # the last pod stays until something can take its place
    return Target(
        spec=spec,
        fleet=Fleet(replicas, len(observed.ready_pods)),
        version=deployment["metadata"]["resourceVersion"],
        addresses={name: pod["status"]["podIP"] for name, pod in pods.items() if pod["status"].get("podIP")},
        expected=frozenset(expected),
    )
