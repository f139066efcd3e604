"""Decides how many pods a load needs. The functions are pure: the time and the history are arguments."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from truecast.spec.autoscaling import Autoscaling
from truecast_operator.children.scalers import MAX_PODS_FOR_WAITS

# A pod takes minutes to start, so a spike that is shorter than this starts none.
SUSTAIN_SECONDS = 2.0
# The load may exceed the target by this fraction. Otherwise a load near a multiple of the target would make the replica
# count flap.
TOLERANCE = 0.1
# Prompts may have become shorter, and only stopping a pod shows that.
CAPACITY_SECONDS = 3600.0


@dataclass(frozen=True, slots=True)
class Reading:
    """What one pod's metrics show."""

    requests: float
    """Those in flight, queued and held."""

    work: float
    """A counter that rises with every request. It reveals requests that started and ended between two readings."""

    kv_cache_usage: float = 0
    waiting: Mapping[int, float] = field(default_factory=dict)
    """How many requests have waited longer than each number of seconds."""


def weighted_requests(spec: Autoscaling, pod: Reading) -> float:
    """Returns the pod's load. One that is full counts as `targetConcurrency` requests, however few have filled it.

    children/scalers.py says the same in PromQL.
    """
    fullness = pod.kv_cache_usage * 100 / spec.target_kv_cache_percent if spec.target_kv_cache_percent else 0
    if waiting := pod.waiting.get(spec.target_wait_seconds):  # it is full with the requests that do not wait
        served = pod.requests - waiting
        fullness = max(fullness, min(pod.requests / served if served > 0 else math.inf, MAX_PODS_FOR_WAITS))
    return max(pod.requests, fullness * spec.target_concurrency)


@dataclass(frozen=True, slots=True)
class Load:
    requests: float
    """The weighted requests, summed over the pods that answered."""

    recent_work: bool = False
    """Whether a request was processed since the last reading."""

    complete: bool = True
    """Whether every pod that should have answered did. If not, the true load may be higher."""

    unweighted: float = 0
    waiting: float = 0
    """How many of the unweighted requests have waited longer than the target."""


@dataclass(frozen=True, slots=True)
class Fleet:
    replicas: int
    """The pods that are ready or starting. Starting pods count as capacity, so no pod is requested twice."""

    ready: int


@dataclass(frozen=True, slots=True)
class Capacity:
    """How many requests a pod served while others waited. Once there are enough pods, no reading shows that."""

    requests: float
    time: float


@dataclass(frozen=True, slots=True)
class History:
    last_needed: Mapping[int, float] = field(default_factory=dict)
    """Maps a replica count to the time at which it was last needed."""

    undersized_since: float | None = None
    """The time since which there have been too few replicas."""

    capacity: Capacity | None = None


def decide(spec: Autoscaling, fleet: Fleet, load: Load, history: History, now: float) -> tuple[int, History]:
    """Returns the desired replica count, and the history for the next decision."""
    needed = _needed(spec, fleet, load)
    undersized_since = None
    if needed > fleet.replicas:
        undersized_since = now if history.undersized_since is None else history.undersized_since
        if fleet.replicas and now - undersized_since < SUSTAIN_SECONDS:
            needed = fleet.replicas

    capacity = history.capacity
    if needed > fleet.replicas and fleet.ready and load.waiting and load.complete:
        capacity = Capacity(max((load.unweighted - load.waiting) / fleet.ready, 1), now)
    if capacity and spec.target_wait_seconds and now - capacity.time < CAPACITY_SECONDS:
        needed = max(needed, min(math.ceil(load.unweighted / capacity.requests), fleet.replicas))

    # With no history, as after a change of leader, the scale-down delay starts now.
    past = history.last_needed or {fleet.replicas: now}
    last_needed = {count: time for count, time in past.items() if now - time < spec.scale_down_delay_seconds}
    last_needed[needed] = now
    replicas = max(needed, min(fleet.replicas, max(last_needed)))
    return spec.clamp(replicas), History(last_needed, undersized_since, capacity)


def _needed(spec: Autoscaling, fleet: Fleet, load: Load) -> int:
    pods = load.requests / spec.target_concurrency
    needed = max(math.ceil(pods), int(load.recent_work))
    within_tolerance = fleet.replicas < pods <= fleet.replicas * (1 + TOLERANCE)
    if within_tolerance:
        needed = fleet.replicas
    if not load.complete or not fleet.ready:  # never scale down while readings are missing or no pod is ready
        needed = max(needed, fleet.replicas)
    return spec.clamp(needed)
