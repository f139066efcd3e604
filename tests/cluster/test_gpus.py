"""Rollouts, drains and suspension when GPUs are scarce. The node has four fake ones."""

import json

import pytest

from tests.cluster.support.cluster import CommandError
from tests.cluster.support.namespace import with_pod
from tests.cluster.support.polling import until
from truecast_operator.kube.kinds import Kind

ENDPOINT_SLICE = Kind("discovery.k8s.io/v1", "EndpointSlice", "endpointslices")


def evict(model, pod):
    name = pod["metadata"]["name"]
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    path = f"/api/v1/namespaces/{model.namespace.name}/pods/{name}/eviction"
    model.namespace.kubectl("create", "--raw", path, "--filename=-", stdin=json.dumps(eviction))


def ports_that_answer(model):
    slices = model.namespace.find(ENDPOINT_SLICE, labelSelector=f"kubernetes.io/service-name={model.name}")
    ready = [each for each in slices if any(end["conditions"]["ready"] for end in each["endpoints"] or ())]
    return {port["name"] for each in ready for port in each["ports"]}


def test_a_surge_with_no_spare_gpu_keeps_serving_on_the_old_port_and_suggests_replace_first(namespace, stand_in):
    model = namespace.model("large", stand_in | {"gpus": 3})
    model.wait("RolledOut")
    old = model.containers()

    namespace.kubectl("create", "secret", "generic", "tls", "--from-literal=tls.crt=", "--from-literal=tls.key=")
    model.patch(access={"tlsSecretName": "tls"})
    assert "ReplaceFirst" in model.wait("RolledOut", "False", "NoSpareGpu")["message"]
    model.wait("Ready")
    assert model.get()["status"]["endpoint"].startswith("http://")
    header, row = namespace.kubectl("get", "sm/large", "--output=wide").splitlines()
    columns = [row[header.index(name) :].split()[0] for name in ("REPLICAS", "DESIRED", "GPUS", "REVISION", "RUNTIME")]
    assert columns == ["1", "1", "3", model.get()["status"]["revisions"][1]["name"], "UpToDate"]
    assert ports_that_answer(model) == {"http"}

    model.patch(rolloutStrategy="ReplaceFirst")
    model.wait("RolledOut")
    assert model.containers().isdisjoint(old)
    assert model.get()["status"]["endpoint"].startswith("https://")
    until(lambda: ports_that_answer(model) == {"https"})


def test_a_broken_pod_releases_its_gpus_for_the_corrected_pod(namespace, stand_in):
    model = namespace.model("large", with_pod(stand_in, env={"PYTHONHOME": "/absent"}) | {"gpus": 3})
    model.wait("Ready", "False", "CrashLoop")
    model.patch(pod={"env": None})
    model.wait("RolledOut")


def test_suspending_frees_the_gpus_for_another_model(namespace, stand_in):
    first = namespace.model("first", stand_in | {"gpus": 3})
    first.wait("Ready")
    second = namespace.model("second", stand_in | {"gpus": 3})
    second.wait("Ready", "False", "GpuUnavailable")

    first.patch(suspend=True)
    first.wait("Ready", "False", "Suspended")
    second.wait("Ready")
    first.patch(suspend=False)
    first.wait("Ready", "False", "GpuUnavailable")


def test_a_drain_takes_one_of_several_replicas_at_a_time_and_may_take_an_only_one(namespace, stand_in):
    pair, single = namespace.model("pair", stand_in | {"replicas": 2}), namespace.model("single", stand_in)
    pair.wait("RolledOut")
    single.wait("RolledOut")
    namespace.kubectl("wait", "pdb/pair", "--for=jsonpath={.status.disruptionsAllowed}=1")
    # As on a cordoned node, no replacement pod starts.
    namespace.kubectl("create", "quota", "full", "--hard=pods=0")
    first, second = pair.pods()

    evict(pair, first)
    with pytest.raises(CommandError, match="disruption budget"):
        evict(pair, second)
    evict(single, single.pods()[0])
    until(lambda: not single.pods())
