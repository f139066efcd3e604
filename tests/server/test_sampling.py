"""A request's sampling settings lie over serving.sampling, and those over the model's generation_config.json."""

import json

import pytest

from tests.support import api
from tests.support.model import model_folder
from tests.support.scripted_engine import ScriptedEngine
from tests.support.threaded_server import ThreadedServer
from truecast.server.failures import StartError
from truecast.server.sampling import default_sampling
from truecast.spec.serving import DefaultSampling

OWN = {"do_sample": True, "temperature": 0.6, "top_p": 0.95, "top_k": 20, "repetition_penalty": 1.05}


class LargeEngine(ScriptedEngine):
    def __init__(self, config):
        super().__init__(config)
        self.capabilities = self.capabilities._replace(batch_size=1024, max_stop_tokens=2)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    for path in model_folder().iterdir():
        if path.name != "generation_config.json":
            (folder / path.name).symlink_to(path.resolve())
    (folder / "generation_config.json").write_text(json.dumps(OWN))
    with ThreadedServer({"model": str(folder), "serving": {"sampling": {"topP": 0.8}}}, LargeEngine) as started:
        yield started


@pytest.mark.parametrize("path", [api.CHAT, api.COMPLETIONS, api.RESPONSES])
@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, (0.6, 0.8, 20, 1.05)),
        ({"temperature": None, "top_k": -1}, (0.6, 0.8, 0, 1.05)),
        ({"temperature": 1, "top_p": 1, "repeat_penalty": 1}, (1, 1, 20, 1)),
    ],
)
def test_each_setting_comes_from_the_nearest_place_that_has_it(server, path, given, expected):
    api.send(server, path, False, **given).raise_for_status()
    sampling = server.engine.requests[-1].sampling
    assert (sampling.temperature, sampling.top_p, sampling.top_k, sampling.repetition_penalty) == expected


def test_the_engines_own_limits_hold(server):
    assert server.scheduler.slots.batch_size == 1024
    assert api.post(server, stop_token_ids=[5, 6]).is_success
    assert api.refusal(api.post(server, stop_token_ids=[5, 6, 7]))["param"] == "stop_token_ids"


@pytest.mark.parametrize(
    ("own", "expected"),
    [
        ({"temperature": None, "top_k": 50.0, "max_new_tokens": 9}, {"top_k": 50}),
        ({"temperature": "hot", "top_p": 7, "top_k": -1}, {"top_k": -1}),
        ({"temperature": float("nan"), "repetition_penalty": 1.1}, {}),
    ],
)
def test_a_setting_of_the_model_that_cannot_be_used_is_left_out(own, expected):
    assert default_sampling(own, DefaultSampling(), {"repetition_penalty"}) == expected


def test_a_setting_of_the_spec_that_the_engine_would_ignore_stops_the_start():
    assert default_sampling({}, DefaultSampling(minP=0), {"min_p"}) == {"min_p": 0}
    with pytest.raises(StartError, match=r"serving\.sampling\.minP"):
        default_sampling({}, DefaultSampling(minP=0.1), {"min_p"})
