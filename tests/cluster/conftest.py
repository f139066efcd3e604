"""One cluster for the whole run."""

import subprocess
from pathlib import Path

import pytest

from tests.cluster.support.client import Client
from tests.cluster.support.cluster import SCRIPTS, Cluster
from tests.cluster.support.namespace import STAND_IN_IMAGE
from tests.cluster.support.provision import cluster_folder


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.cluster)
            item.add_marker(pytest.mark.timeout(900))  # the first one also builds the images


@pytest.fixture(scope="session")
def cluster():
    with cluster_folder() as folder, Cluster.open(folder) as opened:
        yield opened


@pytest.fixture(scope="session")
def client_pod(cluster):
    with cluster.new_namespace("client") as home:
        yield Client.start_pod(home)


@pytest.fixture
def client(client_pod):
    """Sends HTTP requests from a pod. Each test gets a new connection, because one test restarts the API server."""
    with client_pod.another() as opened:
        yield opened


@pytest.fixture(scope="session")
def stand_in(cluster):
    """The spec of a model that takes a fake GPU, and whose pod is ready within a second."""
    context = Path(__file__).with_name("stand_in")
    build = [SCRIPTS / "image.sh", cluster.folder, "truecast-stand-in", context / "Dockerfile", context]
    subprocess.run(build, check=True)
    return {
        "model": "org/model",
        "pod": {
            "image": STAND_IN_IMAGE,
            "resources": {"requests": {"cpu": "20m", "memory": "32Mi", "ephemeral-storage": "0"}},
        },
    }


@pytest.fixture(scope="session")
def vllm_image(cluster):
    subprocess.run([SCRIPTS / "vllm.sh", cluster.folder], check=True)


@pytest.fixture
def namespace(cluster):
    with cluster.new_namespace("test") as created:
        yield created


@pytest.fixture(scope="module")
def module_namespace(cluster, request):
    with cluster.new_namespace(request.path.stem.removeprefix("test_").replace("_", "-")) as created:
        yield created
