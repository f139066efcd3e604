"""Edits that must neither take a model down nor open it up. tests/operator tries many more in a simulation."""

import pytest

from tests.cluster.support.add_ons import installed
from tests.cluster.support.client import content
from tests.cluster.support.namespace import SERVING, UNSCHEDULABLE, secret, with_pod
from tests.cluster.support.polling import until
from truecast_operator.kube.kinds import LEADER_WORKER_SET, NETWORK_POLICY, SERVICE
from truecast_operator.names import REVISION_LABEL


@pytest.fixture(scope="module")
def orders(module_namespace):
    model = module_namespace.model("orders", SERVING | {"schemas": [{"name": "only", "choices": ["a"]}]})
    model.wait("RolledOut")
    return model


def ask(client, model, key):
    return client.chat(model.url, "orders/only", headers={"Authorization": f"Bearer {key}"})


def test_a_node_port_waits_for_the_keys_and_publishes_no_metrics(orders, client):
    assert client.request("GET", f"{orders.url}/metrics").status_code == 200
    orders.patch(access={"apiKeysSecretName": "keys"}, service={"type": "NodePort"})
    orders.wait("RolledOut", "False", "SecretMissing")
    orders.wait("Reconciled", "False", "AwaitingProtection")
    assert (orders.child(SERVICE)["spec"]["type"], content(ask(client, orders, "none"))) == ("ClusterIP", "a")

    orders.namespace.apply(secret("keys", {"team": "first"}))
    until(lambda: orders.child(SERVICE)["spec"]["type"] == "NodePort", 240)
    assert [ask(client, orders, key).status_code for key in ("none", "first")] == [401, 200]
    assert client.request("GET", f"{orders.url}/metrics").status_code == 404
    assert client.request("GET", f"{orders.url}/readyz").json() == {"ready": True}
    assert client.metric(orders.pods()[0], "truecast_ready") == 1


def test_a_deleted_secret_is_reported_and_a_key_is_revoked_by_replacing_it(orders, client):
    orders.namespace.kubectl("delete", "secret/keys")
    orders.wait("Degraded", "True", "SecretMissing", seconds=20)
    orders.namespace.apply(secret("keys", {"team": "second"}))
    orders.wait("Degraded", "False", seconds=20)
    until(lambda: ask(client, orders, "first").status_code == 401)
    assert content(ask(client, orders, "second")) == "a"


def test_an_idle_model_falls_back_from_a_broken_edit_and_cannot_wake_without_its_secret(namespace, stand_in):
    scaling = {"minReplicas": 0, "maxReplicas": 1, "scaleDownDelaySeconds": 1}
    namespace.apply(secret("keys", {"team": "first"}))
    model = namespace.model("idle", stand_in | {"autoscaling": scaling, "access": {"apiKeysSecretName": "keys"}})
    model.wait("Ready", reason="Idle")
    released = model.get()["status"]["revisions"][0]["name"]

    model.patch(**with_pod(stand_in, image="localhost/absent:dev"))
    model.wait("Ready", reason="Serving")
    model.wait("RolledOut", "False", "ImagePullFailed")
    assert [pod["metadata"]["labels"][REVISION_LABEL] for pod in model.ready_pods()] == [released]
    assert [each["outcome"] for each in model.get()["status"]["revisions"]] == ["Testing", "Released"]

    model.patch(**stand_in)
    model.wait("Ready", reason="Idle")
    namespace.kubectl("delete", "secret/keys")
    model.wait("Ready", "False", "SecretMissing", seconds=20)


def test_the_policy_between_nodes_closes_when_the_namespace_gets_a_default_deny(cluster, namespace):
    def open_rules():
        return [rule for rule in model.child(NETWORK_POLICY)["spec"]["ingress"] if "from" not in rule]

    deny = {"apiVersion": NETWORK_POLICY.api_version, "kind": NETWORK_POLICY.name, "metadata": {"name": "deny"}}
    with installed(cluster, LEADER_WORKER_SET):
        model = namespace.model("large", UNSCHEDULABLE | {"engine": "VLLM", "nodes": 2})
        model.wait("Reconciled")
        assert open_rules()
        namespace.apply(deny | {"spec": {"podSelector": {}}})
        until(lambda: not open_rules(), 20)
