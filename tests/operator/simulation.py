"""A stand-in for the API server, the Deployment controller and kubelet, around the real reconciler.

It makes thousands of orders of events quick to try. tests/cluster runs the main ones on real Kubernetes.

A model or an image with "broken" in its name never loads. One, or a schema, with "wrong" fails its acceptance test.
An image with "old" does not read the file of key limits.
"""

import copy
import hashlib
import itertools
import json
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from tests.operator.support import KEY, SETTINGS
from truecast.protocol.report import AcceptanceResult, PodReport
from truecast.spec.adapters import adapters_file
from truecast.spec.release import RELEASE_FILE, ReleaseFile, RevisionFile, revision_file
from truecast.spec.resource import ModelSpec
from truecast.spec.serving import KEY_LIMITS_FILE
from truecast.spec.status import SchemaStatus
from truecast_operator.children import keys
from truecast_operator.children.pod import revision_of, runtime_spec_of
from truecast_operator.children.volumes import SCHEMAS_FILE, adapter_sources, needed_secrets, waits_for_release
from truecast_operator.kube import kinds
from truecast_operator.kube.kinds import TIME_FORMAT, Key, condition_of, key_of
from truecast_operator.names import COMPONENT_LABEL, MANAGER, MODEL_COMPONENT
from truecast_operator.reconcile import observe, reconciler
from truecast_operator.reconcile.shared_endpoint import SharedEndpoints
from truecast_operator.rollout.waves import Waves
from truecast_operator.status.gauges import ModelGauges

CASES = {
    "metadata": {"name": "cases", "namespace": KEY.namespace, "resourceVersion": "1"},
    "data": {"cases.jsonl": "1"},
}


class CrashError(Exception):
    """The operator's process has ended between two writes."""


@dataclass(eq=False)
class SimulatedPod:
    name: str
    template: dict
    owner: str
    created: str
    stage: str = "pending"
    """pending, unschedulable, unmounted, loading, crashed, held or ready."""

    is_stopping: bool = False
    exited: str | None = None
    weights: str | None = None
    result: AcceptanceResult | None = None
    requests: int = 0
    key_limits: str | None = None
    annotations: dict = field(default_factory=dict)

    @property
    def is_model(self):
        return self.template["metadata"]["labels"][COMPONENT_LABEL] == MODEL_COMPONENT

    @property
    def revision(self):
        return revision_of(self.template)

    @property
    def model(self):
        return runtime_spec_of(self.template)["model"]

    @property
    def image(self):
        return self.template["spec"]["containers"][0]["image"]

    @property
    def item(self):
        metadata = copy.deepcopy(self.template["metadata"]) | {"name": self.name, "namespace": KEY.namespace}
        metadata |= {"uid": self.name, "creationTimestamp": self.created} | (
            {"deletionTimestamp": "soon"} if self.is_stopping else {}
        )
        metadata["annotations"] |= self.annotations
        conditions = [{"type": "Ready", "status": str(self.stage == "ready")}]
        if self.stage == "unschedulable":
            conditions.append({"type": "PodScheduled", "reason": "Unschedulable", "message": "Insufficient a.b/gpu"})
        running = {"state": {"running": {"startedAt": "2030-01-01T00:00:00Z"}}, "started": self.stage != "loading"}
        ended = {"exitCode": 1, "finishedAt": "2030-01-01T00:00:00Z"}
        container = {
            "crashed": {"lastState": {"terminated": ended}, "restartCount": 9 if "broken" in str(self.template) else 0},
            "unmounted": {"state": {"waiting": {"reason": "ContainerCreating"}}},
            **dict.fromkeys(("loading", "held", "ready"), running),
        }.get(self.stage, {})
        if self.exited:
            container |= {"lastState": {"terminated": ended | {"finishedAt": self.exited}}}
        statuses = [{"name": "model", "restartCount": 0, **container}]
        status = {"podIP": self.name, "conditions": conditions, "containerStatuses": statuses}
        return {"metadata": metadata, "spec": self.template["spec"] | {"nodeName": "node"}, "status": status}


class Simulation:
    def __init__(self, monkeypatch, gpus=9, **spec):
        self.spec, self.gpus, self.settings = {"model": "org/first"} | spec, gpus, SETTINGS
        metadata = {**KEY._asdict(), "uid": "uid", "generation": 0, "labels": {}, "annotations": {}}
        self.resource = {"metadata": metadata}
        self.objects = {(kinds.CONFIG_MAP, Key(KEY.namespace, "cases")): copy.deepcopy(CASES)}
        self.pods, self.events, self.secrets = [], [], {"keys", "other-keys", "tls"}
        self.branch, self.has_traffic, self.target = "commit-1", True, None
        self.time, self.writes_left, self._numbers = datetime(2030, 1, 2, tzinfo=UTC), None, itertools.count()
        self.after_write = self.before_stop = lambda *_: None
        self.waves = Waves()
        self.edit()
        monkeypatch.setattr(observe, "read_report", self._report)
        monkeypatch.setattr(observe, "read_metrics", self._metrics)
        monkeypatch.setattr(reconciler, "_now", lambda: self.time.strftime(TIME_FORMAT))

    # What a user does and sees.

    def edit(self, **changes):
        self.spec = {name: value for name, value in (self.spec | changes).items() if value is not None}
        self.resource["spec"] = ModelSpec.model_validate(self.spec).model_dump(
            mode="json", by_alias=True, exclude_none=True
        )
        self.resource["metadata"]["generation"] += 1

    def annotate(self, name, value):
        self.resource["metadata"]["annotations"][name] = value

    def child(self, key):
        return self.objects.get((key.kind, key.of(KEY)))

    def reason(self, condition_type):
        return condition_of(self.resource, condition_type)["reason"]

    def message(self, condition_type):
        return condition_of(self.resource, condition_type)["message"]

    @property
    def status(self):
        return self.resource["status"]

    @property
    def model_pods(self):
        return [pod for pod in self.pods if pod.is_model and not pod.is_stopping]

    @property
    def serving(self):
        return [pod for pod in self.model_pods if pod.stage == "ready"]

    @property
    def schemas(self):
        return self.child(keys.CONFIG_MAP)["data"][SCHEMAS_FILE]

    def autoscale(self, replicas):
        if self.target and (deployment := self.child(keys.DEPLOYMENT)):
            deployment["spec"]["replicas"] = self.target.spec.clamp(replicas)

    async def settle(self, rounds=25, until=lambda: False):
        for _ in range(rounds):
            await self.reconcile()
            if until():
                break
            self.run_controllers()
            self.run_kubelet()
        return self.reason("RolledOut")

    async def reconcile(self):
        def track(_, target):
            self.target = target

        self.time += timedelta(seconds=2)
        shared = SharedEndpoints(self, self.settings, lambda _: None)
        parts = (self, None, self, lambda *_: None, track, shared, ModelGauges(), self.settings, self.waves)
        await reconciler.Reconciler(*parts).reconcile(KEY)

    # The Deployment controller's rolling update, and the autoscaler's minimum.

    def run_controllers(self):
        if deployment := self.child(keys.DEPLOYMENT):
            self.autoscale(deployment["spec"]["replicas"])
        deployments = {key.name: item for (kind, key), item in self.objects.items() if kind is kinds.DEPLOYMENT}
        for pod in self.pods:
            if pod.owner not in deployments and not pod.is_stopping:
                self._stop(pod)
        for name, deployment in deployments.items():
            self._roll(name, deployment["spec"])
            own = [pod for pod in self.pods if pod.owner == name and not pod.is_stopping]
            ready = sum(pod.stage == "ready" for pod in own)
            updated = sum(pod.template == deployment["spec"]["template"] for pod in own)
            counts = {"replicas": len(own), "updatedReplicas": updated, "availableReplicas": ready}
            deployment["status"] = counts | {"readyReplicas": ready, "observedGeneration": 1}

    def _roll(self, name, spec):
        replicas, limits = spec["replicas"], spec["strategy"]["rollingUpdate"]
        own = [pod for pod in self.pods if pod.owner == name and not pod.is_stopping]
        new = [pod for pod in own if pod.template == spec["template"]]
        old = sorted((pod for pod in own if pod not in new), key=lambda pod: pod.stage == "ready")
        if extra := [*sorted(new, key=lambda pod: pod.stage != "ready")[replicas:], *([] if replicas else old)]:
            return [self._stop(pod) for pod in extra]
        if (room := min(replicas + limits["maxSurge"] - len(own), replicas - len(new))) > 0:
            return [self._start(name, spec["template"]) for _ in range(room)]
        least = replicas - limits["maxUnavailable"]
        budget = len(own) - least - sum(pod.stage != "ready" for pod in new)
        spare = sum(pod.stage == "ready" for pod in own) - least
        for pod in old[: max(budget, 0)]:
            if pod.stage != "ready" or (spare := spare - 1) >= 0:
                self._stop(pod)
        return None

    def _start(self, owner, template):
        name, now = f"pod-{next(self._numbers)}", self.time.strftime(TIME_FORMAT)
        self.pods.append(SimulatedPod(name, copy.deepcopy(template), owner, now))

    def _stop(self, pod):
        self.before_stop(pod)
        pod.is_stopping = True

    def crash(self, pod):
        pod.stage, pod.exited = "crashed", self.time.strftime(TIME_FORMAT)

    def evict(self, pod):
        self.pods.remove(pod)
        self._start(pod.owner, pod.template)

    # kubelet, and what runs in the pods.

    def run_kubelet(self):
        self.pods = [pod for pod in self.pods if not pod.is_stopping]
        for pod in self.pods:
            pod.stage = self._next_stage(pod)
            if pod.is_model and "old" not in pod.image:
                pod.key_limits = self.child(keys.CONFIG_MAP)["data"].get(KEY_LIMITS_FILE, "")
            router = self.child(keys.ROUTER_CONFIG)
            if self.has_traffic and router and f"server {pod.name} " in router["data"]["haproxy.cfg"]:
                pod.requests += 10

    def _next_stage(self, pod):
        if pod.stage in ("pending", "unschedulable"):
            taken = sum(each.stage not in ("pending", "unschedulable") for each in self.pods if each.is_model)
            if pod.is_model and taken >= self.gpus:
                return "unschedulable"
        if pod.stage in ("pending", "unschedulable", "unmounted"):
            return "loading" if needed_secrets(pod.template) <= self.secrets else "unmounted"
        if not pod.is_model:
            return "ready"
        if "broken" in pod.model + pod.image:
            return "crashed"
        if pod.stage == "crashed":
            return "loading"
        if pod.stage == "loading":
            pod.weights = self._revision_file(pod).weights.get(pod.model, self.branch)
        if not waits_for_release(pod.template):
            return "ready"
        file = ReleaseFile.model_validate_json(self.child(keys.RELEASE_CONFIG)["data"][RELEASE_FILE])
        if (test := file.test) and test.revision == pod.revision and test.pod in (None, pod.name):
            passed = "wrong" not in pod.model + pod.image + (
                test.model_dump_json() if test.edited_schema else self.schemas
            )
            pod.result = AcceptanceResult(id=test.id, passed=passed, message="The score")
        return "ready" if pod.stage == "ready" or pod.revision in file.released else "held"

    def _revision_file(self, pod):
        return RevisionFile.model_validate_json(
            self.child(keys.CONFIG_MAP)["data"].get(revision_file(pod.revision), "{}")
        )

    def _pod(self, name):
        return next(pod for pod in self.pods if pod.name == name)

    async def _report(self, _, address):
        if (pod := self._pod(address)).stage == "loading":
            return PodReport(phase="Loading")
        adapters = self.child(keys.CONFIG_MAP)["data"].get(adapters_file(pod.revision), "")
        pinned = self._revision_file(pod).weights
        return PodReport(
            adapters_digest=hashlib.sha256(adapters.encode()).hexdigest(),
            adapter_weights={source: pinned.get(source, self.branch) for source in adapter_sources(adapters)},
            weights={pod.model: pod.weights},
            acceptance=pod.result,
            key_limits_digest=pod.key_limits and hashlib.sha256(pod.key_limits.encode()).hexdigest(),
            reads_prompts=True,
            context_length=4096,
            schemas_digest=hashlib.sha256(self.schemas.encode()).hexdigest(),
            private_metrics=self._revision_file(pod).private_metrics,
        )

    async def _metrics(self, _, address):
        return f'truecast_requests_total{{outcome="success"}} {self._pod(address).requests}.0\n'.encode()

    # The schema checker, for which every schema is valid.

    def forget(self, _):
        pass

    def statuses(self, _, schemas, *__):
        return tuple(SchemaStatus(name=each.name, state="Exact") for each in schemas)

    # The API server.

    async def get(self, kind, key):
        return copy.deepcopy(self.resource if kind is kinds.STRUCTURED_MODEL else self.objects.get((kind, key)))

    async def find(self, kind, namespace, labelSelector="", fieldSelector="", **_):  # noqa: N803
        if kind is kinds.POD:
            labels = [(pod, pod.template["metadata"]["labels"]) for pod in self.pods]
            return [pod.item for pod, each in labels if labelSelector.endswith(f"={each[COMPONENT_LABEL]}")]
        if kind is kinds.REPLICA_SET:
            return [
                {"spec": {"template": copy.deepcopy(pod.template)}, "status": {"readyReplicas": 1}}
                for pod in self.serving[:1]
            ]
        name = fieldSelector.partition("=")[2]
        if kind is kinds.EVENT:
            return [{"reason": "FailedMount", "message": 'secret "missing" not found'}]
        if kind is kinds.STRUCTURED_MODEL:
            return [copy.deepcopy(self.resource)]
        found = ((key, item) for (each, key), item in self.objects.items() if each is kind)
        return [copy.deepcopy(item) for key, item in found if namespace in (None, key[0]) and name in ("", key.name)]

    async def find_metadata(self, _, __, fieldSelector):  # noqa: N803
        return [{"metadata": {"resourceVersion": "1"}}] if fieldSelector.partition("=")[2] in self.secrets else []

    async def apply(self, kind, item, force):
        self._count_write()
        before, item = self.objects.get((kind, key_of(item)), {}), json.loads(json.dumps(item))
        owned = {f"f:{name}": {} for name in item} | {"f:spec": {f"f:{name}": {} for name in item.get("spec", ())}}
        item["metadata"] |= {
            "managedFields": [{"manager": MANAGER, "operation": "Apply", "fieldsV1": owned}],
            "creationTimestamp": before.get("metadata", {}).get("creationTimestamp", self.time.strftime(TIME_FORMAT)),
            **{"generation": 1, "resourceVersion": "1"},
        }
        if kind is kinds.DEPLOYMENT:
            item["spec"].setdefault("replicas", before.get("spec", {}).get("replicas"))
        if kind is kinds.SERVICE:
            item["spec"]["clusterIP"] = "10.96.0.9"
        self.objects[kind, key_of(item)] = stored = item | {"status": before.get("status", {})}
        self.after_write()
        return copy.deepcopy(stored)

    async def delete(self, kind, item):
        self._count_write()
        del self.objects[kind, key_of(item)]
        self.after_write()

    async def merge(self, _, key, patch):
        self._count_write()
        self._pod(key.name).annotations |= patch["metadata"]["annotations"]

    async def scale(self, _, __, ___, replicas):
        self._count_write()
        deployment = self.child(keys.DEPLOYMENT)
        deployment["spec"]["replicas"] = replicas
        deployment["metadata"]["managedFields"][0]["fieldsV1"]["f:spec"].pop("f:replicas", None)

    async def create(self, _, event):
        self.events.append(event)

    async def set_status(self, _, __, status):
        self._count_write()
        self.resource["status"] = json.loads(json.dumps(status))

    def _count_write(self):
        if self.writes_left == 0:
            self.writes_left = None
            raise CrashError
        if self.writes_left:
            self.writes_left -= 1
