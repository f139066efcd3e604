"""How long the newest pod of a model took to start."""

from datetime import datetime

from truecast.spec.status import PhaseTime, Start
from truecast_operator.kube.kinds import condition_of
from truecast_operator.status.facts import Observed
from truecast_operator.status.faults import container_status
from truecast_operator.status.pods import Pod


def last_start(observed: Observed) -> Start | None:
    """It outlives its pod, so that an idle model shows how long it takes to wake."""
    starts = filter(None, (observed.status.last_start, *map(_start_of, observed.pods)))
    return max(starts, key=lambda start: start.time, default=None)


def _start_of(pod: Pod) -> Start | None:
    container = container_status(pod.item)
    running = container.get("state", {}).get("running", {}).get("startedAt")
    if not (running and pod.report and pod.report.start_seconds):
        return None
    seconds = pod.report.start_seconds
    scheduled = condition_of(pod.item, "PodScheduled").get("lastTransitionTime")
    if scheduled and not container.get("restartCount"):
        created = pod.item["metadata"]["creationTimestamp"]
        seconds = {"Scheduling": _between(created, scheduled), "Pulling": _between(scheduled, running)} | seconds
    phases = tuple(PhaseTime(name=name, seconds=value) for name, value in seconds.items())
    return Start(pod=pod.name, time=running, seconds=round(sum(seconds.values()), 1), phases=phases)


def _between(earlier: str, later: str) -> float:
    """The two are from different clocks."""
    return max((datetime.fromisoformat(later) - datetime.fromisoformat(earlier)).total_seconds(), 0)
