"""How the API server validates and defaults the CRD, and whether it accepts the examples."""

import json

import pytest
from ruamel.yaml import YAML

from tests.cluster.support.cluster import ROOT, CommandError
from tests.cluster.support.namespace import UNSCHEDULABLE, Model, manifest
from tests.spec.ignored_settings import EFFECTIVE, IGNORED_SPECS
from truecast.spec.resource import ModelSpec
from truecast_operator.kube.kinds import DEPLOYMENT, condition_of

EXAMPLES = sorted((ROOT / "examples").glob("*.yaml"))
POOL = {"parentRefs": [{"name": "gateway"}], "inferencePool": {"endpointPickerName": "picker"}}
DRY_RUN = ["--dry-run=server", "--output=json"]


def test_the_api_server_gives_the_same_defaults_as_the_spec_model(module_namespace):
    stored = json.loads(module_namespace.apply(manifest("minimal", {"model": "a/b"}), options=DRY_RUN))["spec"]
    assert (stored["engine"], stored["replicas"]) == ("TensorRTLLM", 1)
    assert ModelSpec.model_validate(stored) == ModelSpec.model_validate({"model": "a/b"})


@pytest.mark.parametrize(
    ("name", "spec", "error"),
    [
        ("9lives", {}, "start with a letter"),
        ("a" * 54, {}, "within 53 characters"),
        ("a", {"model": "pvc://models/../other"}, "no '..'"),
        ("a", {"engine": "Transformers", "gpus": 1}, "Transformers uses no GPU"),
        ("a", {"revision": "../other"}, "spec.revision"),
        ("a", {"schemas": [{"name": "s", "configMapKeyRef": {"name": "..", "key": "k"}}]}, "configMapKeyRef.name"),
        ("a", {"gpus": 0}, "at least one GPU"),
        ("a", {"replica": 2}, "unknown field"),
        ("a", {"schemas": [{"name": "s"}]}, "exactly one of"),
        ("a", {"schemas": [{"name": "s", "regex": "a", "choices": ["a"]}]}, "exactly one of"),
        ("a", {"schemas": [{"name": "s", "regex": "a"}] * 2}, "Duplicate value"),
        ("a", {"schemas": [{"name": "s", "jsonSchema": {"type": "object"}}]}, "jsonSchema"),
        ("a", {"pod": {"resources": {"limits": {"nvidia.com/gpu": 1}}}}, "set spec.gpus"),
        ("a", {"tuning": {"speculation": {"method": "Eagle3"}}}, "set draftModel"),
        ("a", {"acceptance": {"schema": "s", "casesRef": {"name": "c"}}}, "name of a JSON Schema"),
        ("a", {"sharedEndpoint": True, "access": {"tlsSecretName": "tls"}}, "serves plain HTTP"),
        ("a", {"model": "azure://a/b"}, "s3://BUCKET/PATH"),
        ("a", {"gpus": 2, "gpuResource": "nvidia.com/mig-1g.10gb"}, "cannot be split"),
        ("a", {"nodes": 2}, "TensorRTLLM cannot run one replica on several nodes"),
        ("a" * 41, {"engine": "VLLM", "nodes": 2}, "within 40 characters"),
        ("a", {"engine": "Transformers", "adapters": [{"name": "a", "model": "a/b"}]}, "has no LoRA"),
        ("a", {"adapters": [{"name": "a", "model": "ftp://a/b"}]}, "gs://BUCKET/PATH"),
        ("a", {"adapters": [{"name": "a", "model": "a/b"}], "servedNames": ["a"]}, "one of the servedNames"),
        ("a", {"adapters": [{"name": "a", "model": "a/b"}]}, "the resource's own name"),
        ("a", {"model": "gpt2", "adapters": [{"name": "gpt2", "model": "a/b"}]}, "cannot be spec.model"),
        ("a", {"pod": {"volumeMounts": [{"name": "ca", "mountPath": "/ca"}]}}, "not in volumes"),
        ("a", {"pod": {"volumes": [{"name": "tmp", "emptyDir": {}}]}}, "the operator uses the volume names"),
        ("a", {"pod": {"sidecars": [{"name": "model", "image": "a"}]}}, "own container"),
        ("a", {"pod": dict.fromkeys(["sidecars", "initContainers"], ({"name": "a", "image": "a"},))}, "share a name"),
        ("a", {"pod": {"volumeMounts": [{"name": "tmp", "mountPath": "/a"}] * 2}}, "Duplicate value"),
        ("a", {"model": "oci://a.b/Qwen:1"}, "the image in lower case"),
        ("a", {"canary": {"steps": [50, 10]}}, "at least as large"),
        ("a", {"acceptance": {"schema": "s", "casesRef": {"name": "c"}, "minAccuracyPercent": 0.9}}, "write 90"),
        ("a", {"canary": {}, "route": POOL}, "straight to its pods"),
        ("a", {"gpuResource": "mig-3g.40gb"}, "with its domain"),
        *(("a", spec, words) for words, spec in IGNORED_SPECS),
    ],
)
def test_a_bad_manifest_is_refused_when_it_is_applied(module_namespace, name, spec, error):
    with pytest.raises(CommandError) as refusal:
        module_namespace.apply(manifest(name, {"model": "a/b"} | spec), options=DRY_RUN)
    assert error in str(refusal.value)


def test_a_setting_with_an_effect_is_accepted(module_namespace):
    module_namespace.apply(*(manifest("a", {"model": "a/b"} | spec) for spec in EFFECTIVE), options=DRY_RUN)


def test_a_setting_that_is_stored_without_effect_does_not_block_an_edit(module_namespace):
    model = module_namespace.model("left-over", UNSCHEDULABLE | {"replicas": 2, "suspend": True})
    model.patch(autoscaling={"maxReplicas": 2})
    model.patch(servedNames=["edited"])
    assert model.get()["spec"]["servedNames"] == ["edited"]


def test_kubectl_explains_and_lists_the_resource(module_namespace):
    assert "ReplaceFirst stops an old pod" in " ".join(
        module_namespace.kubectl("explain", "sm.spec.rolloutStrategy").split()
    )
    module_namespace.model("listed", UNSCHEDULABLE).wait("Ready", "False", "Unschedulable")
    header, row = module_namespace.kubectl("get", "sm", "listed").splitlines()
    columns = dict(zip(header.split(), row.split(), strict=True))
    assert {
        "READY": "False",
        "REASON": "Unschedulable",
        "REPLICAS": "0",
        "DESIRED": "1",
        "GPUS": "0",
        "MODEL": "org/model",
    }.items() <= columns.items()


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_and_all_that_is_built_from_it_are_accepted(module_namespace, path):
    module_namespace.kubectl("apply", "--filename", path, "--dry-run=server")

    documents = list(YAML(typ="safe").load_all(path))
    [resource] = [document for document in documents if document["kind"] == "StructuredModel"]
    resource["metadata"]["name"] = path.stem
    resource["spec"]["suspend"] = True
    module_namespace.apply(*(document for document in documents if document["kind"] != "PersistentVolumeClaim"))
    model = Model(module_namespace, path.stem)
    model.wait("SchemasValid")
    assert model.child(DEPLOYMENT) or resource["spec"].get("nodes", 1) > 1
    assert condition_of(model.get(), "Reconciled")["reason"] in ("Reconciled", "CrdMissing")
