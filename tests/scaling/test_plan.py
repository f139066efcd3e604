"""What a reconcile does for an autoscaled model, and what its status then says."""

import pytest

from tests.operator.support import NOW, decide, running
from tests.scaling.support import model, settings
from truecast_operator.children import keys
from truecast_operator.children.keys import ACTIVATOR, DEPLOYMENT, HPA, POD_SERVICE, SCALED_OBJECT, SERVICE
from truecast_operator.children.pod import pod_template
from truecast_operator.children.workload import disruption_budget
from truecast_operator.names import COMPONENT_LABEL, MANAGER, SCALER
from truecast_operator.scaling.autoscaler import target
from truecast_operator.schemas.selection import Selection
from truecast_operator.status.conditions import ready
from truecast_operator.status.facts import Observed, Outcome
from truecast_operator.status.pods import Pod

FROM_ZERO = {"minReplicas": 0, "maxReplicas": 4}
WITH_KEDA = settings(keda={"prometheusUrl": "http://prometheus:9090"})
TEMPLATE = pod_template(model(), settings())
CRASHED = {"containerStatuses": [{"name": "model", "lastState": {"terminated": {"exitCode": 1}}}]}


def pod(name, *, is_ready=True, stopping=False, **status):
    metadata = TEMPLATE["metadata"] | {"name": name} | ({"deletionTimestamp": "now"} if stopping else {})
    conditions = [{"type": "Ready", "status": str(is_ready)}]
    return {"metadata": metadata, "spec": {}, "status": {"podIP": f"ip-of-{name}", "conditions": conditions, **status}}


def ready_condition(reason):
    rest = {"status": "True", "message": "", "observedGeneration": 1, "lastTransitionTime": NOW}
    return {"type": "Ready", "reason": reason} | rest


def observed_state(
    replicas, pods=(), activators=None, *, owner=SCALER, also=(ACTIVATOR,), was="Serving", spec=None, **more
):
    owned = {"manager": owner, "operation": "Apply", "fieldsV1": {"f:spec": {"f:replicas": {}}}}
    deployment = {
        "metadata": {"resourceVersion": "7", "managedFields": [owned]},
        "spec": {"replicas": replicas, "template": TEMPLATE},
        "status": {"availableReplicas": len(pods)},
    }
    return Observed(
        resource={"metadata": {"generation": 1}, "spec": spec or {}, "status": {"conditions": [ready_condition(was)]}},
        children={DEPLOYMENT: deployment} | {kind: {"metadata": {}, "spec": {}} for kind in (SERVICE, *also)},
        pods=list(map(Pod.of, pods)),
        activators=[pod("activator")] if activators is None else activators,
        **more,
    )


def planned(observed, given=WITH_KEDA, **spec):
    return decide(model(**spec), observed, None, Selection("{}", None), given)


@pytest.mark.parametrize(("min_replicas", "first"), [(0, 1), (3, 3)])
def test_a_new_model_starts_with_a_pod_or_its_minimum_whatever_spec_replicas_says(min_replicas, first):
    steps = planned(
        Observed({"metadata": {"generation": 1}}),
        replicas=9,
        autoscaling={"minReplicas": min_replicas, "maxReplicas": 4},
    )
    assert steps.to_apply[DEPLOYMENT]["spec"]["replicas"] == first


@pytest.mark.parametrize("mode", ["BuiltIn", "KEDA", "HPA"])
def test_the_scaler_owns_the_replica_count(mode):
    steps = planned(observed_state(3), autoscaling={"mode": mode, "maxReplicas": 4})
    assert "replicas" not in steps.to_apply[DEPLOYMENT]["spec"]
    assert steps.handed_over_replicas is None


@pytest.mark.parametrize(("before", "kept"), [(3, 3), (9, 4), (0, 1)])
def test_turning_autoscaling_on_keeps_the_running_pods(before, kept):
    assert planned(observed_state(before, owner=MANAGER), autoscaling=FROM_ZERO).handed_over_replicas == kept


@pytest.mark.parametrize(
    ("autoscaling", "also", "replicas"),
    [
        (FROM_ZERO, (), None),
        (FROM_ZERO | {"mode": "KEDA"}, (SCALED_OBJECT,), None),
        (FROM_ZERO | {"mode": "KEDA"}, (), 1),
        ({"mode": "HPA", "minReplicas": 2, "maxReplicas": 4}, (HPA,), 2),
    ],
)
def test_a_model_stays_at_zero_only_if_something_would_start_it(autoscaling, also, replicas):
    assert planned(observed_state(0, also=also), autoscaling=autoscaling).handed_over_replicas == replicas


@pytest.mark.parametrize(("mode", "scalers"), [("BuiltIn", set()), ("KEDA", {SCALED_OBJECT}), ("HPA", {HPA})])
def test_a_model_has_one_scaler(mode, scalers):
    autoscaling, observed = {"mode": mode, "maxReplicas": 4}, observed_state(1, also=(HPA, SCALED_OBJECT))
    steps = planned(observed, autoscaling=autoscaling)
    assert steps.to_apply.keys() & {HPA, SCALED_OBJECT, ACTIVATOR, POD_SERVICE} == scalers
    assert steps.to_delete.keys() == {HPA, SCALED_OBJECT} - scalers
    assert (target(model(autoscaling=autoscaling), observed) is not None) == (mode == "BuiltIn")


def test_keda_without_a_prometheus_names_the_missing_value():
    steps = planned(observed_state(1), settings(), autoscaling={"mode": "KEDA", "maxReplicas": 4})
    assert SCALED_OBJECT not in steps.to_apply
    assert "autoscaling.keda.prometheusUrl" in steps.other_blocker.message


def test_nothing_wakes_a_suspended_model():
    spec, observed = {"suspend": True, "autoscaling": FROM_ZERO}, observed_state(2, also=(ACTIVATOR, POD_SERVICE))
    steps = planned(observed, **spec)
    assert steps.to_apply[DEPLOYMENT]["spec"]["replicas"] == 0
    assert steps.to_delete.keys() == {ACTIVATOR, POD_SERVICE}
    assert target(model(**spec), observed) is None


def test_a_paused_model_is_not_scaled():
    assert target(model(paused=True, autoscaling=FROM_ZERO), observed_state(1)) is None


@pytest.mark.parametrize(
    ("observed", "component"),
    [
        (observed_state(0), "activator"),
        (observed_state(0, [pod("about to stop")]), "activator"),
        (observed_state(1, [pod("starting", is_ready=False)]), "activator"),
        (observed_state(2, [pod("a"), pod("starting", is_ready=False)]), "model"),
    ],
)
def test_the_activator_is_on_the_path_only_while_no_pod_is_ready(observed, component):
    steps = planned(observed, autoscaling=FROM_ZERO)
    assert steps.to_apply[SERVICE]["spec"]["selector"][COMPONENT_LABEL] == component
    assert steps.to_apply[POD_SERVICE]["spec"]["selector"][COMPONENT_LABEL] == "model"


@pytest.mark.parametrize("spec", [{"autoscaling": {"maxReplicas": 4}}, {"replicas": 1}])
@pytest.mark.parametrize(
    ("observed", "component", "deleted"),
    [
        (observed_state(0, also=(ACTIVATOR, POD_SERVICE)), "activator", set()),
        (observed_state(1, [pod("a", is_ready=False)], also=(ACTIVATOR, POD_SERVICE)), "activator", set()),
        (observed_state(1, [pod("a")], also=(ACTIVATOR, POD_SERVICE)), "model", {ACTIVATOR}),
        (observed_state(1, [pod("a")], [pod("activator", stopping=True)], also=(POD_SERVICE,)), "model", set()),
        (observed_state(1, [pod("a")], [], also=(POD_SERVICE,)), "model", {POD_SERVICE}),
    ],
)
def test_a_model_that_stops_scaling_to_zero_loses_no_held_request(spec, observed, component, deleted):
    steps = planned(observed, access={"allowFrom": [{"podSelector": {}}]}, **spec)
    assert steps.to_apply[SERVICE]["spec"]["selector"][COMPONENT_LABEL] == component
    assert steps.to_delete.keys() == deleted
    assert ("activator" in str(steps.to_apply[keys.NETWORK_POLICY])) == bool(observed.activators)


def test_no_activator_sends_requests_to_somebody_elses_service():
    steps = planned(observed_state(1, also=(), foreign=frozenset({POD_SERVICE})), autoscaling=FROM_ZERO)
    assert ACTIVATOR not in steps.to_apply
    assert "orders-pods" in steps.other_blocker.message


def test_the_activator_has_the_models_keys_and_none_of_its_gpus_or_placement():
    spec = {"access": {"apiKeysSecretName": "keys"}, "pod": {"nodeSelector": {"pool": "gpu"}}}
    observed = running(model(autoscaling=FROM_ZERO, **spec))
    template = planned(observed, autoscaling=FROM_ZERO, **spec).to_apply[ACTIVATOR]["spec"]["template"]["spec"]
    (container,) = template["containers"]
    assert [volume.get("secret") for volume in template["volumes"]] == [{"secretName": "keys"}, None, None]
    assert {"name": "TRUECAST_API_KEYS", "value": container["volumeMounts"][0]["mountPath"]} in container["env"]
    assert not template.keys() & {"nodeSelector", "tolerations"}
    assert template["affinity"].keys() == {"podAntiAffinity"}  # its two pods keep apart
    assert "nvidia.com/gpu" not in container["resources"]["limits"]


def test_the_network_policy_covers_the_activator_and_lets_it_through():
    spec = {"autoscaling": FROM_ZERO, "access": {"allowFrom": [{"podSelector": {"matchLabels": {"app": "shop"}}}]}}
    children = planned(observed_state(1), **spec).to_apply
    labels = children[ACTIVATOR]["spec"]["template"]["metadata"]["labels"].items()
    policy = children[keys.NETWORK_POLICY]["spec"]
    assert policy["podSelector"]["matchLabels"].items() <= labels
    assert any(peer["podSelector"]["matchLabels"].items() <= labels for peer in policy["ingress"][0]["from"])


@pytest.mark.parametrize(("max_replicas", "has_budget"), [(1, False), (2, True)])
def test_a_model_that_may_have_two_pods_has_a_disruption_budget(max_replicas, has_budget):
    assert bool(disruption_budget(model(autoscaling={"maxReplicas": max_replicas}))) == has_budget


@pytest.mark.parametrize("activators", [[], [pod("a", is_ready=False)], [pod("a", stopping=True)]])
def test_the_last_pod_stays_until_an_activator_can_take_its_place(activators):
    assert target(model(autoscaling=FROM_ZERO), observed_state(1, [pod("model")], activators)).spec.min_replicas == 1
    assert target(model(autoscaling=FROM_ZERO), observed_state(1, [pod("model")])).spec.min_replicas == 0


def test_every_pod_is_read_and_only_those_in_service_must_answer():
    observed = observed_state(2, [pod("a"), pod("b", is_ready=False)], [pod("new"), pod("old", stopping=True)])
    found = target(model(autoscaling=FROM_ZERO), observed)
    assert (found.addresses.keys(), found.expected) == ({"a", "b", "new", "old"}, {"a", "new"})


@pytest.mark.parametrize(
    ("observed", "status", "reason"),
    [
        (observed_state(0), "True", "Idle"),
        (observed_state(0, activators=[]), "False", "ActivatorUnavailable"),
        (observed_state(0, spec={"paused": True}), "False", "ScaledToZero"),
        (observed_state(0, spec={"suspend": True}), "False", "Suspended"),
        (observed_state(1, was="Idle"), "True", "Waking"),
        (observed_state(1, [pod("a", is_ready=False)], was="Waking"), "True", "Waking"),
        (observed_state(1, [pod("a", is_ready=False, **CRASHED)], was="Waking"), "False", "CrashLoop"),
        (observed_state(1, [pod("a", is_ready=False)], was="Starting"), "False", "Starting"),
        (observed_state(1, [pod("a")], was="Waking"), "True", "Serving"),
    ],
)
def test_ready_says_whether_a_request_would_be_answered(observed, status, reason):
    result = ready(observed, Outcome())
    assert (result.status, result.finding.reason) == (status, reason)


def test_a_cluster_without_prometheus_operator_gets_no_monitor():
    assert keys.POD_MONITOR in planned(observed_state(1)).to_apply
    assert keys.POD_MONITOR not in planned(observed_state(1, missing_crds=frozenset({keys.POD_MONITOR}))).to_apply


@pytest.mark.parametrize(
    ("autoscaling", "error"),
    [
        ({"minReplicas": 3, "maxReplicas": 2}, "cannot exceed maxReplicas"),
        (FROM_ZERO | {"mode": "HPA"}, "cannot scale from zero"),
        ({"mode": "KEDA", "maxReplicas": 2, "scaleDownDelaySeconds": 3601}, "only in the mode BuiltIn"),
        ({}, "maxReplicas"),
    ],
)
def test_a_spec_that_cannot_work_is_refused(autoscaling, error):
    with pytest.raises(ValueError, match=error):
        model(autoscaling=autoscaling)
