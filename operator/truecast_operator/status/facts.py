"""What a reconcile saw, and what came of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from truecast.spec.status import SchemaStatus
from truecast_operator.kube.kinds import Kind, Object, condition_of
from truecast_operator.status.finding import Finding


@dataclass(frozen=True, slots=True)
class Observed:
    resource: Object
    children: Mapping[Kind, Object] = field(default_factory=dict)
    """What exists under the resource's name, and is owned by it."""

    foreign: frozenset[Kind] = frozenset()
    """The kinds under which somebody else holds that name."""

    pods: Sequence[Object] = ()
    """Without those that are stopping or have ended."""

    activators: Sequence[Object] = ()
    """The activator's pods. One that is stopping is among them, since it may still hold requests."""

    missing_crds: frozenset[Kind] = frozenset()

    pod_events: Mapping[str, Sequence[Object]] = field(default_factory=dict)
    """By pod name, for the pods whose container is still being created."""

    degradations: Sequence[str] | None = ()
    """What ready pods say is wrong with them. None when nothing was reported, but not all could be asked."""

    @property
    def ready_pods(self) -> list[Object]:
        return [pod for pod in self.pods if is_ready(pod)]

    @property
    def activator_is_ready(self) -> bool:
        return any(is_ready(pod) and "deletionTimestamp" not in pod["metadata"] for pod in self.activators)


@dataclass(frozen=True, slots=True)
class Outcome:
    schemas: tuple[SchemaStatus, ...] = ()
    schema_problem: Finding | None = None
    """Why the declared schemas are not the ones that pods get."""

    pod_obstacle: Finding | None = None
    """Why the pods are not being brought to the spec."""

    other_obstacle: Finding | None = None
    """Why another child is not."""

    upgrade_available: bool = False


def is_ready(pod: Object) -> bool:
    return condition_of(pod, "Ready").get("status") == "True"
