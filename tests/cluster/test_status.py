"""Each way in which a model can fail has its own reason and next step. All faults are caused for real, at once."""

import json

import pytest

from tests.cluster.support.namespace import SERVING, UNSCHEDULABLE, Model, manifest, with_pod
from tests.cluster.support.polling import until
from truecast_operator.kube.kinds import DEPLOYMENT

BAD_SCHEMA = {"name": "order", "jsonSchema": '{"properties": {"size": {"type": "integr"}}}'}


@pytest.fixture(scope="module")
def models(module_namespace, stand_in):
    module_namespace.enforce_pod_security("baseline")
    on_cpu = stand_in | {"engine": "Transformers"}  # the node has few fake GPUs
    tiny = {"limits": {"memory": "24Mi"}, "requests": {"cpu": "100m"}}
    specs = {
        "minimal": {"model": "Qwen/Qwen3-8B", "pod": {"resources": stand_in["pod"]["resources"]}},
        "no-gpu": stand_in | {"gpus": 64},
        "no-node": UNSCHEDULABLE,
        "no-claim": on_cpu | {"model": "pvc://absent/model"},
        "no-token": on_cpu | {"hub": {"tokenSecretRef": {"name": "absent-token"}}},
        "no-keys": on_cpu | {"access": {"apiKeysSecretName": "absent-keys"}},
        "no-account": with_pod(on_cpu, serviceAccountName="absent"),
        "no-folder": SERVING | {"model": "pvc://models/absent"},
        "crashing": with_pod(on_cpu, env={"PYTHONHOME": "/absent"}),
        "starved": with_pod(SERVING, resources=tiny),
        "bad-schema": stand_in | {"schemas": [{"name": "fine", "choices": ["a"]}, BAD_SCHEMA]},
        "no-config-map": stand_in | {"schemas": [{"name": "a", "configMapKeyRef": {"name": "absent", "key": "a"}}]},
        "remote-code": stand_in | {"trustRemoteCode": True},
        "unguided": stand_in | {"tuning": {"engineOptions": {"guided_decoding_backend": "llguidance"}}},
        "bad-toleration": with_pod(stand_in, tolerations=[{"keys": "gpu"}]),
        "degraded": with_pod(on_cpu, env={"STAND_IN_REPORT": json.dumps({"degraded": "the hook cannot patch it"})}),
        "refusing": with_pod(on_cpu, env={"STAND_IN_REPORT": json.dumps({"refusedSchemas": {"big": "too costly"}})})
        | {"schemas": [{"name": "big", "choices": ["a"]}]},
        "hanging": on_cpu,
    }
    module_namespace.apply(*(manifest(name, spec) for name, spec in specs.items()))
    return {name: Model(module_namespace, name) for name in specs}


@pytest.mark.parametrize(
    ("name", "reason", "words"),
    [
        ("no-gpu", "GpuUnavailable", ["nvidia.com/gpu", "spec.gpus"]),
        ("no-node", "Unschedulable", ["selector", "spec.pod"]),
        ("no-claim", "ClaimMissing", ['"absent"', "Create the claim"]),
        ("no-token", "SecretMissing", ["absent-token", "Create the Secret"]),
        ("no-keys", "SecretMissing", ["absent-keys", "Create the Secret"]),
        ("no-account", "PodRejected", ['serviceaccount "absent" not found']),
        ("no-folder", "ModelNotFound", ["absent", "spec.model"]),
        ("minimal", "ImagePullFailed", ["truecast-tensorrt", "imagePullSecrets"]),
        ("crashing", "CrashLoop", ["code 1", "kubectl logs"]),
        ("starved", "OutOfMemory", ["spec.pod.resources"]),
        ("bad-schema", "SchemaInvalid", ["Schema order", "/properties/size/type"]),
        ("no-config-map", "SchemaInvalid", ["ConfigMap absent"]),
        ("remote-code", "RemoteCodeNotAllowed", ["allowRemoteCode"]),
        ("unguided", "InvalidSpec", ["guided_decoding_backend cannot be set"]),
        ("bad-toleration", "ChildRejected", ["Deployment", "keys"]),
    ],
)
def test_a_fault_has_its_reason_a_next_step_and_an_event(models, name, reason, words):
    message = models[name].wait("Ready", "False", reason)["message"]
    assert [word for word in words if word not in message] == [], message
    assert ("Warning", reason) in [(event["type"], event["reason"]) for event in models[name].events()]


@pytest.mark.parametrize("name", ["bad-schema", "no-config-map", "remote-code", "unguided"])
def test_a_refused_model_takes_no_gpu(models, name):
    assert models[name].wait("Reconciled", "False")
    assert models[name].child(DEPLOYMENT) is None


def test_a_minimal_manifest_is_scheduled_onto_a_gpu(models):
    [pod] = until(lambda: [pod for pod in models["minimal"].pods() if pod["spec"].get("nodeName")])
    assert pod["spec"]["containers"][0]["resources"]["limits"] == {"nvidia.com/gpu": "1"}


def test_a_degraded_model_stays_ready(models):
    assert "the hook cannot patch it" in models["degraded"].wait("Degraded", "True", "HookDegraded")["message"]
    models["degraded"].wait("Ready")


def test_a_schema_that_pods_refuse_is_reported(models):
    model = models["refusing"]
    assert "Schema big: too costly" in model.wait("SchemasValid", "False", "SchemaRefused")["message"]
    assert model.get()["status"]["schemas"][0]["refusal"] == "too costly"
    model.wait("RolledOut", "False", "SchemaRefused")


def test_ready_follows_the_pod(models, client):
    model = models["hanging"]
    model.wait("Ready")
    admin = f"http://{model.pods()[0]['status']['podIP']}:9090"
    client.request("POST", f"{admin}/hung")
    model.wait("Ready", "False", "Unresponsive")
    client.request("POST", f"{admin}/healthy")
    model.wait("Ready")


def test_a_model_starts_once_its_missing_schema_arrives(models):
    model, schema = models["no-config-map"], {"type": "array", "items": {"type": "string"}, "uniqueItems": True}
    config_map = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "absent"}}
    model.namespace.apply(config_map | {"data": {"a": json.dumps(schema)}})
    model.wait("SchemasValid", reason="Checked")
    assert model.get()["status"]["schemas"][0]["checked"] == ["/uniqueItems"]
    assert model.child(DEPLOYMENT)
