"""Choosing, replacing and refusing adapters, with a scripted engine that records them."""

import hashlib
import json
import math

import httpx
import pytest
import torch

from tests.cluster.support.polling import until
from tests.support import adapter
from tests.support.model import model_folder
from tests.support.scripted_engine import ScriptedEngine
from tests.support.threaded_server import ThreadedServer
from truecast.server import hub, reloading
from truecast.server.failures import StartError
from truecast.spec.adapters import adapters_file
from truecast.spec.release import revision_file

pytestmark = pytest.mark.model

ADAPTERS_FILE = adapters_file("first")
SPEC = {"engine": "VLLM", "gpus": 0, "tuning": {"lora": {"maxRank": 8}}, "serving": {"requestTimeoutSeconds": 3}}


class RecordingEngine(ScriptedEngine):
    def reset(self):
        super().reset()
        self.loaded, self.used = set(), None

    async def load_adapter(self, adapter):
        self.loaded.add(adapter)

    async def unload_adapter(self, adapter):
        self.loaded.remove(adapter)

    def generate(self, request):
        self.used = request.adapter
        return super().generate(request)


def write_adapter(folder, files=(), **settings):
    """`files` replace the adapter's own, or with None remove them."""
    adapter.write_adapter(folder, **settings)
    for name, text in dict(files).items():
        (folder / name).unlink() if text is None else (folder / name).write_text(text)
    return str(folder)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    (folder / "schemas.json").write_text(json.dumps({"schemas": [{"name": "word", "choices": ["a"]}]}))
    for name in (ADAPTERS_FILE, revision_file("first")):
        (folder / name).write_text("{}")
    return folder


@pytest.fixture(scope="module")
def server(files):
    spec = SPEC | {"model": str(model_folder())}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reloading, "POLL_SECONDS", 0.05)
        with ThreadedServer(spec, RecordingEngine, schemas=files / "schemas.json", revision="first") as started:
            yield started


@pytest.fixture
def declare(server, files):
    def declare(**adapters):
        """Returns the refusals."""
        text = json.dumps({"adapters": [{"name": name, "model": model} for name, model in adapters.items()]})
        (files / "new").write_text(text)
        (files / "new").replace(files / ADAPTERS_FILE)
        digest = hashlib.sha256(text.encode()).hexdigest()
        until(lambda: httpx.get(f"{server.url}/readyz").json()["adaptersDigest"] == digest)
        return httpx.get(f"{server.url}/readyz").json()["refusedAdapters"]

    return declare


def used_for(server, model):
    httpx.post(f"{server.url}/v1/completions", json={"model": model, "prompt": "Hi"}).raise_for_status()
    return server.engine.used


def test_the_models_name_chooses_the_adapter(server, declare, tmp_path):
    assert declare(legal=write_adapter(tmp_path / "legal")) == {}
    assert {used_for(server, name).folder for name in ("legal", "legal/word")} == {tmp_path / "legal"}
    assert {used_for(server, name) for name in ("orders", "orders/word", "")} == {None}
    listed = {each["id"]: each.get("parent") for each in httpx.get(f"{server.url}/v1/models").json()["data"]}
    assert listed == {"orders": None, "orders/word": None, "legal": "orders", "legal/word": "orders"}


def test_an_adapter_is_replaced_only_by_a_good_one_and_is_unloaded_after_its_requests(server, declare, tmp_path):
    declare(legal=write_adapter(tmp_path / "first"))
    first = used_for(server, "legal")
    assert "is not a folder" in declare(legal=str(tmp_path / "absent"))["legal"]
    assert used_for(server, "legal") == first

    assert declare(legal=write_adapter(tmp_path / "second")) == {}
    assert used_for(server, "legal").number > first.number
    until(lambda: first not in server.engine.loaded)


@pytest.mark.parametrize(
    ("name", "written", "cause"),
    [
        ("a", {"r": 16}, "its rank is 16, and tuning.lora.maxRank is 8"),
        ("a", {"files": {"adapter_config.json": "{"}}, "adapter_config.json"),
        ("a", {"files": {"adapter_model.safetensors": None}}, "has no adapter_model.safetensors"),
        ("a", {"files": {"adapter_model.safetensors": "cut"}}, "adapter_model.safetensors cannot be read"),
        ("a", {"value": math.nan}, "q_proj.lora_A.weight has NaN or infinity"),
        ("a", {"value": -math.inf, "dtype": torch.bfloat16}, "not finite"),
        ("a", {"lora_alpha": math.inf}, "lora_alpha"),
    ],
)
def test_a_refusal_names_its_cause(declare, tmp_path, name, written, cause):
    assert cause in declare(**{name: write_adapter(tmp_path / "adapter", **written)})[name]


def test_any_error_is_a_refusal_and_the_next_adapter_is_loaded(server, declare, tmp_path, monkeypatch):
    def cut_off(*_, **__):
        raise httpx.ReadError("cut off")

    monkeypatch.setattr(hub, "model_info", cut_off)
    refusals = declare(hub="org/adapter", next=write_adapter(tmp_path / "next"))
    assert list(refusals) == ["hub"] and refusals["hub"].startswith("cannot download org/adapter: cut off")
    assert used_for(server, "next").folder == tmp_path / "next"


def test_an_adapter_is_reported_with_its_version_and_refused_in_another(server, declare, files, tmp_path):
    folder = write_adapter(tmp_path / "legal")
    declare(legal=folder)
    versions = httpx.get(f"{server.url}/readyz").json()["adapterWeights"]
    (files / revision_file("first")).write_text(json.dumps({"weights": versions}))
    declare()
    (tmp_path / "legal/adapter_model.safetensors").write_text("retrained")
    assert list(versions) == [folder] and "has changed" in declare(legal=folder)["legal"]


def test_outside_a_cluster_a_bad_adapter_stops_the_start():
    spec = SPEC | {"model": str(model_folder()), "adapters": [{"name": "legal", "model": "/absent"}]}
    with (
        pytest.raises(StartError, match="adapter legal: /absent is not a folder"),
        ThreadedServer(spec, RecordingEngine),
    ):
        pass
