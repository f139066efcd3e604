"""`truecast serve ORG/MODEL`."""

import httpx
import pytest

from tests.support import api
from tests.support import server as processes
from tests.support.model import model_folder
from truecast.profiles.profile import EngineProfile
from truecast.server.defaults import choose_engine, default_resource, names_a_manifest
from truecast.server.failures import StartError


@pytest.mark.parametrize(
    ("installed", "has_gpu", "is_cpu_build", "chosen"),
    [
        ("tensorrt_llm vllm", True, False, ("TensorRTLLM", 1)),
        ("vllm", True, False, ("VLLM", 1)),
        ("vllm", False, True, ("VLLM", 0)),
        ("vllm", False, False, ("Transformers", 0)),
        ("tensorrt_llm", False, True, ("Transformers", 0)),
        ("", True, False, ("Transformers", 0)),
    ],
)
def test_the_engine_is_installed_and_fits_the_machine(monkeypatch, installed, has_gpu, is_cpu_build, chosen):
    monkeypatch.setattr(EngineProfile, "is_installed", property(lambda profile: profile.package in installed.split()))
    assert choose_engine(has_gpu=has_gpu, is_cpu_build=is_cpu_build) == chosen


def test_a_file_or_a_missing_yaml_is_a_manifest_and_anything_else_is_a_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "manifest").touch()
    (tmp_path / "weights.json").mkdir()
    assert all(map(names_a_manifest, ["manifest", "examples/mispelt.yaml", "A.YML"]))
    assert not any(map(names_a_manifest, ["Qwen/Qwen2.5-0.5B", "weights.json", "./gone", "s3://a/b", "x" * 5000]))


def test_a_bad_location_is_refused_by_its_cause():
    with pytest.raises(StartError, match="s3://BUCKET/PATH"):
        default_resource("azure://a/b")


@pytest.mark.slow
@pytest.mark.model
def test_a_folder_is_served_under_the_name_that_was_given():
    name = str(model_folder())
    with processes.ServerProcess(name) as server:
        assert [each["id"] for each in httpx.get(f"{server.url}/v1/models").json()["data"]] == [name]
        assert api.ask(server, model=name, guided_choice=["fine"]).content == "fine"
