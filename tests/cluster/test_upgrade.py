"""Upgrading from the last release's chart, operator and runtime, while a model on vLLM gets steady requests.

Both sides have the same image names, and each chart's own version chooses the tag, as in the documented upgrade.
"""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.cluster.support.client import content
from tests.cluster.support.cluster import CHART, SCRIPTS
from tests.cluster.support.load import load
from tests.cluster.support.namespace import SERVING
from tests.cluster.support.operator import leader, wait_for_idle_leader
from tests.cluster.support.polling import until
from tests.support.release import release_tree
from truecast.spec.documents import parse_documents
from truecast.spec.resource import ModelSpec
from truecast_operator.kube.kinds import SECRET
from truecast_operator.names import TENANT_SECRET

# Each image, with the entry point that it had in the release.
IMAGES = {"operator": ["python", "-m", "truecast_operator"], "vllm-cpu": ["truecast"]}
ORDER = {"type": "object", "properties": {"side": {"enum": ["buy", "sell"]}}, "required": ["side"]}
SPEC = SERVING | {
    "engine": "VLLM",
    "gpus": 0,
    "autoscaling": {"minReplicas": 1, "maxReplicas": 2},
    "tuning": {"contextLength": 512},
    "schemas": [{"name": "only", "choices": ["a"]}],
}
REQUEST = {"structured_outputs": {"json": ORDER, "schema_in_prompt": False}, "temperature": 0}


def version_of(chart):
    [description] = parse_documents((chart / "Chart.yaml").read_text())
    return description["appVersion"]


@pytest.fixture(scope="module")
def released(cluster, vllm_image, tmp_path_factory):
    tree, dockerfile = release_tree(), tmp_path_factory.mktemp("released") / "Dockerfile"
    chart = tree / "charts/truecast"
    for name, entry_point in IMAGES.items():
        layers = Path(__file__).with_name("released.Dockerfile").read_text()
        dockerfile.write_text(f"{layers}ENTRYPOINT {json.dumps(entry_point)}\n")
        build = [SCRIPTS / "image.sh", cluster.folder, f"released-{name}", dockerfile, tree]
        subprocess.run(build, env=os.environ | {"FROM": f"localhost/truecast-{name}:dev"}, check=True)
        for built, of in ((f"released-{name}", chart), (f"truecast-{name}", CHART)):
            names = [f"localhost/{built}:dev", f"localhost/truecast-{name}:{version_of(of)}"]
            subprocess.run([cluster.folder / "ctr", "images", "tag", "--force", *names], check=True)
    values = ["--reset-values", "--values", tree / "scripts/cluster/values.yaml", "--set=operator.replicas=1"]
    values += ["--set=operator.image.tag=", "--set=runtime.images.vllmCpu.tag="]
    cluster.helm("upgrade", "--install", "truecast", chart, *values, "--take-ownership", "--wait")
    until(lambda: (pod := leader(cluster)) and pod["spec"]["containers"][0]["image"].endswith(version_of(chart)))
    yield version_of(chart)
    cluster.install_chart()


def test_no_request_is_lost_in_an_upgrade_a_broken_edit_and_its_revert(cluster, released, namespace, client):
    model = namespace.model("kept", SPEC)
    model.wait("RolledOut", seconds=300)
    assert model.get()["status"]["image"] == f"localhost/truecast-vllm-cpu:{released}"

    def state():
        spec = ModelSpec.model_validate(model.get()["spec"])  # the API server shows new fields with their defaults
        revision = model.get()["status"]["revisions"][0]
        return model.containers(), spec, namespace.get(SECRET, TENANT_SECRET)["data"], revision

    before = state()
    with load(client, model, concurrency=1, pause=0.5, **REQUEST) as responses:
        # With --reuse-values, Helm takes even the chart's defaults from the release that it replaces.
        cluster.helm("upgrade", "truecast", CHART, "--reuse-values", "--wait")
        model.wait("UpToDate", "False", "UpgradeAvailable")
        wait_for_idle_leader(cluster, client)
        assert state() == before
        assert json.loads(cluster.helm("get", "values", "truecast", "--output=json"))["operator"]["replicas"] == 1

        namespace.kubectl("label", "sm/kept", "team=shop")
        model.patch(access={"apiKeysSecretName": "misspelt"})
        model.wait("RolledOut", "False", "SecretMissing")
        assert model.get()["status"]["revisions"][0]["image"] == before[-1]["image"]
        model.patch(access=None)
        model.wait("RolledOut")
        assert state() == before

        model.patch(schemas=[{"name": "only", "choices": ["b"]}])
        model.wait("RolledOut")
        assert (content(client.chat(model.url, "kept/only")), model.containers()) == ("b", before[0])

        cluster.helm("upgrade", "truecast", CHART, "--reuse-values", "--set=runtime.maxConcurrentUpgrades=1")
        model.wait("UpToDate", seconds=400)
        model.wait("RolledOut")
        newest = model.get()["status"]["revisions"][0]
        until(lambda: responses[-1].json().get("system_fingerprint") == newest["name"])
    assert {json.loads(content(response))["side"] for response in responses} <= {"buy", "sell"}
    assert {response.json()["system_fingerprint"] for response in responses} == {before[-1]["name"], newest["name"]}
    assert newest["image"] == f"localhost/truecast-vllm-cpu:{version_of(CHART)}" != before[-1]["image"]
