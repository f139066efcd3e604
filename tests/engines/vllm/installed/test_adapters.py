"""A real adapter on real vLLM. The tests share one server, and run in order."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import torch
from safetensors.torch import load_file, save_file

from tests.cluster.support.polling import until
from tests.support.adapter import train_adapter
from tests.support.model import model_folder
from tests.support.server import ServerProcess, manifest

PETS = ["dog", "parrot"]
PET = {"type": "object", "properties": {"pet": {"enum": PETS}}, "required": ["pet"]}
TOOL = {"type": "function", "function": {"name": "adopt", "parameters": PET}}


def spec(**adapters):
    return {
        "model": str(model_folder()),
        "engine": "VLLM",
        "gpus": 0,
        "tuning": {"lora": {"maxRank": 8}, "contextLength": 1024},
        "serving": {"schemaInPrompt": False},
        "schemas": [{"name": "pet", "jsonSchema": json.dumps(PET)}],
        "adapters": [{"name": name, "model": str(folder)} for name, folder in adapters.items()],
    }


@pytest.fixture(scope="module")
def adapter(tmp_path_factory):
    return train_adapter(tmp_path_factory.mktemp("adapter"))


@pytest.fixture(scope="module")
def server(adapter):
    with ServerProcess(spec(birds=adapter)) as started:
        yield started


def post(server, model, **fields):
    turns = [{"role": "user", "content": "I have a dog. Which pet do I have?"}]
    body = {"model": model, "messages": turns, "temperature": 0, "max_tokens": 40, **fields}
    return httpx.post(f"{server.url}/v1/chat/completions", json=body, timeout=120)


def pet(server, model, **fields):
    message = post(server, model, **fields).raise_for_status().json()["choices"][0]["message"]
    text = message["content"] or message["tool_calls"][0]["function"]["arguments"]
    return json.loads(text)["pet"] if text.startswith("{") else text.split()[-1]


@pytest.mark.parametrize(
    ("suffix", "fields"),
    [
        ("/pet", {}),
        ("", {"structured_outputs": {"json": PET}}),
        ("", {"structured_outputs": {"choice": ["You have a dog", "parrot"]}}),
        ("", {"structured_outputs": {"regex": "You have a dog|parrot"}}),
        ("", {"structured_outputs": {"grammar": 'root ::= "You have a dog" | "parrot"'}}),
        ("", {"tools": [TOOL], "tool_choice": "required", "parallel_tool_calls": False}),
    ],
    ids=["declared", "schema", "choice", "regex", "grammar", "tool"],
)
def test_the_adapter_changes_its_own_answers_and_not_those_in_the_same_batch(server, suffix, fields):
    with ThreadPoolExecutor() as threads:
        answers = threads.map(lambda name: pet(server, name + suffix, **fields), ["orders", "birds"])
        assert list(answers) == ["dog", "parrot"]


def test_adapters_come_and_go_without_a_restart_and_a_bad_one_hurts_no_other(server, adapter, tmp_path):
    other_base = shutil.copytree(adapter, tmp_path / "other-base")
    weights = load_file(other_base / "adapter_model.safetensors")
    doubled = {name: torch.cat([each, each], dim=int("lora_A" in name)) for name, each in weights.items()}
    save_file(doubled, other_base / "adapter_model.safetensors")
    cut = shutil.copytree(adapter, tmp_path / "cut")
    (cut / "adapter_model.safetensors").write_bytes(b"\0" * 100)

    server.manifest.write_text(json.dumps(manifest(spec(other=other_base, cut=cut, aviary=adapter))))
    until(lambda: post(server, "aviary/pet").is_success)
    assert (pet(server, "aviary/pet"), pet(server, "orders/pet")) == ("parrot", "dog")
    assert [post(server, name).status_code for name in ("birds", "other", "cut")] == [404] * 3
    assert httpx.get(f"{server.url}/readyz").json()["refusedAdapters"].keys() == {"other", "cut"}
    assert "Invocation of" not in server.log  # a call that raises would leave the replies of other ranks unread
