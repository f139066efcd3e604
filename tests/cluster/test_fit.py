"""Kinds of GPU, additions to pods, image volumes and several nodes, with a stand-in for the engine."""

import json

from tests.cluster.support.add_ons import installed
from tests.cluster.support.namespace import STAND_IN_IMAGE, Model, manifest, with_pod
from tests.cluster.support.polling import until
from truecast_operator.kube.kinds import DEPLOYMENT, LEADER_WORKER_SET, NETWORK_POLICY, SERVICE

SLICE = "nvidia.com/mig-3g.40gb"


def only_node(cluster):
    return cluster.kubectl("get", "nodes", "--output=jsonpath={.items[0].metadata.name}")


def test_a_model_waits_for_its_mig_slice_and_takes_no_whole_gpu(cluster, namespace, stand_in, request):
    def offer(count):
        status = json.dumps({"status": {"capacity": {SLICE: count}, "allocatable": {SLICE: count}}})
        cluster.kubectl("patch", "node", only_node(cluster), "--subresource=status", "--type=merge", "--patch", status)

    offer("0")
    request.addfinalizer(lambda: offer("0"))  # the manual's example needs a node without one
    model = namespace.model("sliced", stand_in | {"gpuResource": SLICE})
    assert SLICE in model.wait("Ready", "False", "GpuUnavailable")["message"]
    offer("1")
    model.wait("Ready")
    assert model.pods()[0]["spec"]["containers"][0]["resources"]["limits"] == {SLICE: "1"}


def test_the_scheduler_allocates_a_claimed_gpu(cluster, namespace, stand_in):
    """No driver runs here, so the pod gets its device and its node, and does not start."""
    name = namespace.name

    def resource(kind, spec):
        return {"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}

    model = namespace.model("claimed", stand_in | {"gpuClaimTemplateName": name})
    model.wait("Ready", "False", "GpuClaimMissing")
    request = {"name": "gpu", "exactly": {"deviceClassName": name}}
    namespace.apply(
        resource("DeviceClass", {}), resource("ResourceClaimTemplate", {"spec": {"devices": {"requests": [request]}}})
    )
    model.wait("Ready", "False", "GpuUnavailable")
    pool = {"name": name, "generation": 1, "resourceSliceCount": 1}
    devices = {"driver": "gpu.example.com", "allNodes": True, "pool": pool, "devices": [{"name": "gpu-0"}]}
    namespace.apply(resource("ResourceSlice", devices))
    until(lambda: model.pods()[0]["spec"].get("nodeName"))
    allocated = "--output=jsonpath={.items[*].status.allocation.devices.results[*].device}"
    assert namespace.kubectl("get", "resourceclaims", allocated) == "gpu-0"
    namespace.kubectl("delete", "sm/claimed")
    namespace.kubectl("delete", "pods", "--all", "--force", "--wait=false")
    cluster.kubectl("delete", f"deviceclass/{name}", f"resourceslice/{name}")


def shell(name, script):
    mounts = [{"name": "shared", "mountPath": "/shared"}]
    return {"name": name, "image": STAND_IN_IMAGE, "command": ["sh", "-c", script], "volumeMounts": mounts}


def test_additions_to_a_pod_run_under_the_restricted_level_and_their_faults_are_named(namespace, stand_in):
    namespace.enforce_pod_security("restricted")
    additions = {
        "volumes": [{"name": "shared", "emptyDir": {}}],
        "volumeMounts": [{"name": "shared", "mountPath": "/mnt/shared"}],
        "envFrom": [{"configMapRef": {"name": "proxy"}}],
        "sidecars": [shell("beside", "trap exit TERM; touch /shared/sidecar; sleep 999 & wait")],
        "initContainers": [shell("before", "exit 3")],
    }
    service = {"type": "NodePort", "annotations": {"example.com/internal": "true"}}
    resource = manifest("extended", with_pod(stand_in, **additions) | {"engine": "VLLM", "service": service})
    resource["metadata"]["labels"] = {"team": "search", "app.kubernetes.io/instance": "argo-app"}
    namespace.apply(resource)
    model = Model(namespace, "extended")
    assert "before exited with code 3" in model.wait("Ready", "False", "InitContainerFailed")["message"]
    model.patch(pod={"initContainers": [shell("before", "touch /shared/init")]})
    model.wait("Ready", "False", "ConfigMapMissing")
    namespace.kubectl("create", "configmap", "proxy", "--from-literal=PROXY=set")
    model.wait("RolledOut")

    [pod] = model.pods()
    seen = namespace.kubectl(
        "exec", pod["metadata"]["name"], "-c", "model", "--", "sh", "-c", "echo $PROXY /mnt/shared/*"
    )
    assert seen == "set /mnt/shared/init /mnt/shared/sidecar\n"
    exposed = model.child(SERVICE)
    assert (
        exposed["spec"]["ports"][0]["nodePort"]
        and service["annotations"].items() <= exposed["metadata"]["annotations"].items()
    )
    for labels in (each["metadata"]["labels"] for each in (pod, exposed, model.child(DEPLOYMENT))):
        assert labels["team"] == "search" and "app.kubernetes.io/instance" not in labels
    model.patch(service=None)
    until(lambda: model.child(SERVICE)["spec"]["type"] == "ClusterIP")


def test_the_status_says_what_a_starting_pod_does(namespace, stand_in):
    model = namespace.model("slow", with_pod(stand_in, env={"STAND_IN_REPORT": '{"phase": "Downloading"}'}))
    until(lambda: model.get().get("status", {}).get("startingPhase") == "Downloading")
    assert model.wait("Ready", "False", "Starting")["message"].endswith("A pod is downloading the weights.")


def test_the_api_server_accepts_an_image_volume_and_another_scheduler(namespace):
    """This containerd cannot mount one, and no such scheduler runs."""
    spec = {"model": "oci://registry.example.com/qwen:1", "pod": {"schedulerName": "volcano"}}
    model = namespace.model("imaged", spec)
    [pod] = until(model.pods)
    assert [each["image"]["reference"] for each in pod["spec"]["volumes"] if "image" in each] == [
        "registry.example.com/qwen:1"
    ]
    assert (pod["spec"]["schedulerName"], pod["spec"].get("nodeName")) == ("volcano", None)


def test_several_nodes_need_their_crd_and_are_counted_in_replicas(cluster, namespace, stand_in):
    """The test plays the LeaderWorkerSet's controller, and starts one group from its templates."""
    model = namespace.model("large", stand_in | {"engine": "VLLM", "nodes": 2})
    assert "LeaderWorkerSet" in model.wait("Ready", "False", "CrdMissing")["message"]
    with installed(cluster, LEADER_WORKER_SET):
        group = until(lambda: namespace.get(LEADER_WORKER_SET, "large-nodes"))["spec"]["leaderWorkerTemplate"]
        assert model.child(DEPLOYMENT) is None and model.child(NETWORK_POLICY)
        for role in ("leader", "worker"):
            pod = {"apiVersion": "v1", "kind": "Pod", **group[f"{role}Template"]}
            pod["metadata"]["name"] = role
            namespace.apply(pod)
        counts = json.dumps({"status": dict.fromkeys(("replicas", "updatedReplicas", "readyReplicas"), 1)})
        namespace.kubectl(
            "patch", "leaderworkerset", "large-nodes", "--subresource=status", "--type=merge", "-p", counts
        )
        model.wait("RolledOut")
        assert [model.get()["status"][count] for count in ("replicas", "readyReplicas")] == [1, 1]

        model.patch(autoscaling={"minReplicas": 2, "maxReplicas": 3})
        until(lambda: namespace.get(LEADER_WORKER_SET, "large-nodes")["spec"]["replicas"] == 2)
        model.wait("Reconciled")
        model.patch(suspend=True)
        model.wait("Ready", "False", "Suspended")
        namespace.kubectl("delete", "pods", "--all", "--wait=false")

        model.patch(suspend=False, autoscaling=None, nodes=1)
        model.wait("RolledOut")
        assert model.child(DEPLOYMENT) and namespace.get(LEADER_WORKER_SET, "large-nodes") is None
