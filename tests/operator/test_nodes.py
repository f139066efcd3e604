"""Replicas on several nodes, and the change between them and a Deployment."""

import json
from dataclasses import replace

import pytest

from tests.operator.support import NOW, SETTINGS, decide, deployed, model, pod, resource
from tests.operator.test_release import ACCEPTANCE
from truecast.protocol.report import AcceptanceResult, PodReport
from truecast.spec.release import RELEASE_FILE, ReleaseFile
from truecast_operator.children import keys
from truecast_operator.children.networking import service, wanted_scheme
from truecast_operator.children.pod import pod_template, revision_of
from truecast_operator.children.volumes import schemas_text
from truecast_operator.children.workload import workload_for
from truecast_operator.reconcile.desired import desired_state
from truecast_operator.rollout.criteria import criteria
from truecast_operator.rollout.history import History, read_history
from truecast_operator.schemas.selection import Selection
from truecast_operator.status.conditions import conditions
from truecast_operator.status.facts import Observed, Outcome
from truecast_operator.status.pods import Pod
from truecast_operator.status.report import report

TWO_NODES = {"engine": "VLLM", "nodes": 2, "gpus": 4}


def as_stored(item, ready):
    item["metadata"]["generation"] = 1
    counts = dict.fromkeys(("replicas", "updatedReplicas"), item["spec"]["replicas"])
    of_a_deployment = {"observedGeneration": 1, "availableReplicas": ready} if item["kind"] == "Deployment" else {}
    return item | {"status": counts | {"readyReplicas": ready} | of_a_deployment}


def live(of, ready=0, replicas=1):
    template = pod_template(of, SETTINGS)
    item = deployed(of)
    item["spec"]["replicas"] = replicas
    return {workload_for(template): as_stored(item, ready)}


def observed(of, children, status=None, pods=(), workers=(), **rest):
    children = {keys.SERVICE: service(of, [wanted_scheme(of)]), **children}
    records = {"pods": list(map(Pod.of, pods)), "workers": list(map(Pod.of, workers))}
    return Observed(resource(of, status), children, **records, **rest)


def decided(state, of):
    return decide(of, state, None, Selection("{}"), SETTINGS)


def reason(state, condition):
    return conditions(state, Outcome())[condition].finding.reason


def test_several_nodes_make_one_replica():
    of = model(**TWO_NODES, replicas=3, autoscaling={"mode": "HPA", "maxReplicas": 4})
    children = decided(observed(of, live(of)), of).children
    group = children[keys.LEADER_WORKER_SET]["spec"]["leaderWorkerTemplate"]
    selector = children[keys.SERVICE]["spec"]["selector"].items()
    assert [selector <= group[each]["metadata"]["labels"].items() for each in ("leaderTemplate", "workerTemplate")] == [
        True,
        False,
    ]
    assert (group["size"], group["workerTemplate"]["spec"]["containers"][0]["resources"]["limits"]) == (
        2,
        {"nvidia.com/gpu": 4},
    )
    assert children[keys.HPA]["spec"]["scaleTargetRef"]["kind"] == "LeaderWorkerSet"
    api, _, between_nodes = children[keys.NETWORK_POLICY]["spec"]["ingress"]
    assert "from" not in api
    assert between_nodes == {"from": [{"podSelector": children[keys.DISRUPTION_BUDGET]["spec"]["selector"]}]}


@pytest.mark.parametrize(
    ("spec", "isolates"),
    [
        ({"podSelector": {}, "policyTypes": ["Ingress", "Egress"]}, True),
        ({"podSelector": {"matchLabels": {"truecast.dev/model": "orders"}}}, True),
        ({"podSelector": {"matchExpressions": [{"key": "open", "operator": "DoesNotExist"}]}}, True),
        ({"podSelector": {"matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["web"]}]}}, True),
        ({"podSelector": {"matchExpressions": [{"key": "tier", "operator": "In", "values": ["web"]}]}}, False),
        ({"podSelector": {"matchLabels": {"app": "shop"}}}, False),
        ({"podSelector": {}, "policyTypes": ["Egress"]}, False),
    ],
)
def test_the_policy_between_the_nodes_opens_no_port_that_another_policy_has_closed(spec, isolates):
    of = model(**TWO_NODES)
    policy = decided(observed(of, {}, other_policies=[{"spec": spec}]), of).children[keys.NETWORK_POLICY]["spec"]
    open_to_all = [rule["ports"][0]["port"] for rule in policy["ingress"] if "from" not in rule]
    assert open_to_all == ([] if isolates else [8000, 9090])
    assert policy["ingress"][-1] == {"from": [{"podSelector": policy["podSelector"]}]}


def test_a_workers_fault_is_the_replicas():
    of = model(**TWO_NODES)
    no_gpu = {"type": "PodScheduled", "reason": "Unschedulable", "message": "0/1 nodes: 1 Insufficient nvidia.com/gpu."}
    waiting = observed(of, live(of), pods=[pod(of, ready=False)], workers=[pod(of, ready=False, conditions=[no_gpu])])
    assert reason(waiting, "Ready") == "GpuUnavailable"
    assert reason(observed(of, live(of, 1), pods=[pod(of)], workers=[pod(of)]), "RolledOut") == "RolledOut"


def test_an_exit_is_still_named_after_its_group_was_created_again():
    of = model(**TWO_NODES)
    killed = pod(of, ready=False, lastState={"terminated": {"reason": "OOMKilled"}})
    status = report(observed(of, live(of), pods=[killed]), Outcome(), NOW).status
    again = observed(of, live(of), status, pods=[pod(of, ready=False)])
    assert reason(again, "Ready") == reason(again, "RolledOut") == "OutOfMemory"
    assert reason(observed(of, live(of, 1), status, pods=[pod(of)]), "RolledOut") == "RolledOut"
    again.resource["metadata"]["generation"] = 2
    assert reason(again, "Ready") == "Starting"


def test_stale_counts_do_not_complete_a_rollout():
    old, new = model(**TWO_NODES), model(**TWO_NODES, model="org/new")
    assert reason(observed(new, live(new, 1), pods=[pod(old)]), "RolledOut") == "RollingOut"


@pytest.mark.parametrize("ready", [0, 1])
def test_the_deployment_serves_until_the_first_group_can(ready):
    old, new = model(), model(**TWO_NODES)
    state = observed(new, live(old, 1) | live(new, ready), pods=[pod(old)])
    assert (keys.DEPLOYMENT in decided(state, new).to_delete) is bool(ready)
    assert reason(state, "Ready") == "Serving"


def test_the_new_kind_starts_with_as_many_replicas_and_the_scaler_follows_it():
    scaling = {"autoscaling": {"mode": "HPA", "maxReplicas": 9}}
    old, new = model(**scaling), model(**scaling, **TWO_NODES)
    before = live(old, 8, replicas=8)
    first = decided(observed(new, before), new).children
    assert first[keys.LEADER_WORKER_SET]["spec"]["replicas"] == 8
    second = decided(observed(new, before | live(new, replicas=8)), new).children
    assert [each[keys.HPA]["spec"]["scaleTargetRef"]["name"] for each in (first, second)] == ["orders", "orders-nodes"]


def test_an_idle_model_can_still_wake_while_the_crd_is_missing():
    scaling = {"autoscaling": {"minReplicas": 0, "maxReplicas": 1}}
    old, new = model(**scaling), model(**scaling, **TWO_NODES)
    children = decided(observed(new, live(old, replicas=0)), new).children
    assert children[keys.ACTIVATOR] and children[keys.POD_SERVICE] and keys.DEPLOYMENT not in children


@pytest.mark.parametrize("strategy", ["SurgeFirst", "ReplaceFirst"])
@pytest.mark.parametrize(("before", "after"), [({}, TWO_NODES), (TWO_NODES, {})], ids=["to groups", "from groups"])
def test_a_failed_test_goes_back_to_the_old_kind(before, after, strategy):
    old, new = (model(**ACCEPTANCE, **each, rolloutStrategy=strategy) for each in (before, after))
    judged_by = criteria(
        new, {"cases": {"data": {"cases.jsonl": "one"}}}, schemas_text(new.spec.schemas), None, History()
    )
    [old_kind], state = live(old), observed(new, live(old, 1), pods=[pod(old)])

    def reconcile():
        """Returns the file that tells pods whether they are released."""
        nonlocal state
        desired = desired_state(
            new, state, read_history(new, state, NOW), None, Selection("{}"), SETTINGS, judged_by, NOW
        )
        written = {key: item for key, item in desired.children.items() if key in keys.WORKLOADS}
        stored = {key: item and as_stored(item, int(key == old_kind)) for key, item in written.items()}
        stored[keys.HISTORY] = desired.children[keys.HISTORY]
        state = replace(state, children={key: item for key, item in (state.children | stored).items() if item})
        state = replace(
            state, resource=resource(new, report(state, Outcome(rollout=desired.rollout.report), NOW).status)
        )
        return ReleaseFile.model_validate(json.loads(desired.children[keys.RELEASE_CONFIG]["data"][RELEASE_FILE]))

    released = (revision_of(pod(old)),)
    assert reconcile().released == released
    test = reconcile().test
    assert (old_kind in state.children) is (strategy == "SurgeFirst")

    failure = PodReport(acceptance=AcceptanceResult(id=test.id, passed=False, message="The score"))
    state = replace(state, pods=[*state.pods, Pod.of(pod(new, ready=False, started=True), failure)])
    assert {reconcile().released for _ in range(4)} == {released}
    assert (list(state.workloads), state.workload["spec"]["template"]) == ([old_kind], pod_template(old, SETTINGS))
    assert state.status.revisions[0].outcome == "AcceptanceFailed"
