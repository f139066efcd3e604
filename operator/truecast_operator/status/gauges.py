"""Exports each model's status as metrics, so that alerts can tell a model that is down from one that is idle."""

import contextlib
from collections import Counter
from collections.abc import AsyncIterator, Collection, Iterator
from typing import Self

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import REGISTRY, Collector

from truecast_operator import metrics
from truecast_operator.kube.kinds import Key, Object
from truecast_operator.status.facts import Observed
from truecast_operator.status.gpus import Holder, desired_gpus, held_gpus, holders

_HELP_TEXTS = {
    "condition": "1 for the current status and reason of each of a model's conditions.",
    "desired_replicas": "Pods that the model's Deployment asks for.",
    "ready_replicas": "Pods that can answer.",
    "ready_activators": "Ready pods of the activator of a model that scales to zero.",
    "max_replicas": "spec.autoscaling.maxReplicas.",
    "target_concurrency": "spec.autoscaling.targetConcurrency.",
    "target_wait": "Always 1. The label seconds is spec.autoscaling.targetWaitSeconds.",
    "target_kv_cache_ratio": "spec.autoscaling.targetKvCachePercent, as a share.",
    "held_gpus": "GPUs that the model's pods hold, including pods that are starting, being tested or stopping.",
    "desired_gpus": "GPUs that the model's desired replicas need.",
    "idle_gpus": "Held GPUs whose pods have had no request for ten minutes. A new leader starts that time again.",
    "canary_percent": "The percentage of the requests that a canary gets.",
    "pod_faults": "Pods that are not ready, by the reason.",
    "pod_restarts": "Restarts of the pods that exist now.",
}

Sample = tuple[str, dict[str, str], float]


class ModelGauges(Collector):
    def __init__(self) -> None:
        self._samples: dict[Key, list[Sample]] = {}
        self._holders: dict[Key, list[Holder]] = {}
        self.idle_pods: Collection[str] = ()
        """By uid. They change between reconciles."""

    @classmethod
    @contextlib.asynccontextmanager
    async def exported(cls) -> AsyncIterator[Self]:
        """Registers the gauges while this replica is the leader. A standby's values would be stale."""
        gauges = cls()
        REGISTRY.register(gauges)
        try:
            yield gauges
        finally:
            REGISTRY.unregister(gauges)
            metrics.AUTOSCALER_HEALTHY.clear()

    @property
    def holders(self) -> list[Holder]:
        return [each for of_model in self._holders.values() for each in of_model]

    def update(self, key: Key, observed: Observed, status: Object) -> None:
        self._samples[key] = list(_samples(observed, status))
        self._holders[key] = holders(observed)

    def forget(self, key: Key) -> None:
        self._samples.pop(key, None)
        self._holders.pop(key, None)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        families = {name: GaugeMetricFamily(f"truecast_model_{name}", text) for name, text in _HELP_TEXTS.items()}
        for key, samples in self._samples.items():
            idle = sum(each.gpus for each in self._holders[key] if each.uid in self.idle_pods)
            for name, labels, value in (*samples, ("idle_gpus", dict[str, str](), idle)):
                family = families[name]
                family.add_sample(family.name, {"namespace": key.namespace, "model": key.name, **labels}, value)
        yield from families.values()


def _samples(observed: Observed, status: Object) -> Iterator[Sample]:
    for condition in status["conditions"]:
        labels = {"condition": condition["type"], "status": condition["status"], "reason": condition["reason"]}
        yield "condition", labels, 1
    deployment = observed.workload
    yield "desired_replicas", {}, deployment["spec"]["replicas"] if deployment else 0
    yield "ready_replicas", {}, len(observed.ready_pods)
    yield "held_gpus", {}, held_gpus(observed)
    yield "desired_gpus", {}, desired_gpus(observed)
    yield "canary_percent", {}, status.get("canary", {}).get("percent", 0)
    if autoscaling := observed.resource["spec"].get("autoscaling"):
        yield "max_replicas", {}, autoscaling["maxReplicas"]
        yield "target_concurrency", {}, autoscaling["targetConcurrency"]
        if autoscaling.get("mode") != "HPA":
            if seconds := autoscaling.get("targetWaitSeconds"):
                yield "target_wait", {"seconds": str(seconds)}, 1
            if percent := autoscaling.get("targetKvCachePercent"):
                yield "target_kv_cache_ratio", {}, percent / 100
        if autoscaling.get("minReplicas") == 0:
            yield "ready_activators", {}, len(observed.ready_activators)
    faults = (pod.fault for pod in (*observed.pods, *observed.workers))
    for reason, count in Counter(fault.reason for fault in faults if fault).items():
        yield "pod_faults", {"reason": reason}, count
    containers = [container for pod in observed.pods for container in pod.item["status"].get("containerStatuses", ())]
    yield "pod_restarts", {}, sum(container["restartCount"] for container in containers)
