"""Finding a model's folder, and keeping it at one version. The real library talks to a stand-in for the hub."""

import hashlib
import json
import random
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import pytest
from huggingface_hub import constants

from truecast.server.failures import Reason, StartError
from truecast.server.weights import Weights
from truecast.spec.adapters import Adapter
from truecast.spec.resource import ModelSpec

DATA = {"config.json", "model.safetensors", "adapter_config.json", "adapter_model.safetensors"}
REPOSITORY = [*DATA, "modeling.py", "pytorch_model.bin", "original/model.safetensors", "README.md"]
FIRST, SECOND = "a" * 40, "b" * 40
MODEL = ModelSpec(model="maker/model")


class Hub(BaseHTTPRequestHandler):
    """Every repository has the same files at every commit, and each file holds its commit."""

    def do_GET(self):
        hub, path = self.server, self.path.partition("?")[0]
        hub.asked.append(path)
        commit = next((each for each in (FIRST, SECOND) if each in path), hub.main)
        headers = {
            "X-Repo-Commit": commit,
            "ETag": hashlib.sha1(f"{commit}{path.rpartition('/')[2]}".encode()).hexdigest(),
        }
        listing = {"id": "maker/model", "sha": commit, "siblings": [{"rfilename": name} for name in hub.files]}
        body = (json.dumps(listing) if path.startswith("/api/") else commit).encode()
        errors = [("X-Error-Code", "RepoNotFound")] if hub.status == 401 else []
        self.send_response(hub.status)
        for name, value in {**headers, "Content-Length": len(body)}.items() if hub.status == 200 else errors:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.main, server.status, server.asked, server.files = FIRST, 200, [], REPOSITORY
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", url)
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        settings = {"ENDPOINT": url, "HUGGINGFACE_CO_URL_TEMPLATE": template, "HF_HUB_CACHE": tmp_path / "hub"}
        for name, value in (settings | {"HF_HUB_OFFLINE": False}).items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setattr(huggingface_hub.file_download, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def model(tmp_path):
    (tmp_path / "model").mkdir()
    return tmp_path / "model"


def with_draft(name, **spec):
    tuning = {"speculation": {"method": "Eagle3", "draftModel": name}}
    return ModelSpec.model_validate({"model": "maker/model", "tuning": tuning, **spec})


def reason_of(fetch, *arguments):
    with pytest.raises(StartError) as raised:
        fetch(*arguments)
    return raised.value.reason


@pytest.mark.parametrize(("trusted", "files"), [(False, DATA), (True, DATA | {"modeling.py"})])
def test_a_draft_model_is_downloaded_with_the_models_filter(model, trusted, files):
    spec = with_draft("maker/draft", trustRemoteCode=trusted)
    for folder in (Weights().draft_model(spec, model), Weights().model(spec)):
        assert {path.name for path in folder.iterdir()} == files


def test_the_models_revision_is_not_applied_to_the_draft_model(model, hub):
    Weights().draft_model(with_draft("maker/draft", revision="v2"), model)
    assert hub.asked and not any("v2" in path for path in hub.asked)


@pytest.mark.parametrize(("name", "place"), [("../eagle", "eagle"), ("drafts/eagle", "model/drafts/eagle")])
def test_a_relative_path_starts_at_the_models_folder(tmp_path, model, hub, name, place):
    (tmp_path / place).mkdir(parents=True)
    (tmp_path / place / "config.json").touch()
    assert Weights().draft_model(with_draft(name), model) == tmp_path / place
    assert not hub.asked


@pytest.mark.parametrize(("name", "cause"), [("../absent", "is not a folder"), ("../model", "has no config.json")])
def test_a_folder_without_a_model_is_reported_and_not_looked_up_on_the_hub(model, hub, name, cause):
    with pytest.raises(StartError, match=f"{name} {cause}") as raised:
        Weights().draft_model(with_draft(name), model)
    assert raised.value.reason is Reason.MODEL_NOT_FOUND
    assert not hub.asked


@pytest.mark.parametrize("tuning", [{}, {"speculation": {"method": "NGram"}}])
def test_without_eagle_there_is_no_draft_model(model, tuning):
    assert Weights().draft_model(ModelSpec.model_validate({"model": "a/b", "tuning": tuning}), model) is None


def test_the_pinned_commits_are_fetched_after_their_branch_has_moved(hub, tmp_path):
    def commits(weights):
        spec, adapter = with_draft("maker/draft"), Adapter(name="legal", model="maker/legal", revision="v1")
        folders = (weights.model(spec), weights.draft_model(spec, tmp_path), weights.adapter(adapter))
        return {(folder / "config.json").read_text() for folder in folders}

    assert commits(first := Weights()) == {FIRST}
    assert first.versions == dict.fromkeys(("maker/model", "maker/draft", "maker/legal@v1"), FIRST)
    hub.main = SECOND
    shutil.rmtree(tmp_path / "hub")
    assert (commits(Weights(first.versions)), commits(Weights())) == ({FIRST}, {SECOND})


@pytest.mark.parametrize(("status", "reason"), [(503, Reason.DOWNLOAD_FAILED), (401, Reason.MODEL_NOT_FOUND)])
def test_a_failing_hub_never_yields_an_old_branch_from_the_cache(hub, status, reason):
    (first := Weights()).model(MODEL)
    hub.main, hub.status = SECOND, status
    assert reason_of(Weights().model, MODEL) is reason
    assert Weights(first.versions).model(MODEL).name == FIRST


def test_an_interrupted_download_is_no_fault_of_the_model_while_the_hub_is_down(hub):
    for file in (first := Weights()).model(MODEL).glob("*.safetensors"):
        file.unlink()
    hub.status = 503
    assert reason_of(Weights(first.versions).model, MODEL) is Reason.DOWNLOAD_FAILED


def test_a_folder_keeps_its_version_when_it_is_copied_and_not_when_its_model_changes(model, tmp_path):
    data, spec = bytearray(random.Random(0).randbytes(20_000_000)), ModelSpec(model=str(model))
    (model / "config.json").write_text("{}")
    (model / "model.safetensors").write_bytes(data)
    (first := Weights()).model(spec)
    pinned = Weights(first.versions)

    shutil.copytree(model.rename(tmp_path / "old"), model, copy_function=shutil.copyfile)
    for note in ("results.json", "eval_config.json", "token_counts.csv", "plot.py", "training_args.bin"):
        (model / note).write_text("{}")
    assert pinned.model(spec) == model
    (model / "chat_template.jinja").write_text("other")
    assert reason_of(pinned.model, spec) is Reason.WEIGHTS_CHANGED
    (model / "chat_template.jinja").unlink()
    data[7_000_000:7_100_000] = bytes(100_000)  # one small tensor
    (model / "model.safetensors").write_bytes(data)
    assert reason_of(pinned.model, spec) is Reason.WEIGHTS_CHANGED


class TestGguf:
    PARTS = ("q8/m[1]-00001-of-00002.gguf", "q8/m[1]-00002-of-00002.gguf")

    def spec(self, model="maker/model", **fields):
        return ModelSpec.model_validate({"model": str(model), "engine": "LlamaCpp", **fields})

    def test_only_the_chosen_parts_are_downloaded_and_a_pinned_commit_needs_no_hub(self, hub):
        hub.files = [*REPOSITORY, "m-q4.gguf", *self.PARTS]
        weights, spec = Weights(), self.spec(modelFile=self.PARTS[0])
        first = weights.model(spec)
        assert sorted(first.parents[1].rglob("*.*")) == [first.parents[1] / part for part in self.PARTS]
        assert Weights().model(self.spec(f"hf://maker/model/{self.PARTS[1]}")) == first
        with pytest.raises(StartError, match=r"maker/model has several models; set spec\.modelFile to one of m-q4"):
            Weights().model(self.spec())
        hub.main, hub.status = SECOND, 503
        assert Weights(weights.versions).model(spec) == first
        assert reason_of(Weights().model, spec) is Reason.DOWNLOAD_FAILED

    @pytest.mark.parametrize("inside", ["", "models"])
    def test_a_folder_or_an_image_is_pinned_to_the_chosen_file_alone(self, model, inside):
        (model / inside).mkdir(exist_ok=True)
        file = model / inside / "m.gguf"
        file.write_bytes(b"one")
        weights, spec = Weights(), self.spec(model, modelFile="m.gguf")
        assert weights.model(spec) == Weights().model(self.spec(model)) == Weights().model(self.spec(file)) == file
        file.with_name("other.gguf").write_bytes(b"other")
        assert Weights(weights.versions).model(spec) == file
        file.write_bytes(b"two")
        assert reason_of(Weights(weights.versions).model, spec) is Reason.WEIGHTS_CHANGED
