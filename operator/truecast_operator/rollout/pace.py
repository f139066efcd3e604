"""Decides how many pods a workload may add and stop at a time."""

from truecast.spec.resource import RolloutStrategy
from truecast_operator.children.model import Model
from truecast_operator.children.workload import Pace
from truecast_operator.rollout.state import Rollout
from truecast_operator.status.facts import Observed
from truecast_operator.status.faults import creation_fault
from truecast_operator.status.pods import PodState


def pace(model: Model, observed: Observed, rollout: Rollout) -> Pace:
    surge = rollout.new_pods if model.spec.rollout_strategy is RolloutStrategy.SURGE_FIRST else 0
    unavailable = rollout.new_pods - surge
    if observed.workload and _old_pods_may_go(observed, rollout):
        # With this count, Kubernetes keeps as many pods available as are ready now.
        unavailable = max(unavailable, observed.workload["spec"]["replicas"] - len(observed.ready_pods))
    return Pace(surge, unavailable)


def _old_pods_may_go(observed: Observed, rollout: Rollout) -> bool:
    """A surge keeps even a pod that will never serve until its replacement is ready, which may need that pod's GPU."""
    running = rollout.running and rollout.running.name
    old = [pod for pod in observed.pods if pod.revision != running]
    if any(pod.state in (PodState.READY, PodState.UNRESPONSIVE) for pod in old):
        return False
    if not any(pod.revision == rollout.history.released_name for pod in old):
        return bool(old)
    # A pod of the released revision may come back, so it goes only if a new one needs its room.
    lacks_room = any(pod.lacks_room for pod in observed.pods if pod.revision == running)
    is_rejected = creation_fault(observed.workload or {}) is not None
    return (lacks_room or is_rejected) and not rollout.canary and any(pod.fault for pod in old)
