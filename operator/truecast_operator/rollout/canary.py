"""Moves a canary through its steps.

Its state is in the resource's status and in annotations of the pods, so another operator can go on with it.
"""

import json
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from pydantic import BaseModel, ValidationError

from truecast.spec.release import Canary
from truecast.spec.resource import RolloutStrategy
from truecast.spec.status import CanaryStatus
from truecast_operator.kube.kinds import TIME_FORMAT, Object, annotation_of
from truecast_operator.rollout.comparison import Totals, parse_totals, regressions, requests
from truecast_operator.status.faults import ended_at, last_exit_time
from truecast_operator.status.findings import shortened
from truecast_operator.status.pods import Pod, PodState

BASELINE_ANNOTATION = "truecast.dev/canary-baseline"
# Each write of the status causes a reconcile, so the counts in it must not change with every request.
COUNT_SECONDS = 10


class _Baseline(BaseModel):
    """A pod's totals when the canary began, so that both revisions are compared over the same time."""

    canary: str
    totals: dict[str, float]


@dataclass(frozen=True, slots=True)
class Fleet:
    old_pods: Sequence[Pod]
    new_pods: Sequence[Pod]
    evicted_pods: Sequence[Pod]
    replicas: int
    strategy: RolloutStrategy

    def pods_for(self, percent: int) -> int:
        """The number of new pods that can take this share. ReplaceFirst leaves one old pod to compare with."""
        most = self.replicas - (self.strategy is RolloutStrategy.REPLACE_FIRST)
        return max(min(math.ceil(self.replicas * percent / 100), most), 1)


@dataclass(frozen=True, slots=True)
class Progress:
    status: CanaryStatus | None
    """None until the first new pod has loaded the model."""

    failure: str | None = None
    success: str | None = None
    lacks_requests: bool = False
    baselines: Mapping[str, str] = field(default_factory=dict)
    """The value of BASELINE_ANNOTATION for each pod that needs one, by pod name."""


def advance(spec: Canary, before: CanaryStatus | None, fleet: Fleet, now: str) -> Progress:
    held = sum(pod.state is PodState.HELD for pod in fleet.new_pods)
    if before is None and not held:
        return Progress(None)
    status = before or CanaryStatus(step=1, percent=0, startedAt=now)
    if cause := _interruption(fleet, status):
        return Progress(status, failure=cause)
    baselines: dict[str, str] = {}
    old, new = (_since_start(pods, status, baselines) for pods in (fleet.old_pods, fleet.new_pods))
    if worse := "; ".join(regressions(old, new, spec)):
        return Progress(status, failure=f"With {status.percent}% of the requests, it did worse in {worse}")

    step = min(status.step, len(spec.steps))
    percent, since = spec.steps[step - 1], status.step_started_at
    is_over = since is not None and _seconds(since, now) >= spec.step_seconds
    has_requests = bool(fleet.old_pods) and min(requests(old), requests(new)) >= spec.min_requests
    if held < fleet.pods_for(percent):
        changes: Object = {"step_started_at": None}
    elif not (is_over and has_requests):
        changes = {"percent": percent, "step_started_at": since or now}
    elif step < len(spec.steps):
        changes = {"step": step + 1, "step_started_at": None}
    else:
        return Progress(status, success=f"Its canary did no worse in {requests(new)} requests")
    deadline = datetime.fromisoformat(status.started_at) + timedelta(
        seconds=len(spec.steps) * spec.step_seconds + spec.max_wait_seconds
    )
    if datetime.fromisoformat(now) >= deadline:
        counts = f"It had {requests(new)} requests and the old one {requests(old)}"
        return Progress(status, failure=f"It could not be judged within canary.maxWaitSeconds. {counts}")
    updated = status.model_copy(update={"step": step, "deadline": deadline.strftime(TIME_FORMAT)} | changes)
    if updated != status or _seconds(status.counted_at or status.started_at, now) >= COUNT_SECONDS:
        counted = {"old_requests": requests(old), "new_requests": requests(new)}
        if any(getattr(status, name) != count for name, count in counted.items()):
            updated = updated.model_copy(update=counted | {"counted_at": now})
    return Progress(updated, lacks_requests=is_over and not has_requests, baselines=baselines)


def _interruption(fleet: Fleet, status: CanaryStatus) -> str | None:
    if not fleet.replicas:
        return "The model was stopped during its canary, so it could not be judged"
    for pod in fleet.new_pods:
        if last_exit_time(pod.item) > status.started_at:
            return "A new pod crashed" + (f". {pod.fault.message}" if pod.fault else "")
    for pod in fleet.evicted_pods:
        if ended_at(pod.item) > datetime.fromisoformat(status.started_at):
            return f"The node stopped a new pod: {shortened(pod.item['status'].get('message', 'it gave no cause'))}"
    return None


def _since_start(pods: Sequence[Pod], status: CanaryStatus, baselines: dict[str, str]) -> Totals:
    """Sums what the pods have counted since their baselines. For a pod that has none, one is added to `baselines`."""
    total: Counter[str] = Counter()
    for pod in pods:
        if (current := parse_totals(pod.metrics or b"")) is None:
            continue
        baseline = _baseline(pod.item, status)
        if baseline is None or any(current.get(key, 0) < value for key, value in baseline.items()):  # it has restarted
            baselines[pod.name] = json.dumps({"canary": status.started_at, "totals": current})
        else:
            total.update({key: value - baseline.get(key, 0) for key, value in current.items()})
    return total


def _baseline(pod: Object, status: CanaryStatus) -> Totals | None:
    try:
        stored = _Baseline.model_validate_json(annotation_of(pod, BASELINE_ANNOTATION) or "")
    except ValidationError:
        return None
    return stored.totals if stored.canary == status.started_at else None


def _seconds(start: str, end: str) -> float:
    return (datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds()
