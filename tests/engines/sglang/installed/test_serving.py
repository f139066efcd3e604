"""`truecast serve` on SGLang, with a real adapter. A start is costly, so the tests share a server and run in order."""

import json
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import torch
from safetensors.torch import load_file, save_file

from tests.cluster.support.polling import until
from tests.support import api
from tests.support.adapter import train_adapter
from tests.support.model import model_folder
from tests.support.server import ServerProcess, manifest

QUESTION = [{"role": "user", "content": "I have a dog. Which pet do I have?"}]


def spec(**adapters):
    return {
        "model": str(model_folder()),
        "engine": "SGLang",
        "gpus": 0,
        "tuning": {"lora": {"maxRank": 8, "maxPerBatch": 1}, "contextLength": 256},
        "serving": {"onOverride": "Keep"},
        "adapters": [{"name": name, "model": str(folder)} for name, folder in adapters.items()],
    }


@pytest.fixture(scope="module")
def adapter(tmp_path_factory):
    return train_adapter(tmp_path_factory.mktemp("adapter"))


@pytest.fixture(scope="module")
def server(adapter):
    with ServerProcess(spec(birds=adapter)) as started:
        yield started


def ask_for_a_pet(server, model):
    return api.post(server, model=model, messages=QUESTION, regex="You have a dog|parrot", temperature=0)


def pet(server, model):
    return ask_for_a_pet(server, model).raise_for_status().json()["choices"][0]["message"]["content"].split()[-1]


def test_an_adapter_changes_its_own_answers_and_not_those_beside_them(server):
    with ThreadPoolExecutor() as threads:
        assert list(threads.map(lambda name: pet(server, name), ["orders", "birds"])) == ["dog", "parrot"]


def test_adapters_come_and_go_and_a_bad_one_hurts_no_other(server, adapter, tmp_path):
    wide, cut, scaled = (shutil.copytree(adapter, tmp_path / name) for name in ("wide", "cut", "scaled"))
    weights = load_file(wide / "adapter_model.safetensors")
    doubled = {name: torch.cat([each, each], dim=int("lora_A" in name)) for name, each in weights.items()}
    save_file(doubled, wide / "adapter_model.safetensors")
    (cut / "adapter_model.safetensors").write_bytes(b"\0" * 100)
    settings = json.loads((adapter / "adapter_config.json").read_text())
    (scaled / "adapter_config.json").write_text(json.dumps(settings | {"use_rslora": True}))

    server.manifest.write_text(json.dumps(manifest(spec(wide=wide, cut=cut, scaled=scaled, aviary=adapter))))
    until(lambda: ask_for_a_pet(server, "aviary").is_success)
    assert [ask_for_a_pet(server, name).status_code for name in ("birds", "wide", "cut", "scaled")] == [404] * 4
    assert (pet(server, "aviary"), pet(server, "orders")) == ("parrot", "dog")
    refused = api.client.get(f"{server.url}/readyz").json()["refusedAdapters"]
    assert refused.keys() == {"wide", "cut", "scaled"} and "use_rslora" in refused["scaled"]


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
    assert length == 256 - 5
    assert api.post(server, api.COMPLETIONS, prompt=[100] * (length - 1), max_tokens=1).is_success


def test_ctrl_c_lets_a_stream_finish_and_leaves_no_process(server):
    family = psutil.Process(server.process.pid).children(recursive=True)
    assert any(each.name().startswith("sglang::") for each in family)
    with ThreadPoolExecutor(1) as pool:
        stream = pool.submit(api.ask, server, stream=True, regex="([0-9]\n){20}")
        until(lambda: server.metric("truecast_requests_in_flight"))
        # A terminal signals every process of the server's group.
        for pid in (server.process.pid, *(each.pid for each in family)):
            if os.getpgid(pid) == os.getpgid(0):
                os.kill(pid, signal.SIGINT)
        assert stream.result().finish == "stop"
    assert server.process.wait(60) == 0
    until(lambda: all(not each.is_running() or each.status() == psutil.STATUS_ZOMBIE for each in family))
