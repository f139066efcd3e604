"""The pod template that is built from a spec."""

import json
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.operator.support import SETTINGS, model
from truecast.spec.resource import StructuredModel
from truecast_operator.children.pod import inputs_digest, pod_template
from truecast_operator.children.volumes import MANIFEST_ANNOTATION


def pod_spec(**spec):
    return pod_template(model(**spec), SETTINGS)["spec"]


def variables(**spec):
    return {each.pop("name"): each for each in pod_spec(**spec)["containers"][0]["env"]}


def runtime_spec(**spec):
    text = pod_template(model(**spec), SETTINGS)["metadata"]["annotations"][MANIFEST_ANNOTATION]
    return StructuredModel.model_validate(json.loads(text)).spec


def test_the_pod_of_a_minimal_resource():
    golden = YAML(typ="safe").load(Path(__file__).with_name("golden") / "minimal-pod.yaml")
    assert pod_template(model(), SETTINGS) == golden


def test_a_cpu_pod_asks_for_no_gpu():
    spec = pod_spec(engine="Transformers")
    assert "tolerations" not in spec
    assert (spec["containers"][0]["image"], spec["containers"][0]["resources"].keys()) == ("cpu:1", {"requests"})


@pytest.mark.parametrize(("gpus", "image"), [({}, "vllm:1"), ({"gpus": 2}, "vllm:1"), ({"gpus": 0}, "vllm-cpu:1")])
def test_a_vllm_pod_is_not_root_and_has_the_image_for_its_hardware(gpus, image):
    spec = pod_spec(engine="VLLM", **gpus)
    (container,) = spec["containers"]
    assert container["image"] == image
    assert container["resources"].get("limits", {}).get("nvidia.com/gpu", 0) == gpus.get("gpus", 1)
    assert spec["securityContext"]["runAsNonRoot"]
    assert container["securityContext"]["readOnlyRootFilesystem"] is (gpus == {"gpus": 0})


def test_a_limit_is_never_below_the_default_request():
    resources = pod_spec(gpus=4, pod={"resources": {"limits": {"memory": "512Mi"}}})["containers"][0]["resources"]
    assert resources["requests"] == {"cpu": "5", "ephemeral-storage": "68Gi", "nvidia.com/gpu": 4}


@pytest.mark.parametrize("spec", [{"model": "pvc://a/b"}, {"model": "/in/image"}, {"hub": {"cacheClaimName": "a"}}])
def test_weights_that_are_kept_elsewhere_take_none_of_the_nodes_disk(spec):
    assert pod_spec(**spec)["containers"][0]["resources"]["requests"]["ephemeral-storage"] == "4Gi"


def test_a_container_that_locks_memory_gets_that_one_capability_in_a_way_that_it_keeps():
    security = pod_spec(engine="VLLM", pod={"lockMemory": True})["containers"][0]["securityContext"]
    assert security["capabilities"] == {"drop": ["ALL"], "add": ["IPC_LOCK"]}
    assert (security["runAsUser"], security["runAsNonRoot"], security["allowPrivilegeEscalation"]) == (0, False, False)


def test_weights_on_a_claim_are_read_only_and_need_no_network():
    spec = {"model": "pvc://weights/family/8b/"}
    claims = [each["persistentVolumeClaim"] for each in pod_spec(**spec)["volumes"] if "persistentVolumeClaim" in each]
    assert claims == [{"claimName": "weights", "readOnly": True}]
    assert variables(**spec)["HF_HUB_OFFLINE"] == {"value": "1"}
    assert runtime_spec(**spec).model == "/models/family/8b"


def test_the_runtime_gets_its_settings_unchanged():
    spec = {"revision": "v2", "gpus": 2, "tuning": {"kvCache": {"dataType": "FP8"}}, "serving": {"maxResamples": 0}}
    assert runtime_spec(**spec) == model(**spec).spec


def test_text_from_the_resource_never_reaches_the_command_line():
    odd = 'a/b $(HF_TOKEN); "c"\n'
    container, usual = pod_spec(model=odd)["containers"][0], pod_spec()["containers"][0]
    assert container == usual
    assert runtime_spec(model=odd).model == odd


def test_the_owners_labels_cannot_put_a_pod_behind_another_models_service():
    template = pod_template(model(pod={"labels": {"truecast.dev/model": "other"}}), SETTINGS)
    assert template["metadata"]["labels"]["truecast.dev/model"] == "orders"


def test_the_users_variables_override_the_defaults():
    assert variables(pod={"env": [{"name": "HOME", "value": "/home"}]})["HOME"] == {"value": "/home"}


@pytest.mark.parametrize(
    ("change", "needs_new_pods"),
    [
        ({"replicas": 3}, False),
        ({"suspend": True}, False),
        ({"schemas": [{"name": "a", "regex": "a"}]}, False),
        ({"rolloutStrategy": "ReplaceFirst"}, False),
        ({"access": {"allowFrom": [{"podSelector": {}}]}}, False),
        ({"route": {"parentRefs": [{"name": "gateway"}]}}, False),
        ({"serving": {"maxResamples": 2, "sampling": {}}}, False),  # the default, as the API server fills it in
        ({"tuning": {"maxBatchSize": 64}}, True),
        ({"revision": "v2"}, True),
        ({"serving": {"drainSeconds": 1}}, True),
        ({"hub": {"cacheClaimName": "downloads"}}, True),
        ({"access": {"tlsSecretName": "tls"}}, True),
        ({"pod": {"labels": {"a": "b"}}}, True),
        ({"upgrade": "now"}, True),
    ],
)
def test_which_changes_restart_pods(change, needs_new_pods):
    assert (inputs_digest(model(**change)) != inputs_digest(model())) is needs_new_pods
    assert (pod_template(model(**change), SETTINGS) != pod_template(model(), SETTINGS)) is needs_new_pods


@pytest.mark.parametrize(("size", "memory"), [("64Gi", "76Gi"), ("512Mi", "12800Mi"), ("1Ti", "1036Gi")])
def test_the_memory_for_offloading_is_requested_too(size, memory):
    built = pod_spec(gpus=2, tuning={"kvCache": {"offloadSize": size}})
    assert built["containers"][0]["resources"]["requests"]["memory"] == memory


@pytest.mark.parametrize("side", ["requests", "limits"])
def test_memory_that_is_given_must_cover_the_offloading(side):
    def built(memory):
        return pod_spec(tuning={"kvCache": {"offloadSize": "64Gi"}}, pod={"resources": {side: {"memory": memory}}})

    assert built("0.1Ti")["containers"][0]["resources"][side]["memory"] == "0.1Ti"
    for memory in ("68G", "64Gi", 1 << 30):
        with pytest.raises(ValueError, match=f"{side}.memory must cover the server and the 64Gi"):
            built(memory)
