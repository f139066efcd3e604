"""The caches that shorten a pod's start, and the status that says how long it took."""

import pytest

from tests.operator.support import SETTINGS, model, pod, running, settings
from truecast.protocol.report import PodReport
from truecast_operator.children.pod import pod_template
from truecast_operator.status.starts import last_start

ON_NODES = settings(node_cache={"enabled": True, "path": "/fast/", "size": "1Ti"})
NODE = {"hostPath": {"path": "/fast/shop", "type": "DirectoryOrCreate"}}
CLAIM = {"persistentVolumeClaim": {"claimName": "cache"}}
HUB = {"cacheClaimName": "cache"}
OWN_VOLUME = {
    "volumes": [{"name": "a", "emptyDir": {}}],
    "volumeMounts": [{"name": "a", "mountPath": "/var/cache/huggingface"}],
}


@pytest.mark.parametrize(
    ("chart", "spec", "source", "size", "has_kernels"),
    [
        (SETTINGS, {"engine": "VLLM"}, {"emptyDir": {}}, None, False),
        (SETTINGS, {"hub": HUB}, CLAIM, None, False),
        (SETTINGS, {"engine": "VLLM", "model": "pvc://a/b", "hub": HUB}, CLAIM, None, True),
        (SETTINGS, {"engine": "VLLM", "model": "pvc://cache/b", "hub": HUB}, None, None, False),
        (ON_NODES, {"hub": HUB | {"cacheSize": "9Gi"}}, CLAIM, "9Gi", False),
        (ON_NODES, {}, NODE, "1Ti", False),
        (ON_NODES, {"engine": "VLLM", "model": "pvc://a/b"}, NODE, "1Ti", True),
        (ON_NODES, {"model": "pvc://a/b"}, None, None, False),
        (ON_NODES, {"trustRemoteCode": True}, {"emptyDir": {}}, None, False),
        (ON_NODES, {"pod": OWN_VOLUME}, {"emptyDir": {}}, None, False),
    ],
)
def test_where_a_pod_keeps_downloads_and_kernels(chart, spec, source, size, has_kernels):
    built = pod_template(model(**spec), chart)["spec"]
    variables = {each["name"]: each.get("value") for each in built["containers"][0]["env"]}
    assert {each.pop("name"): each for each in built["volumes"]}.get("downloads") == source
    assert ("TRUECAST_DISK_CACHE" in variables) == (source in (NODE, CLAIM))
    assert variables.get("TRUECAST_DISK_CACHE_SIZE") == size
    assert variables.get("TRUECAST_KERNELS_KEY") == ("uid-1" if has_kernels else None)
    assert ("initContainers" in built) == (source == NODE)


def test_a_pod_with_its_own_groups_can_write_to_the_nodes_cache():
    built = pod_template(model(engine="VLLM", pod={"securityContext": {"supplementalGroups": [7]}}), ON_NODES)["spec"]
    assert built["securityContext"]["supplementalGroups"] == [
        7,
        built["initContainers"][0]["securityContext"]["runAsGroup"],
    ]
    assert built["securityContext"]["runAsNonRoot"]


def start(minute, status=None, seconds=None, **container):
    scheduled = {"type": "PodScheduled", "lastTransitionTime": "2030-01-01T00:00:05Z"}
    state = {"running": {"startedAt": f"2030-01-01T00:{minute:02}:00Z"}}
    item = pod(model(), conditions=[scheduled], state=state, **container)
    item["metadata"]["creationTimestamp"] = "2030-01-01T00:00:00Z"
    report = PodReport(start_seconds={"Importing": 2.5, "Loading": 30} if seconds is None else seconds)
    found = last_start(running(model(), [item], status=status and {"lastStart": status}, reports=[report]))
    return found and found.model_dump(by_alias=True)


def test_a_start_has_the_clusters_phases_and_then_the_pods():
    phases = [tuple(each.values()) for each in start(1)["phases"]]
    assert phases == [("Scheduling", 5), ("Pulling", 55), ("Importing", 2.5), ("Loading", 30)]
    assert (start(1)["seconds"], start(1, restartCount=1)["seconds"]) == (92.5, 32.5)


def test_the_newest_start_is_kept():
    assert start(1, seconds={}) is None
    assert start(3, start(2), seconds={}) == start(1, start(2)) == start(2)
    assert start(3, start(2)) == start(3)
    assert last_start(running(model(), [], status={"lastStart": start(2)})).seconds == start(2)["seconds"]
