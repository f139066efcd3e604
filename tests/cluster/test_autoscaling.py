"""The built-in autoscaler and the activator. The load test uses a real model, and the other only counts pods."""

import json

import pytest

from tests.cluster.support.client import content
from tests.cluster.support.cluster import CommandError
from tests.cluster.support.load import load
from tests.cluster.support.namespace import SERVING, UNSCHEDULABLE, with_pod
from tests.cluster.support.polling import until
from truecast_operator.kube.kinds import DEPLOYMENT, POD, SERVICE
from truecast_operator.names import COMPONENT_LABEL

FROM_ZERO = {"minReplicas": 0, "maxReplicas": 2, "targetConcurrency": 2}
WITH_KEY = {"Authorization": "Bearer right"}
A_WORD = {"type": "json_schema", "json_schema": {"name": "word", "schema": {"enum": ["yes please", "no thank you"]}}}


def replicas(model):
    return model.child(DEPLOYMENT)["spec"]["replicas"]


def scale_to_zero(model):
    """Saves the wait for a new model's first pod."""
    model.namespace.kubectl("scale", "deployment", model.name, "--replicas=0")
    model.wait("Ready", "True", "Idle")


def test_load_takes_a_model_from_zero_to_one_to_two_and_back_with_no_failed_request(namespace, client):
    namespace.kubectl("create", "secret", "generic", "keys", "--from-literal=keys=right")
    model = namespace.model("orders", SERVING | {"autoscaling": FROM_ZERO, "access": {"apiKeysSecretName": "keys"}})
    until(lambda: namespace.get(DEPLOYMENT, "orders-activator"))
    scale_to_zero(model)
    generation = model.child(DEPLOYMENT)["metadata"]["generation"]

    until(lambda: client.request("GET", f"{model.url}/v1/models", headers=WITH_KEY).status_code == 200)
    assert client.chat(model.url, "orders", headers={"Authorization": "Bearer wrong"}).status_code == 401
    assert (replicas(model), model.pods()) == (0, [])

    request = {"headers": WITH_KEY, "response_format": A_WORD}
    assert json.loads(content(client.chat(model.url, "orders", **request))) in ("yes please", "no thank you")
    assert replicas(model) == 1

    def answers(pod):
        return client.metric(pod, "truecast_requests_total", outcome="success")

    with load(client, model, concurrency=4, **request) as responses:
        until(lambda: model.get()["status"]["readyReplicas"] == 2, 180)
        assert model.child(SERVICE)["spec"]["selector"][COMPONENT_LABEL] == "model"
        until(lambda: all(map(answers, model.pods())))
    assert [response.text for response in responses if response.status_code != 200] == []
    assert model.child(DEPLOYMENT)["metadata"]["generation"] - generation == 2

    model.patch(autoscaling={"scaleDownDelaySeconds": 1})
    model.wait("Ready", "True", "Idle")
    assert (replicas(model), model.pods()) == (0, [])
    assert model.child(SERVICE)["spec"]["selector"][COMPONENT_LABEL] == "activator"
    assert model.get()["metadata"]["generation"] == 2  # nothing but that patch changed the spec
    assert {"Idle", "Serving"} <= {event["reason"] for event in model.events()}


def test_a_model_that_is_slow_to_wake_stays_ready(namespace, client, stand_in):
    never_loads = with_pod(stand_in, env={"STAND_IN_REPORT": '{"phase": "Loading"}'})
    model = namespace.model("orders", never_loads | {"autoscaling": FROM_ZERO | {"holdSeconds": 5}})
    until(lambda: len(model.ready_pods("activator")) == 2)
    scale_to_zero(model)

    until(lambda: "within 5 s" in client.chat(model.url, "orders").text)
    until(lambda: model.get()["status"].get("startingPhase") == "Loading")
    model.wait("Ready", "True", "Waking")
    assert "Waking" in {event["reason"] for event in model.events()}

    def evict(pod):
        name = pod["metadata"]["name"]
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        return namespace.cluster.api.post(f"{POD.path(namespace.name, name)}/eviction", json=eviction).status_code

    first, second = model.ready_pods("activator")
    with load(client, model, concurrency=4, pause=0.1) as responses:  # it raises if a connection fails
        assert (evict(first), evict(second)) == (201, 429)
        until(lambda: not namespace.get(POD, first["metadata"]["name"]))
    assert responses and all("within 5 s" in response.text for response in responses)


def test_an_idle_model_has_no_router_and_a_router_with_no_pod_has_the_activator_hold_the_request(namespace, client):
    model = namespace.model("orders", UNSCHEDULABLE | {"router": {}, "autoscaling": FROM_ZERO | {"holdSeconds": 5}})
    until(lambda: model.ready_pods("router") and model.ready_pods("activator"))
    scale_to_zero(model)
    assert model.child(SERVICE)["spec"]["selector"][COMPONENT_LABEL] == "activator"
    assert namespace.get(DEPLOYMENT, "orders-router") is None

    until(lambda: "within 5 s" in client.chat(model.url, "orders").text and replicas(model) == 1)
    until(lambda: model.child(SERVICE)["spec"]["selector"][COMPONENT_LABEL] == "router")

    def routed():
        return sum(client.metric(pod, "haproxy_server_sessions_total") for pod in model.ready_pods("router"))

    def is_held_behind_the_router():
        before = routed()
        # The pod that the request wakes is never scheduled.
        return "within 5 s" in client.chat(model.url, "orders").text and routed() > before

    until(is_held_behind_the_router)  # for a moment, the node still forwards by the Service's earlier selector


def test_the_replica_count_passes_between_the_spec_and_the_scaler_and_no_pod_is_lost(namespace):
    model = namespace.model("orders", UNSCHEDULABLE | {"replicas": 3})
    until(lambda: len(model.pods()) == 3)
    pods = {pod["metadata"]["uid"] for pod in model.pods()}

    model.patch(replicas=1, autoscaling=FROM_ZERO | {"maxReplicas": 5})
    model.wait("Reconciled")
    assert replicas(model) == 3
    assert {pod["metadata"]["uid"] for pod in model.pods()} == pods

    model.patch(autoscaling={"minReplicas": 4})
    until(lambda: replicas(model) == 4)
    assert namespace.get(SERVICE, "orders-pods")  # kept, because the activator may hold requests and no pod is ready

    model.patch(suspend=True)
    model.wait("Ready", "False", "Suspended")
    assert namespace.get(SERVICE, "orders-pods") is None
    model.patch(suspend=False)
    until(lambda: replicas(model) == 4)

    model.patch(autoscaling=None)
    model.wait("Reconciled")
    assert replicas(model) == 1


def test_a_release_of_an_idle_model_is_proven_by_one_pod(namespace, stand_in):
    model = namespace.model("orders", stand_in | {"autoscaling": FROM_ZERO | {"scaleDownDelaySeconds": 1}})
    model.wait("Ready", "True", "Idle")

    model.patch(pod={"image": "localhost/absent:1"})
    with pytest.raises(CommandError, match="timed out"):
        namespace.kubectl("wait", "sm/orders", "--for=condition=RolledOut", "--timeout=5s")
    model.wait("RolledOut", "False", "ImagePullFailed")

    model.patch(pod=with_pod(stand_in, env={"RELEASE": "2"})["pod"])
    model.wait("RolledOut")
    model.wait("Ready", "True", "Idle")
    assert (replicas(model), model.wait("RolledOut")["reason"]) == (0, "RolledOut")

    model.patch(autoscaling={"scaleDownDelaySeconds": 300})
    rolled_out = model.wait("RolledOut")
    namespace.kubectl("scale", "deployment", "orders", "--replicas=1")
    model.wait("Ready", "True", "Serving")
    assert model.wait("RolledOut") == rolled_out  # with the time of its last change
