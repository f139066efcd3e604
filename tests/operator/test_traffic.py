"""The children through which requests reach a model."""

from dataclasses import replace

import pytest

from tests.operator.simulation import Simulation
from tests.operator.support import SETTINGS, decide, model, pod, running
from truecast_operator.children import keys
from truecast_operator.kube.kinds import condition_of
from truecast_operator.names import COMPONENT_LABEL
from truecast_operator.schemas.selection import Selection

TLS = {"access": {"tlsSecretName": "tls"}}
ROUTE = {"parentRefs": [{"name": "gateway"}]}


def children(of, *existing, pods=None, **observed):
    pods = [pod(of)] if pods is None else pods
    for each in pods:
        each["status"]["podIP"] = "10.0.0.7"
    state = running(of, pods, **observed)
    present = {key: {"metadata": {}, "spec": {"clusterIP": "10.96.0.9"}} for key in existing}
    return decide(of, replace(state, children={**present, **state.children}), None, Selection("{}"), SETTINGS).children


def selected(service):
    return service["spec"]["selector"][COMPONENT_LABEL]


@pytest.mark.parametrize(("is_ready", "expected"), [(False, "model"), (True, "router")])
def test_the_service_leads_to_the_router_only_while_that_is_ready(is_ready, expected):
    of = model(router={})
    wanted = children(of, keys.DIRECT_SERVICE, routers=[pod(of, ready=is_ready)])
    assert (selected(wanted[keys.SERVICE]), selected(wanted[keys.DIRECT_SERVICE])) == (expected, "model")
    assert wanted[keys.ROUTER]["spec"]["replicas"] == 2
    assert "server pod 10.0.0.7:8000 check" in wanted[keys.ROUTER_CONFIG]["data"]["haproxy.cfg"]


def test_a_router_with_no_pod_leads_to_the_activator():
    of = model(router={}, autoscaling={"minReplicas": 0, "maxReplicas": 2}, access={"allowFrom": [{"podSelector": {}}]})
    wanted = children(of, keys.DIRECT_SERVICE, keys.ACTIVATOR, pods=[], routers=[pod(of)])
    assert (selected(wanted[keys.SERVICE]), selected(wanted[keys.DIRECT_SERVICE])) == ("router", "activator")
    _, *own = wanted[keys.NETWORK_POLICY]["spec"]["ingress"][0]["from"]
    assert [peer["podSelector"]["matchLabels"][COMPONENT_LABEL] for peer in own] == ["activator", "router"]


async def test_an_idle_model_has_only_its_two_activators_and_its_routers_return_when_it_wakes(monkeypatch):
    def components():
        return sorted(each.template["metadata"]["labels"][COMPONENT_LABEL] for each in world.pods)

    def is_not_degraded():
        assert condition_of(world.resource, "Degraded")["status"] != "True"

    def has_left_the_service(stopped):
        assert selected(world.child(keys.SERVICE)) == "activator" or stopped.is_model

    world = Simulation(monkeypatch, router={}, autoscaling={"minReplicas": 0, "maxReplicas": 2})
    await world.settle()
    world.before_stop = has_left_the_service
    world.autoscale(0)
    await world.settle(until=is_not_degraded)
    assert (components(), world.reason("Ready")) == (["activator"] * 2, "Idle")
    budget = world.child(keys.ACTIVATOR_BUDGET)["spec"]
    assert (budget["selector"], budget["maxUnavailable"]) == (world.child(keys.ACTIVATOR)["spec"]["selector"], 1)

    world.autoscale(1)
    await world.settle(until=is_not_degraded)
    assert components() == ["activator", "activator", "model", "router", "router"]
    assert selected(world.child(keys.SERVICE)) == "router"

    world.before_stop = lambda _: None
    world.edit(autoscaling=None)
    await world.settle()
    assert not any(map(world.child, (keys.ACTIVATOR, keys.ACTIVATOR_BUDGET, keys.POD_SERVICE)))


@pytest.mark.parametrize("spec", [{}, {"router": {}, "suspend": True}])
def test_a_router_that_is_stopping_keeps_its_way_to_the_pods(spec):
    of = model(**spec)
    wanted = children(of, keys.DIRECT_SERVICE, keys.ROUTER, routers=[pod(of)])
    assert (selected(wanted[keys.SERVICE]), wanted[keys.ROUTER]) == ("model", None)
    assert wanted[keys.DIRECT_SERVICE] and not children(of, keys.DIRECT_SERVICE)[keys.DIRECT_SERVICE]


def test_a_route_can_lead_to_an_inference_pool():
    of = model(route=ROUTE | {"inferencePool": {"endpointPickerName": "picker"}})
    [until_it_exists] = children(of, keys.HTTP_ROUTE)[keys.HTTP_ROUTE]["spec"]["rules"][0]["backendRefs"]
    assert until_it_exists == {"name": "orders", "port": 80}
    wanted = children(of, keys.HTTP_ROUTE, keys.INFERENCE_POOL)
    [backend] = wanted[keys.HTTP_ROUTE]["spec"]["rules"][0]["backendRefs"]
    assert backend == {"group": "inference.networking.k8s.io", "kind": "InferencePool", "name": "orders"}
    assert wanted[keys.INFERENCE_POOL]["spec"]["selector"]["matchLabels"] == wanted[keys.SERVICE]["spec"]["selector"]
    assert wanted[keys.BACKEND_TLS_POLICY] is None


def test_a_route_to_pods_with_tls_gets_its_policy():
    def policy(route, **observed):
        return children(model(route=ROUTE | route, **TLS), keys.HTTP_ROUTE, **observed)[keys.BACKEND_TLS_POLICY]

    assert policy({})["spec"]["validation"] == {"hostname": "orders.shop.svc", "wellKnownCACertificates": "System"}
    own = {"backendTls": {"hostname": "orders.example.com", "caConfigMapName": "ca"}}
    missing = frozenset({keys.BACKEND_TLS_POLICY})
    assert policy(own, missing_crds=missing)["spec"]["validation"] == {
        "hostname": "orders.example.com",
        "caCertificateRefs": [{"group": "", "kind": "ConfigMap", "name": "ca"}],
    }
    assert policy({}, missing_crds=missing) is None


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"acceptance": {"schema": "a", "casesRef": {"name": "c"}}}, "must be the name of a JSON Schema"),
        ({"sharedEndpoint": True, **TLS}, "serves plain HTTP"),
        ({"canary": {}, "route": ROUTE | {"inferencePool": {"endpointPickerName": "p"}}}, "straight to its pods"),
        ({"canary": {}, "autoscaling": {"maxReplicas": 2}, "rolloutStrategy": "ReplaceFirst"}, "SurgeFirst"),
        ({"canary": {"steps": [100]}}, "less than or equal to 99"),
    ],
)
def test_a_combination_that_cannot_work_is_refused(spec, cause):
    with pytest.raises(ValueError, match=cause):
        model(**spec)
