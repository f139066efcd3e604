"""The built-in autoscaler: a loop that reads each model's load from its pods' metrics, and sets its replicas."""

import asyncio
import logging
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from http import HTTPStatus

import aiohttp

from truecast.spec.autoscaling import Autoscaling, ScalingMode
from truecast.tasks import restarting
from truecast_operator import metrics
from truecast_operator.children.keys import ChildKey
from truecast_operator.children.model import Model
from truecast_operator.kube.api import Api, ApiError
from truecast_operator.kube.kinds import Key, is_ready
from truecast_operator.scaling.policy import Fleet, History, Load, Reading, decide, weighted_requests
from truecast_operator.scaling.readings import read_load
from truecast_operator.status.facts import Observed

TICK_SECONDS = 1.0

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Target:
    spec: Autoscaling
    workload: ChildKey
    fleet: Fleet
    version: str
    """The Deployment's resourceVersion. The API server rejects a scale request that is based on an older one."""

    addresses: Mapping[str, str]
    """IP addresses by pod name. Unready pods are included, because they may still have requests."""

    expected: frozenset[str]
    """The pods whose metrics must be read for the load to count as complete."""


def target(model: Model, observed: Observed, *, needs_a_pod: bool = False) -> Target | None:
    spec, deployment = model.autoscaling, observed.workload
    if spec is None or spec.mode is not ScalingMode.BUILT_IN or model.spec.paused or deployment is None:
        return None
    pods = {pod["metadata"]["name"]: pod for pod in (*(each.item for each in observed.pods), *observed.activators)}
    expected = {name for name, pod in pods.items() if is_ready(pod) and "deletionTimestamp" not in pod["metadata"]}
    replicas = deployment["spec"]["replicas"]
    needs_last_pod = replicas and not observed.activator_is_ready  # nothing else would take a request
    if model.scales_to_zero and (needs_last_pod or needs_a_pod):
        spec = spec.model_copy(update={"min_replicas": 1})
    return Target(
        spec=spec,
        workload=observed.workload_key,
        fleet=Fleet(replicas, len(observed.ready_pods)),
        version=deployment["metadata"]["resourceVersion"],
        addresses={name: pod["status"]["podIP"] for name, pod in pods.items() if pod["status"].get("podIP")},
        expected=frozenset(expected),
    )


def total(
    spec: Autoscaling, readings: Mapping[str, Reading], earlier: Mapping[str, Reading], expected: Collection[str]
) -> Load:
    """Sums the pods' readings. `readings` and `earlier` are keyed by pod name."""
    return Load(
        requests=sum(weighted_requests(spec, reading) for reading in readings.values()),
        recent_work=any(reading.work != earlier.get(pod, reading).work for pod, reading in readings.items()),
        complete=all(pod in readings for pod in expected),
        unweighted=sum(reading.requests for reading in readings.values()),
        waiting=sum(reading.waiting.get(spec.target_wait_seconds, 0) for reading in readings.values()),
    )


class Autoscaler:
    """Runs one task for each model.

    Reconciles supply the pods and the replica count, so it calls the API server only to change the count.
    """

    def __init__(self, api: Api, http: aiohttp.ClientSession, tasks: asyncio.TaskGroup) -> None:
        self._api = api
        self._http = http
        self._tasks = tasks
        self._targets: dict[Key, Target] = {}
        self._loops: dict[Key, asyncio.Task[None]] = {}

    def track(self, key: Key, target: Target | None) -> None:
        if target:
            self._targets[key] = target
            if key not in self._loops:
                metrics.AUTOSCALER_HEALTHY.labels(*key).set(True)
                self._loops[key] = self._tasks.create_task(restarting("autoscaler", lambda: self._scaling_loop(key)))
        elif self._targets.pop(key, None):
            self._loops.pop(key).cancel()
            metrics.AUTOSCALER_HEALTHY.remove(*key)

    async def _scaling_loop(self, key: Key) -> None:
        history, earlier = History(), dict[str, Reading]()
        while True:
            next_tick = time.monotonic() + TICK_SECONDS
            readings = await self._read_all(self._targets[key])
            target = self._targets[key]  # a pod that became ready meanwhile is expected too
            load = total(target.spec, readings, earlier, target.expected)
            earlier = {pod: reading for pod, reading in (earlier | readings).items() if pod in target.addresses}
            replicas, history = decide(target.spec, target.fleet, load, history, time.monotonic())
            applied = replicas == target.fleet.replicas or await self._scale(key, target, replicas, load)
            metrics.AUTOSCALER_HEALTHY.labels(*key).set(load.complete and applied)
            await asyncio.sleep(next_tick - time.monotonic())

    async def _read_all(self, target: Target) -> dict[str, Reading]:
        readings = await asyncio.gather(*(read_load(self._http, address) for address in target.addresses.values()))
        return {pod: reading for pod, reading in zip(target.addresses, readings, strict=True) if reading}

    async def _scale(self, key: Key, target: Target, replicas: int, load: Load) -> bool:
        details = {"model": str(key), "before": target.fleet.replicas, "replicas": replicas, "load": load.requests}
        try:
            version = await self._api.scale(target.workload.kind, target.workload.of(key), target.version, replicas)
        except ApiError as error:
            if error.code != HTTPStatus.CONFLICT:  # after a conflict, the next reconcile supplies the new version
                logger.warning("cannot scale a model", extra=details | {"error": str(error)})
            return False
        logger.info("scaled a model", extra=details)
        if self._targets[key] is target:
            self._targets[key] = replace(target, fleet=replace(target.fleet, replicas=replicas), version=version)
        return True
