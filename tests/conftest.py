"""Servers that many tests share, and the markers that follow from what a test uses."""

import os
from pathlib import Path

import pytest

from tests.support.model import model_folder
from tests.support.orders import SCHEMAS
from tests.support.prerequisites import unavailable
from tests.support.server import ServerProcess
from truecast.profiles.table import PROFILES, EngineName

os.environ["VLLM_NO_USAGE_STATS"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "true"  # or DSPy downloads a list of models

# A test gets the marker if it uses a fixture of that name, or if its module imports that name.
MARKERS = {
    "model": {"real_server"},
    "tools": {"browser", "helm", "minio", "redis", "real_templates", "RedisServer", "promtool"},
    "slow": {"ServerProcess", "ThreadedServer", "WorkerPool", "compilers", "release_tree", "tiny_model"},
}

# vLLM is installed in a separate virtual environment, in which `make test-vllm` runs these tests.
collect_ignore = [] if PROFILES[EngineName.VLLM].is_installed else ["engines/vllm/installed"]
collect_ignore += [] if PROFILES[EngineName.SGLANG].is_installed else ["engines/sglang/installed"]
collect_ignore += [] if PROFILES[EngineName.LLAMA_CPP].is_installed else ["engines/llama_cpp"]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        used = {*item.fixturenames, *vars(item.module)}
        for marker, names in MARKERS.items():
            if not names.isdisjoint(used):
                item.add_marker(marker)


@pytest.fixture(scope="session")
def real_server():
    """`truecast serve` with the real model, as the model `orders`."""
    with ServerProcess({"model": str(model_folder()), "engine": "Transformers", "schemas": SCHEMAS}) as server:
        yield server


@pytest.fixture(scope="session")
def _scripted_server():
    from tests.support.threaded_server import ThreadedServer  # imports torch, which most tests do not need

    with ThreadedServer({"model": str(model_folder()), "schemas": SCHEMAS, "servedNames": ["shop/clerk"]}) as server:
        yield server


@pytest.fixture
def server(_scripted_server):
    """A server for the model `orders` with a scripted engine, which is reset for each test."""
    _scripted_server.engine.reset()
    return _scripted_server


@pytest.fixture
def real_templates():
    if not (Path(__file__).parents[1] / ".tools/templates").exists():
        unavailable("the folder of real chat templates", "run `make tools`")
