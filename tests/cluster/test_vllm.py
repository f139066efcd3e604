"""Real vLLM in a pod, from `kubectl apply` to a valid answer and through the death of its engine."""

import json

import pytest

from tests.cluster.support.client import content
from tests.cluster.support.cluster import ROOT
from tests.cluster.support.namespace import Model, arbitrary_user
from tests.support.adapter import train_adapter
from truecast.spec.documents import parse_documents

KILL_THE_ENGINE = """
import psutil
(core,) = (each for each in psutil.process_iter() if each.name().startswith("VLLM::EngineCor"))
core.kill()
"""


@pytest.fixture(scope="module")
def orders(vllm_image, module_namespace, tmp_path_factory):
    """The example under an arbitrary user ID, with room for adapters and the files of one in a volume."""
    module_namespace.enforce_pod_security("restricted")
    adapter = train_adapter(tmp_path_factory.mktemp("adapter"))
    module_namespace.kubectl("create", "configmap", "birds", f"--from-file={adapter}")
    (resource,) = parse_documents((ROOT / "examples/local-cluster-vllm.yaml").read_text())
    resource["spec"].setdefault("tuning", {})["lora"] = {"maxRank": 8}
    resource["spec"]["pod"] |= {
        "securityContext": arbitrary_user(),
        "volumes": [{"name": "birds", "configMap": {"name": "birds"}}],
        "volumeMounts": [{"name": "birds", "mountPath": "/mnt/birds"}],
    }
    module_namespace.apply(resource)
    model = Model(module_namespace, "orders")
    model.wait("Ready", seconds=300)
    return model


def test_a_declared_schema_is_answered_and_its_grammar_is_loaded_not_compiled(orders, client):
    order = json.loads(content(client.chat(orders.url, "orders/order", "Buy 20 shares of NVDA.", temperature=0)))
    assert (list(order), order["action"]) == (["ticker", "shares", "action"], "BUY")
    (pod,) = orders.pods()
    assert client.metric(pod, "truecast_grammar_load_seconds_count") >= 1
    assert client.metric(pod, "truecast_redis_up") == 1


def test_an_adapter_is_added_and_removed_without_a_restart(orders, client):
    def ask(name):
        options = {
            "temperature": 0,
            "structured_outputs": {"choice": ["You have a dog", "parrot"], "schema_in_prompt": False},
        }
        return client.chat(orders.url, name, "I have a dog. Which pet do I have?", **options)

    containers = orders.containers()
    orders.patch(adapters=[{"name": "birds", "model": "/mnt/birds"}, {"name": "absent", "model": "pvc://models/none"}])
    assert "Adapter absent" in orders.wait("RolledOut", "False", "AdapterFailed")["message"]
    assert [each["state"] for each in orders.get()["status"]["adapters"]] == ["Loaded", "Failed"]
    assert [content(ask(name)) for name in ("orders", "birds")] == ["You have a dog", "parrot"]
    orders.patch(adapters=None)
    orders.wait("RolledOut")
    assert (ask("birds").status_code, orders.containers()) == (404, containers)


def test_a_dead_engines_cause_reaches_the_status_before_and_after_the_restart(orders):
    orders.namespace.kubectl("exec", "deploy/orders", "--", "python3", "-c", KILL_THE_ENGINE)
    assert "SIGKILL" in orders.wait("Ready", "False", "Unresponsive", seconds=30)["message"]
    assert "SIGKILL" in orders.wait("Ready", "False", "EngineFailed", seconds=60)["message"]
