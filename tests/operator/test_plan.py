"""What one reconcile decides to write."""

from dataclasses import replace

import pytest

from tests.operator.support import SETTINGS, decide, model, pod, resource, running, settings
from truecast_operator.children.keys import (
    CONFIG_MAP,
    DEPLOYMENT,
    DISRUPTION_BUDGET,
    HISTORY,
    HTTP_ROUTE,
    SECRET,
    SERVICE,
)
from truecast_operator.children.secret import tenant_secret
from truecast_operator.schemas.selection import Selection
from truecast_operator.status.facts import Observed
from truecast_operator.status.findings import Finding

GOOD = Selection("schemas")
NEWER = settings(runtime_images={"tensorrt": "tensorrt:2"})
ROUTE = {"parentRefs": [{"name": "gateway"}]}
PLAIN, WITH_TLS = model(route=ROUTE), model(route=ROUTE, access={"tlsSecretName": "tls"})


def first_plan(of, *, schemas=GOOD, secret=None, chart=SETTINGS, **observed):
    return decide(of, Observed(resource(of), **observed), secret, schemas, chart)


def image(steps):
    return steps.to_apply[DEPLOYMENT]["spec"]["template"]["spec"]["containers"][0]["image"]


def test_the_deployment_is_applied_after_what_its_pods_need():
    assert list(first_plan(model()).to_apply)[:5] == [SECRET, HISTORY, CONFIG_MAP, SERVICE, DEPLOYMENT]


def test_no_gpu_is_taken_before_the_schemas_are_good():
    problem = Finding("SchemaInvalid", "")
    steps = first_plan(model(), schemas=Selection(None, problem))
    assert steps.pod_blocker == problem
    assert not {DEPLOYMENT, CONFIG_MAP} & steps.to_apply.keys()


@pytest.mark.parametrize("kind", [SERVICE, CONFIG_MAP, DEPLOYMENT], ids=lambda kind: kind.kind.name)
def test_somebody_elses_object_is_left_alone_and_no_gpu_is_taken(kind):
    steps = first_plan(model(), foreign=frozenset({kind}))
    assert steps.pod_blocker.reason == "NameConflict"
    assert not {kind, DEPLOYMENT} & steps.to_apply.keys()


def test_somebody_elses_secret_is_left_alone():
    steps = first_plan(model(), secret={"metadata": {"name": "truecast-cache"}})
    assert "Secret truecast-cache" in steps.pod_blocker.message
    assert SECRET not in steps.to_apply


def test_a_conflict_over_a_route_blocks_no_other_child():
    steps = first_plan(PLAIN, foreign=frozenset({HTTP_ROUTE}))
    assert (steps.pod_blocker, steps.other_blocker.reason) == (None, "NameConflict")
    assert DEPLOYMENT in steps.to_apply


def test_the_name_of_an_unneeded_child_causes_no_conflict():
    steps = first_plan(model(), foreign=frozenset({DISRUPTION_BUDGET}))
    assert (steps.other_blocker, steps.to_delete) == (None, {})


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, "tensorrt:1"),
        ({"replicas": 2}, "tensorrt:1"),
        ({"gpus": 2}, "tensorrt:1"),
        ({"upgrade": "1"}, "tensorrt:2"),
    ],
)
def test_a_newer_chart_reaches_a_model_only_when_it_asks_for_it(change, expected):
    steps = decide(model(**change), running(model()), None, GOOD, NEWER)
    assert (image(steps), steps.upgrade.reason == "UpgradeAvailable") == (expected, expected == "tensorrt:1")


def test_remote_code_runs_only_where_the_chart_allows_it():
    trusting = model(trustRemoteCode=True)
    assert DEPLOYMENT not in first_plan(trusting).to_apply
    assert DEPLOYMENT in first_plan(trusting, chart=settings(allow_remote_code=True)).to_apply


def test_a_running_model_that_asks_for_remote_code_keeps_its_pods_and_can_be_suspended():
    before = running(model())
    spec = decide(model(trustRemoteCode=True, suspend=True), before, None, GOOD, SETTINGS).to_apply[DEPLOYMENT]["spec"]
    assert (spec["template"], spec["replicas"]) == (before.children[DEPLOYMENT]["spec"]["template"], 0)


def test_old_pods_are_stopped_first_only_if_none_can_be_serving():
    old = model()
    crashed = pod(old, ready=False, lastState={"terminated": {"exitCode": 1}})

    fixed = model(revision="fixed")
    no_gpu = {"type": "PodScheduled", "reason": "Unschedulable", "message": "1 Insufficient nvidia.com/gpu"}

    unscheduled = pod(fixed, ready=False, conditions=[no_gpu])

    def unavailable(*pods, waiting=unscheduled):
        steps = decide(fixed, running(old, [*pods, waiting]), None, GOOD, SETTINGS)
        return steps.to_apply[DEPLOYMENT]["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"]

    assert (unavailable(crashed), unavailable(crashed, waiting=pod(fixed, ready=False))) == (1, 0)
    assert unavailable(crashed, pod(old)) == unavailable(pod(old, ready=False)) == 0
    missed_probes = pod(old, ready=False, state={"running": {"startedAt": "2030-01-01T00:00:00Z"}})
    assert unavailable(missed_probes) == unavailable(crashed, missed_probes) == 0


@pytest.mark.parametrize(("before", "after"), [(PLAIN, WITH_TLS), (WITH_TLS, PLAIN)], ids=["on", "off"])
def test_while_tls_is_turned_on_or_off_each_port_selects_the_pods_with_its_scheme(before, after):
    def ports(*pods):
        """Returns the index of the pod that each Service port reaches, and the port that the route uses."""
        observed = running(after, pods)
        observed.children[HTTP_ROUTE] = {"metadata": {"namespace": "shop"}, "spec": {}}
        applied = decide(after, observed, None, GOOD, SETTINGS).to_apply
        names = [each["spec"]["containers"][0]["ports"][0]["name"] for each in pods]
        reached = {port["port"]: names.index(port["targetPort"]) for port in applied[SERVICE]["spec"]["ports"]}
        return reached, applied[HTTP_ROUTE]["spec"]["rules"][0]["backendRefs"][0]["port"]

    old, new = (80, 443) if before is PLAIN else (443, 80)
    assert ports(pod(before), pod(after, ready=False)) == ({old: 0, new: 1}, old)
    assert ports(pod(before), pod(after)) == ({old: 0, new: 1}, new)
    assert ports(pod(after)) == ({new: 0}, new)


def test_a_pod_is_annotated_once_for_each_set_of_schemas():
    of = model()
    observed = running(of)
    steps = decide(of, observed, None, GOOD, SETTINGS)
    [(annotated, annotations)] = steps.pods_to_annotate
    annotated["metadata"]["annotations"] |= annotations

    assert not decide(of, observed, None, GOOD, SETTINGS).pods_to_annotate
    assert decide(of, observed, None, replace(GOOD, text="other"), SETTINGS).pods_to_annotate


def test_the_shared_secret_does_not_grow_with_the_number_of_models():
    secret = None
    for number in range(50):
        secret = tenant_secret(model(uid=f"uid-{number}"), SETTINGS, secret)
    assert len(secret["metadata"]["ownerReferences"]) == 8
