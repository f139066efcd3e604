"""`truecast serve` on SGLang, with a real adapter. A start is costly, so the tests share a server and run in order."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

from tests.cluster.support.polling import until
from tests.support import api
from tests.support.model import model_folder
from tests.support.server import ServerProcess, manifest

PROMPT = list(range(1000, 1012))
ADAPTED = "model.layers.0.self_attn.o_proj"


def spec(**adapters):
    return {
        "model": str(model_folder()),
        "engine": "SGLang",
        "gpus": 0,
        "tuning": {"lora": {"maxRank": 8, "maxPerBatch": 1}, "contextLength": 128},
        "serving": {"onOverride": "Keep"},
        "adapters": [{"name": name, "model": str(folder)} for name, folder in adapters.items()],
    }


def write_adapter(folder, width=576, height=576, **settings):
    """A random one for the test model's first output projection, whose shape is the default."""
    torch.manual_seed(0)
    halves = {"A": torch.randn(4, width) / 4, "B": torch.randn(height, 4) / 4}
    folder.mkdir(exist_ok=True)
    weights = {f"base_model.model.{ADAPTED}.lora_{half}.weight": each for half, each in halves.items()}
    save_file(weights, folder / "adapter_model.safetensors")
    config = {"peft_type": "LORA", "r": 4, "lora_alpha": 8, "target_modules": ["o_proj"]}
    (folder / "adapter_config.json").write_text(json.dumps(config | settings))
    return folder


@pytest.fixture(scope="module")
def adapter(tmp_path_factory):
    return write_adapter(tmp_path_factory.mktemp("adapter"))


@pytest.fixture(scope="module")
def expected(adapter):
    """What `best` must give for the base model and for the adapter, from Transformers and merged weights."""
    model = AutoModelForCausalLM.from_pretrained(model_folder(), dtype=torch.float32).requires_grad_(False)

    def scores():
        return model(torch.tensor([PROMPT])).logits[0, -1].log_softmax(dim=0).topk(3).values.tolist()

    base = scores()
    down, up = (each for _, each in sorted(load_file(adapter / "adapter_model.safetensors").items()))
    model.get_submodule(ADAPTED).weight += 2 * up @ down
    adapted = scores()
    assert adapted != pytest.approx(base, abs=0.05)
    return [pytest.approx(each, abs=0.005) for each in (base, adapted)]


@pytest.fixture(scope="module")
def server(adapter):
    with ServerProcess(spec(first=adapter)) as started:
        yield started


def complete(server, model):
    return api.post(server, api.COMPLETIONS, model=model, prompt=PROMPT, max_tokens=1, logprobs=3, temperature=0)


def best(server, model):
    (choice,) = complete(server, model).raise_for_status().json()["choices"]
    return sorted(choice["logprobs"]["top_logprobs"][0].values(), reverse=True)


def test_an_adapter_is_applied_to_its_own_requests_and_not_to_those_beside_them(server, expected):
    for _ in range(2):  # the second time, the prefix cache has the prompt
        with ThreadPoolExecutor() as threads:
            assert list(threads.map(lambda name: best(server, name), ["orders", "first"])) == expected


def test_adapters_come_and_go_and_a_bad_one_hurts_no_other(server, adapter, expected, tmp_path):
    bad = {
        "wide": write_adapter(tmp_path / "wide", width=1024),
        "tall": write_adapter(tmp_path / "tall", height=1024),
        "cut": write_adapter(tmp_path / "cut"),
        "scaled": write_adapter(tmp_path / "scaled", use_rslora=True),
    }
    (bad["cut"] / "adapter_model.safetensors").write_bytes(b"\0" * 100)

    server.manifest.write_text(json.dumps(manifest(spec(**bad, second=adapter))))
    until(lambda: complete(server, "second").is_success)
    assert [complete(server, name).status_code for name in ("first", *bad)] == [404] * 5
    assert [best(server, "orders"), best(server, "second")] == expected
    refused = api.client.get(f"{server.url}/readyz").json()["refusedAdapters"]
    assert refused.keys() == bad.keys()
    assert "columns" in refused["wide"] and "shape" in refused["tall"] and "use_rslora" in refused["scaled"]


def test_no_penalty_bias_or_temperature_moves_a_log_probability(server):
    def scores(**fields):
        response = api.post(server, api.COMPLETIONS, prompt="a a a a", max_tokens=2, logprobs=3, top_k=1, **fields)
        return response.json()["choices"][0]["logprobs"]["top_logprobs"]

    plain = scores(temperature=0)
    for moved in (scores(temperature=2), scores(presence_penalty=-1), scores(logit_bias={"253": 2})):
        assert moved == [pytest.approx(each, abs=0.001) for each in plain]


def test_what_it_cannot_do_is_refused_by_name(server):
    assert api.refusal(api.post(server, allowed_token_ids=[5]))["param"] == "allowed_token_ids"


def test_the_longest_prompt_that_the_server_admits_is_served(server):
    length = api.client.get(f"{server.url}/v1/models").json()["data"][0]["max_model_len"]
    assert length == 128 - 5
    assert api.post(server, api.COMPLETIONS, prompt=[100] * (length - 1), max_tokens=1).is_success


def test_ctrl_c_lets_a_stream_finish_and_leaves_no_process(server):
    family = psutil.Process(server.process.pid).children(recursive=True)
    assert any(each.name().startswith("sglang::") for each in family)
    with ThreadPoolExecutor(1) as pool:
        stream = pool.submit(api.ask, server, stream=True, regex="([0-9]\n){8}")
        until(lambda: server.metric("truecast_requests_in_flight"))
        # A terminal signals every process of the server's group.
        for pid in (server.process.pid, *(each.pid for each in family)):
            if os.getpgid(pid) == os.getpgid(0):
                os.kill(pid, signal.SIGINT)
        assert stream.result().finish == "stop"
    assert server.process.wait(60) == 0
    until(lambda: all(not each.is_running() or each.status() == psutil.STATUS_ZOMBIE for each in family))
