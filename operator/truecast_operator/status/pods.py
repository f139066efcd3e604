"""One record for each pod of a model, from which the rollout and the status are worked out."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from truecast.protocol.report import PodReport
from truecast_operator.children.pod import revision_of
from truecast_operator.children.volumes import waits_for_release
from truecast_operator.kube.kinds import Object, is_ready
from truecast_operator.status.faults import container_status, last_exit_time, pod_fault, was_ready
from truecast_operator.status.findings import Finding

REPEATED_EXITS = 2


class PodState(Enum):
    PENDING = auto()
    """Its container does not run."""

    LOADING = auto()
    HELD = auto()
    """It has loaded its model, and is unready only until its revision is approved."""

    READY = auto()
    UNRESPONSIVE = auto()
    """It was ready, and may still be serving."""

    @classmethod
    def of(cls, item: Object) -> "PodState":
        container = container_status(item)
        if is_ready(item):
            return cls.READY
        if was_ready(item):
            return cls.UNRESPONSIVE
        if container.get("started"):
            return cls.HELD if waits_for_release(item) else cls.LOADING
        return cls.LOADING if "running" in container.get("state", {}) else cls.PENDING


@dataclass(frozen=True, slots=True)
class Pod:
    item: Object
    """The object as the API server has it."""

    revision: str
    state: PodState
    fault: Finding | None
    """Why it is not ready. None if it is ready or starts normally."""

    report: PodReport | None
    """None if it is pending, or gave no valid response."""

    metrics: bytes | None
    """They are read only during a canary."""

    @classmethod
    def of(
        cls, item: Object, report: PodReport | None = None, events: Sequence[Object] = (), metrics: bytes | None = None
    ) -> "Pod":
        fault = pod_fault(item, events, report.fault if report else None)
        return cls(item, revision_of(item), PodState.of(item), fault, report, metrics)

    @property
    def name(self) -> str:
        return str(self.item["metadata"]["name"])

    @property
    def lacks_room(self) -> bool:
        """Whether it would start if another pod stopped or a node were added."""
        return self.fault is not None and self.fault.reason in ("GpuUnavailable", "Unschedulable", "Queued")

    @property
    def cannot_start(self) -> bool:
        """It is false while it waits for a GPU, as any pod would, and after a first exit, which may not recur."""
        if self.fault is None or self.fault.reason in ("GpuUnavailable", "Queued"):
            return False
        return not last_exit_time(self.item) or container_status(self.item).get("restartCount", 0) >= REPEATED_EXITS
