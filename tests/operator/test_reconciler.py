"""Whole reconciles, under faults that cannot be triggered on demand in a real API server."""

import copy

import pytest

from tests.operator.support import KEY, SETTINGS, model, pod, running, settings
from truecast.protocol.report import PodReport
from truecast_operator.children import keys
from truecast_operator.children.activator import activator, pod_service
from truecast_operator.children.keys import ACTIVATOR, CONFIG_MAP, DEPLOYMENT, POD_SERVICE, SERVICE
from truecast_operator.children.model import child
from truecast_operator.kube import kinds
from truecast_operator.kube.api import ApiError
from truecast_operator.kube.kinds import POD, condition_of
from truecast_operator.names import ACTIVATOR_COMPONENT, COMPONENT_LABEL, MANAGER
from truecast_operator.reconcile import observe
from truecast_operator.reconcile.reconciler import RETRY_SECONDS, SCHEMA_POLL_SECONDS, Reconciler
from truecast_operator.reconcile.shared_endpoint import SharedEndpoints
from truecast_operator.schemas.checker import SchemaChecker
from truecast_operator.status.gauges import ModelGauges

FROM_ZERO = {"minReplicas": 0, "maxReplicas": 2}
SCALED = model(autoscaling={"maxReplicas": 2}, monitoring={})
RESERVED = {"tuning": {"engineOptions": {"max_seq_len": 1}}}
DENIED = ApiError(403, "denied")


def webhook_error(port=1):
    return ApiError(500, f'Internal error occurred: failed calling webhook "rules": read tcp 10.0.0.1:{port}: reset')


def child_key(kind, key):
    return keys.PODS if kind is POD else keys.ChildKey(kind, key.name.replace(KEY.name, "{model}"))


class Cluster:
    """A fake API with one running model. `failing` maps a (verb, child) to the error that it raises."""

    def __init__(self, of, pods=None, **spec):
        observed = running(of, pods)
        self.resource, self.pods, self.children = (
            observed.resource,
            [each.item for each in observed.pods],
            dict(observed.children),
        )
        self.resource["spec"] = of.spec.model_dump(mode="json", by_alias=True, exclude_none=True) | spec
        self.children[DEPLOYMENT]["metadata"]["resourceVersion"] = "1"
        if of.scales_to_zero:
            self.children |= {ACTIVATOR: activator(of, of.autoscaling, SETTINGS), POD_SERVICE: pod_service(of)}
            self.pods.append(pod(of))
            self.pods[-1]["metadata"]["labels"][COMPONENT_LABEL] = ACTIVATOR_COMPONENT
        self.failing, self.writes, self.target, self.settings = {}, [], None, SETTINGS

    async def reconcile(self):
        def track(_, target):
            self.target = target

        checker, shared = SchemaChecker(None, print), SharedEndpoints(self, self.settings, lambda _: None)
        parts = (self, None, checker, lambda *_: None, track, shared, ModelGauges(), self.settings)
        return await Reconciler(*parts).reconcile(KEY)

    def condition(self, condition_type):
        condition = condition_of(self.resource, condition_type)
        return condition["status"], condition["reason"]

    async def get(self, kind, key):
        return self.resource if kind is kinds.STRUCTURED_MODEL else self.children.get(child_key(kind, key))

    async def find(self, kind, _, labelSelector="", **__):  # noqa: N803
        if kind is POD:
            return [each for each in self.pods if labelSelector.endswith(each["metadata"]["labels"][COMPONENT_LABEL])]
        if kind is kinds.REPLICA_SET:
            return []
        key = child_key(kind, KEY)
        if error := self.failing.get(("find", key)):
            raise error
        return [self.children[key]] if key in self.children else []

    async def find_metadata(self, *_, **__):
        return []

    async def apply(self, kind, item, force):
        key = child_key(kind, kinds.key_of(item))
        self._write("apply", key)
        before, item = self.children.get(key, {}), copy.deepcopy(item)
        item["metadata"] |= {"generation": 1, "resourceVersion": "2"}
        if key == DEPLOYMENT:
            item["spec"].setdefault("replicas", before.get("spec", {}).get("replicas"))
        self.children[key] = before | item
        return self.children[key]

    async def delete(self, kind, item):
        key = child_key(kind, kinds.key_of(item))
        self._write("delete", key)
        del self.children[key]

    async def merge(self, kind, key, _):
        self._write("merge", child_key(kind, key))

    async def scale(self, kind, key, *_):
        self._write("scale", child_key(kind, key))

    async def create(self, *_):
        pass

    async def set_status(self, _, __, status):
        self.resource["status"] = status

    def _write(self, verb, kind):
        if error := self.failing.get((verb, kind)):
            raise error
        self.writes.append((verb, kind))


@pytest.fixture(autouse=True)
def pods_have_other_schemas(monkeypatch):
    async def read_report(*_):
        return PodReport(schemasDigest="earlier")

    monkeypatch.setattr(observe, "read_report", read_report)


@pytest.mark.parametrize("write", [("apply", keys.POD_MONITOR), ("delete", keys.HPA), ("merge", keys.PODS)])
async def test_a_failed_write_is_reported_and_the_rest_goes_ahead_before_the_back_off(write):
    cluster = Cluster(SCALED)
    cluster.children[keys.HPA] = child(keys.HPA, SCALED)
    cluster.failing[write] = webhook_error()
    with pytest.raises(ApiError):
        await cluster.reconcile()
    assert (cluster.condition("Reconciled"), cluster.condition("Ready")) == (
        ("False", "ChildFailed"),
        ("True", "Serving"),
    )
    assert ("apply", keys.PROMETHEUS_RULE) in cluster.writes
    assert cluster.target.version == "2"


async def test_an_error_whose_details_vary_does_not_change_the_status():
    cluster, messages = Cluster(SCALED), set()
    for port in (1, 2):
        cluster.failing["apply", keys.PROMETHEUS_RULE] = webhook_error(port)
        with pytest.raises(ApiError):
            await cluster.reconcile()
        messages.add(condition_of(cluster.resource, "Reconciled")["message"])
    [message] = messages
    assert 'webhook "rules"' in message


async def test_a_kind_that_cannot_be_listed_is_left_alone_and_blocks_no_other_child():
    cluster = Cluster(SCALED)
    cluster.failing["find", keys.PROMETHEUS_RULE] = webhook_error()
    await cluster.reconcile()
    assert cluster.condition("Reconciled") == ("False", "ChildUnreadable")
    assert ("apply", DEPLOYMENT) in cluster.writes and ("apply", keys.PROMETHEUS_RULE) not in cluster.writes


async def test_a_deployment_is_not_applied_until_its_replicas_are_handed_over():
    cluster = Cluster(SCALED)
    ours = {"manager": MANAGER, "operation": "Apply", "fieldsV1": {"f:spec": {"f:replicas": {}}}}
    cluster.children[DEPLOYMENT]["metadata"]["managedFields"] = [ours]
    cluster.failing["scale", DEPLOYMENT] = ApiError(409, "changed")
    with pytest.raises(ApiError):
        await cluster.reconcile()
    assert ("apply", DEPLOYMENT) not in cluster.writes
    assert cluster.condition("RolledOut") == ("False", "Retrying")


async def test_no_gpu_is_taken_while_the_service_is_refused():
    cluster = Cluster(model(), [])
    cluster.children.clear()
    cluster.failing["apply", SERVICE] = DENIED
    await cluster.reconcile()
    assert DEPLOYMENT not in cluster.children
    assert cluster.condition("RolledOut") == ("False", "ChildRejected")


async def test_pods_are_neither_annotated_nor_polled_for_schemas_that_were_not_written():
    cluster = Cluster(model())
    cluster.failing["apply", CONFIG_MAP] = DENIED
    assert await cluster.reconcile() == RETRY_SECONDS
    assert ("merge", keys.PODS) not in cluster.writes
    assert cluster.condition("RolledOut") == ("False", "ChildRejected")

    cluster.failing.clear()
    assert await cluster.reconcile() == SCHEMA_POLL_SECONDS
    assert ("merge", keys.PODS) in cluster.writes


async def test_the_activator_stays_while_the_service_cannot_be_updated():
    cluster = Cluster(model(autoscaling=FROM_ZERO), autoscaling={"maxReplicas": 2, "targetConcurrency": 1})
    cluster.failing["apply", SERVICE] = DENIED
    await cluster.reconcile()
    assert ACTIVATOR in cluster.children

    cluster.failing.clear()
    await cluster.reconcile()
    assert ACTIVATOR not in cluster.children


async def test_an_idle_model_with_an_invalid_spec_still_wakes_and_keeps_its_children():
    of = model(autoscaling=FROM_ZERO, route={"parentRefs": [{"name": "edge"}]}, pod={"labels": {"team": "a"}})
    cluster = Cluster(of, [])
    cluster.children[DEPLOYMENT]["spec"]["replicas"] = 0
    await cluster.reconcile()
    before = copy.deepcopy(cluster.children)

    cluster.resource["spec"] |= RESERVED
    await cluster.reconcile()
    assert (cluster.condition("Ready"), cluster.condition("Reconciled")) == (("True", "Idle"), ("False", "InvalidSpec"))
    assert cluster.target.spec.min_replicas == 0
    assert cluster.children == before


async def test_a_model_with_an_invalid_spec_can_be_suspended():
    cluster = Cluster(model(), suspend=True, **RESERVED)
    template = cluster.children[DEPLOYMENT]["spec"]["template"]
    await cluster.reconcile()
    assert cluster.condition("Ready") == ("False", "Suspended")
    assert cluster.children[DEPLOYMENT]["spec"]["template"] == template


async def test_a_spec_whose_access_is_invalid_changes_nothing():
    cluster = Cluster(model(autoscaling=FROM_ZERO), [], access={"fromANewerCrd": True})
    cluster.children[DEPLOYMENT]["spec"]["replicas"] = 0
    await cluster.reconcile()
    assert (cluster.writes, cluster.target, cluster.condition("Ready")) == ([], None, ("False", "InvalidSpec"))


@pytest.mark.parametrize(
    ("message", "replacement_created", "reason"),
    [
        ("The node was low on resource: memory.", "00:10:02", "OutOfMemory"),
        ("The node was low on resource: ephemeral-storage.", "00:10:02", "Evicted"),
        ("The node was low on resource: memory.", "09:00:00", "Starting"),
    ],
)
async def test_an_eviction_is_reported_while_its_replacement_starts(message, replacement_created, reason):
    evicted, replacement = pod(model(), ready=False), pod(model(), ready=False)
    evicted["metadata"]["creationTimestamp"] = "2030-01-01T00:00:00Z"
    evicted["status"] |= {"phase": "Failed", "reason": "Evicted", "message": message}
    replacement["metadata"]["creationTimestamp"] = f"2030-01-01T{replacement_created}Z"
    cluster = Cluster(model(), [evicted, replacement])
    await cluster.reconcile()
    assert cluster.condition("Ready") == ("False", reason)
    assert (message in condition_of(cluster.resource, "Ready")["message"]) == (reason != "Starting")


@pytest.mark.parametrize("mode", ["BuiltIn", "KEDA"])
async def test_an_idle_model_keeps_one_pod_until_a_changed_template_has_run(monkeypatch, mode):
    def minimum():
        return (
            cluster.target.spec.min_replicas
            if cluster.target
            else cluster.children[keys.SCALED_OBJECT]["spec"]["minReplicaCount"]
        )

    async def reconcile_with(*pods):
        cluster.pods = [*pods, cluster.pods[-1]]
        deployment = cluster.children[DEPLOYMENT]
        deployment["spec"]["replicas"] = len(pods)
        deployment["status"] = running(idle, list(pods)).children[DEPLOYMENT]["status"]
        for _ in range(2):  # the first one's writes lead to the second
            await cluster.reconcile()
        return minimum(), cluster.condition("RolledOut")[0]

    monkeypatch.setattr(observe, "read_report", reporting(PodReport()))
    autoscaling = FROM_ZERO | {"mode": mode}
    idle, changed = model(autoscaling=autoscaling), model(autoscaling=autoscaling, model="org/new")
    cluster = Cluster(idle, [])
    cluster.settings = settings(keda={"prometheusUrl": "http://prometheus:9090"})
    assert await reconcile_with() == (0, "True")
    cluster.resource["spec"]["model"] = "org/new"
    assert await reconcile_with() == (1, "False")
    assert await reconcile_with(pod(changed, ready=False)) == (1, "False")
    assert await reconcile_with(pod(changed)) == (0, "True")
    assert await reconcile_with() == (0, "True")


def reporting(report):
    async def read_report(*_):
        return report

    return read_report


async def test_schemas_count_as_rolled_out_only_once_a_pod_that_was_loading_them_has_answered(monkeypatch):
    cluster, seen = Cluster(model()), []
    for report in (None, PodReport(schemasDigest="earlier"), None, None, PodReport()):
        monkeypatch.setattr(observe, "read_report", reporting(report))
        await cluster.reconcile()
        seen.append(cluster.condition("RolledOut")[1])
    assert seen == ["RolledOut", "RollingOut", "PodUnreachable", "PodUnreachable", "RolledOut"]
