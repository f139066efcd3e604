"""GPUs, weights, additions to pods, adapters and platforms, as far as the builders decide them."""

import hashlib
import json
from dataclasses import replace

import pytest

from tests.operator.support import SETTINGS, decide, model, pod, running, settings
from truecast.protocol.report import PodReport
from truecast.spec.adapters import adapters_file
from truecast.spec.pod import OWN_VOLUMES
from truecast_operator.children import keys
from truecast_operator.children.activator import activator
from truecast_operator.children.pod import pod_template, revision_of
from truecast_operator.children.volumes import MANIFEST_ANNOTATION, adapters_text, config_map
from truecast_operator.schemas.selection import Selection
from truecast_operator.status.adapters import adapter_statuses
from truecast_operator.status.conditions import conditions
from truecast_operator.status.facts import Outcome
from truecast_operator.status.faults import pod_fault

SLICE = "nvidia.com/mig-2g.20gb"
HELPER = {"name": "helper", "image": "a"}
LEGAL, TAX = ({"name": name, "model": f"pvc://adapters/{name}"} for name in ("legal", "tax"))


def pod_spec(chart=SETTINGS, **spec):
    return pod_template(model(**spec), chart)["spec"]


def runtime_spec(**spec):
    return json.loads(pod_template(model(**spec), SETTINGS)["metadata"]["annotations"][MANIFEST_ANNOTATION])["spec"]


def decided(of, observed=None, chart=SETTINGS):
    return decide(of, observed or running(of), None, Selection("{}"), chart)


def file_of(deployment):
    return adapters_file(revision_of(deployment["spec"]["template"]))


def with_adapters(of, **observed):
    state = running(of, **observed)
    return replace(state, children={**state.children, keys.CONFIG_MAP: decided(of).children[keys.CONFIG_MAP]})


def after_an_edit(before, after):
    return decided(after, replace(running(before), resource=running(after).resource))


@pytest.mark.parametrize(
    ("spec", "resource"),
    [
        ({"gpuResource": SLICE}, SLICE),
        ({"pod": {"resources": {"limits": {SLICE: 1}}}}, SLICE),
        ({"pod": {"resources": {"limits": {"nvidia.com/gpu.shared": 1}}}}, "nvidia.com/gpu.shared"),
    ],
)
def test_a_part_of_a_gpu_replaces_the_whole_one(spec, resource):
    built = pod_spec(**spec)
    assert built["containers"][0]["resources"]["limits"] == {resource: 1}
    assert [each["key"] for each in built["tolerations"]] == ["nvidia.com/gpu", resource]


@pytest.mark.parametrize(
    ("gpus", "slices", "limits"), [(1, 2, {SLICE: 2}), (2, 1, {SLICE: 1, "nvidia.com/gpu": 2})], ids=["two", "beside"]
)
def test_slices_in_the_pods_resources_keep_their_count(gpus, slices, limits):
    built = pod_spec(gpus=gpus, pod={"resources": {"limits": {SLICE: slices}}})
    assert built["containers"][0]["resources"]["limits"] == limits


def test_a_claim_replaces_the_device_plugins_resource():
    built = pod_spec(gpuClaimTemplateName="h100", gpus=2)
    assert built["resourceClaims"] == [{"name": "gpus", "resourceClaimTemplateName": "h100"}]
    assert built["containers"][0]["resources"] == {
        "requests": {"cpu": "3", "memory": "12Gi", "ephemeral-storage": "36Gi"},
        "claims": [{"name": "gpus"}],
    }


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        *(
            ({"model": url}, "s3://BUCKET/PATH")
            for url in ("azure://a/b", "S3://a/b", "s3:/a", "s3://", "https://a.b/c")
        ),
        ({"model": "gs://a/../b"}, "no '..'"),
        ({"model": "pvc://My_models/a"}, "the claim in lower case"),
        ({"model": "s3://minio:9000/a"}, "AWS_ENDPOINT_URL"),
        ({"model": "hf://a/b@main"}, "in revision"),
        *(
            ({"model": f"oci://{image}"}, "oci://REGISTRY/IMAGE:TAG, with")
            for image in ("only-a-host", "a.b/Qwen:1", "a.b/qwen:", "https://a.b/qwen:1")
        ),
        ({"gpus": 0}, "set gpuResource"),
        ({"gpus": 2, "gpuResource": SLICE}, "cannot be split"),
        ({"gpuResource": SLICE, "gpuClaimTemplateName": "a"}, "either"),
        ({"engine": "VLLM", "gpus": 0, "gpuClaimTemplateName": "a"}, "cannot be 0"),
        ({"nodes": 2}, "TensorRTLLM cannot run one replica on several nodes"),
        ({"engine": "Transformers", "adapters": [LEGAL]}, "Transformers has no LoRA"),
        ({"engine": "VLLM", "nodes": 2, "adapters": [LEGAL]}, "neither a canary nor LoRA"),
        ({"adapters": [LEGAL, LEGAL]}, "the same name"),
        ({"adapters": [LEGAL], "servedNames": ["legal"]}, "one of the servedNames"),
        ({"model": "legal", "adapters": [LEGAL]}, "cannot be spec.model"),
        ({"adapters": [{"name": "a", "model": "oci://a/b:1"}]}, r"one of .*gs://BUCKET/PATH \["),
        ({"pod": {"volumes": [{"name": "tmp"}]}}, "the operator uses the volume names"),
        ({"pod": {"volumeMounts": [{"name": "ca", "mountPath": "/ca"}]}}, "not in volumes: ca"),
        ({"pod": {"sidecars": [{"name": "model", "image": "a"}]}}, "own container"),
        ({"pod": {"sidecars": [HELPER], "initContainers": [HELPER]}}, "two containers are named helper"),
        ({"pod": {"volumes": [{"name": "ca"}] * 2}}, "two volumes are named ca"),
        ({"pod": {"volumeMounts": [{"name": "tmp", "mountPath": "/a"}] * 2}}, "two volumes are mounted at /a"),
    ],
)
def test_what_can_never_work_is_refused(spec, cause):
    with pytest.raises(ValueError, match=cause):
        model(**spec)


def test_every_volume_of_the_operator_has_a_reserved_name():
    access = {"apiKeysSecretName": "a", "tlsSecretName": "b"}
    built = pod_spec(model="pvc://a/b", access=access, canary={}, tuning={"lora": {}})
    assert sorted(each["name"] for each in built["volumes"]) == sorted(OWN_VOLUMES)


@pytest.mark.parametrize("path", ["/dev/shm", "/dev/shm/"])
def test_a_users_mount_replaces_the_operators(path):
    mount = {"name": "dshm", "mountPath": path}
    built = pod_spec(pod={"volumes": [{"name": "dshm", "emptyDir": {}}], "volumeMounts": [mount]})
    assert [each for each in built["containers"][0]["volumeMounts"] if "shm" in each["mountPath"]] == [mount]


@pytest.mark.parametrize("image", ["a.b/qwen", "a.b:5000/ml/qwen3-8b:FP8_v1.2", f"a.b/qwen:1@sha256:{'0f' * 32}"])
def test_weights_in_an_image_are_mounted(image):
    spec = {"model": f"oci://{image}"}
    assert {"name": "weights", "image": {"reference": image}} in pod_spec(**spec)["volumes"]
    assert runtime_spec(**spec)["model"] == "/models"


def test_an_installation_can_forbid_additions_to_pods_and_to_the_service():
    strict = settings(allow_pod_extensions=False, allow_service_settings=False)
    before = model()
    after = model(pod={"envFrom": [{"secretRef": {"name": "a"}}]}, service={"type": "LoadBalancer"})
    result = decided(after, running(before), strict)
    assert (result.pod_blocker.reason, result.other_blocker.reason) == ("PodExtensionsNotAllowed", "ServiceNotAllowed")
    assert result.children[keys.DEPLOYMENT]["spec"]["template"] == pod_template(before, SETTINGS)
    assert result.children[keys.SERVICE]["spec"]["type"] == "ClusterIP"


def test_the_resources_labels_reach_its_children_and_no_deploy_tool_claims_those():
    given = {"team": "a", "app": "shop", "kueue.x-k8s.io/queue-name": "gpus"}
    tracking = {
        "app.kubernetes.io/instance": "x",
        "argocd.argoproj.io/instance": "x",
        "kustomize.toolkit.fluxcd.io/name": "x",
    }
    plain = model(autoscaling={"minReplicas": 0, "maxReplicas": 1})
    labelled = replace(plain, labels=given | tracking)
    result = decided(labelled, running(plain))

    def copied(metadata):
        return metadata["labels"].keys() & labelled.labels.keys()

    assert copied(result.children[keys.DEPLOYMENT]["metadata"]) == given.keys()
    assert copied(result.children[keys.ACTIVATOR]["metadata"]) == {"team", "app"}
    assert copied(pod_template(labelled, SETTINGS)["metadata"]) == {"team"}
    assert result.children[keys.DEPLOYMENT]["spec"]["template"] == pod_template(plain, SETTINGS)
    assert result.upgrade.reason == "UpToDate"


def test_the_resources_labels_do_not_hide_it_from_prometheus():
    of = replace(model(monitoring={}), labels={"release": "shop", "team": "a"})
    children = decided(of, chart=settings(monitoring={"enabled": True, "labels": {"release": "prometheus"}})).children
    for key in (keys.POD_MONITOR, keys.PROMETHEUS_RULE):
        assert children[key]["metadata"]["labels"].items() >= {"release": "prometheus", "team": "a"}.items()


def test_a_mesh_gets_what_it_needs_on_the_activator_too():
    annotations = {"sidecar.istio.io/proxyCPU": "1", "k8s.v1.cni.cncf.io/networks": "rdma"}
    of = model(autoscaling={"minReplicas": 0, "maxReplicas": 1}, pod={"annotations": annotations})
    proxy = activator(of, of.autoscaling, SETTINGS)["spec"]["template"]
    for template in (pod_template(of, SETTINGS), proxy):
        given = template["metadata"]["annotations"]
        assert (given["traffic.sidecar.istio.io/excludeInboundPorts"], given["sidecar.istio.io/proxyCPU"]) == (
            "9090",
            "1",
        )
        drain = json.loads(given["proxy.istio.io/config"])["terminationDrainDuration"]
        assert drain == f"{template['spec']['terminationGracePeriodSeconds']}s"
    assert "k8s.v1.cni.cncf.io/networks" not in proxy["metadata"]["annotations"]


@pytest.mark.parametrize(("assigns", "group"), [(False, 65532), (True, None)])
def test_no_group_is_named_where_the_platform_assigns_one(assigns, group):
    built = pod_spec(settings(platform_assigns_ids=assigns), hub={"cacheClaimName": "downloads"})
    assert built["securityContext"].get("fsGroup") == group


@pytest.mark.parametrize(
    ("before", "after", "restarts"),
    [
        ({"adapters": [LEGAL]}, {"adapters": [LEGAL, TAX, {"name": "hub", "model": "org/adapter"}]}, False),
        ({"adapters": [LEGAL]}, {}, False),
        ({"model": "pvc://adapters/base", "tuning": {"lora": {}}}, {"adapters": [LEGAL]}, False),
        ({}, {"adapters": [{"name": "hub", "model": "org/adapter"}]}, True),
        ({"adapters": [LEGAL]}, {"adapters": [{"name": "a", "model": "pvc://other/a"}]}, True),
    ],
    ids=["more", "none", "room was kept", "the first", "a new claim"],
)
def test_pods_restart_only_for_an_adapter_that_they_cannot_take(before, after, restarts):
    old, new = model(**before), model(**before | {"adapters": []} | after)
    result = after_an_edit(old, new)
    assert (result.children[keys.DEPLOYMENT]["spec"]["template"] != pod_template(old, SETTINGS)) is restarts
    assert result.children[keys.CONFIG_MAP]["data"][file_of(result.children[keys.DEPLOYMENT])] == adapters_text(new)
    assert result.upgrade.reason == "UpToDate"


def test_a_removed_adapters_claim_is_dropped_if_pods_wait_for_it():
    mistyped, corrected = model(adapters=[{"name": "a", "model": "pvc://adaptres/a"}]), model()
    missing = {
        "type": "PodScheduled",
        "reason": "Unschedulable",
        "message": 'persistentvolumeclaim "adaptres" not found',
    }
    observed = running(mistyped, [pod(mistyped, ready=False, conditions=[missing])])
    template = decided(corrected, observed).children[keys.DEPLOYMENT]["spec"]["template"]
    assert template == pod_template(corrected, SETTINGS)


def test_old_pods_do_not_get_the_adapters_of_a_new_base_model():
    old, new = model(adapters=[LEGAL]), model(model="org/new", adapters=[LEGAL | {"model": "pvc://adapters/for-new"}])
    observed = with_adapters(old)
    files = decided(new, observed).children[keys.CONFIG_MAP]["data"]
    own = [file_of(running(each).children[keys.DEPLOYMENT]) for each in (old, new)]
    assert [files[name] for name in own] == [adapters_text(old), adapters_text(new)]

    replaced = running(new)
    replaced.children[keys.CONFIG_MAP] = config_map(new, "{}", files)
    assert own[0] not in decided(new, replaced).children[keys.CONFIG_MAP]["data"]


@pytest.mark.parametrize(
    ("spec", "folder"),
    [
        ({}, "/adapters/adapters/legal"),
        ({"model": "pvc://adapters/base"}, "/models/legal"),
        ({"hub": {"cacheClaimName": "adapters"}}, "/var/cache/huggingface/legal"),
    ],
)
def test_an_adapters_claim_is_mounted_once(spec, folder):
    built = pod_spec(adapters=[LEGAL], **spec)
    [volume] = [each["name"] for each in built["volumes"] if "persistentVolumeClaim" in each]
    assert {volume: folder.removesuffix("/legal")}.items() <= {
        (each["name"], each["mountPath"]) for each in built["containers"][0]["volumeMounts"]
    }
    assert json.loads(adapters_text(model(adapters=[LEGAL], **spec)))["adapters"][0]["model"] == folder
    assert runtime_spec(adapters=[LEGAL], **spec)["tuning"] == {"lora": {}}


def test_the_status_waits_for_adapters_and_names_one_that_fails():
    of = model(adapters=[LEGAL, TAX])

    def state(**report):
        observed = with_adapters(of, reports=[PodReport(**report)])
        statuses, loading = adapter_statuses(of, observed)
        rolled_out = conditions(observed, Outcome(adapters=statuses, adapters_loading=loading))["RolledOut"]
        return [each.state for each in statuses], rolled_out.finding.reason

    current = hashlib.sha256(adapters_text(of).encode()).hexdigest()
    assert state(adaptersDigest="earlier") == (["Pending", "Pending"], "RollingOut")
    assert state(adaptersDigest=current) == (["Loaded", "Loaded"], "RolledOut")
    assert state(adaptersDigest=current, refusedAdapters={"tax": "no"}) == (["Loaded", "Failed"], "AdapterFailed")


def test_a_starting_pod_says_what_it_does():
    of = model()

    def message(*reports, before=None):
        loading = [pod(of, ready=False, state={"running": {}})] * len(reports) or [pod(of, ready=False)]
        observed = running(of, loading, status={"startingPhase": before}, reports=reports)
        return conditions(observed, Outcome())["Ready"].finding.message

    assert message(PodReport(phase="Compiling"), PodReport(phase="Downloading")).endswith("downloading the weights.")
    assert message(None, before="Loading").endswith("loading the weights.")
    assert "A pod is" not in message(before="Loading")


def test_a_missing_claim_template_is_named_until_the_pod_has_its_claim():
    waiting = pod(model(gpuClaimTemplateName="h100"), ready=False)
    events = [{"reason": "FailedResourceClaimCreation", "message": 'PodResourceClaim gpus: template "h100" not found'}]
    assert pod_fault(waiting) is None and '"h100" not found' in pod_fault(waiting, events).message
    waiting["status"]["resourceClaimStatuses"] = [{"name": "gpus"}]
    assert pod_fault(waiting, events) is None


def test_a_pod_that_waits_in_a_queue_is_no_fault_to_act_on():
    gated = pod(model(), ready=False, conditions=[{"type": "PodScheduled", "reason": "SchedulingGated"}])
    assert (pod_fault(gated).reason, pod_fault(gated).warning) == ("Queued", False)
