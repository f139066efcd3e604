"""What a server does between its process's start and saying that it is ready."""

import logging
import threading
import time

import httpx
import pytest

from tests.support.model import model_folder
from tests.support.orders import SCHEMAS
from tests.support.scripted_engine import ScriptedEngine
from tests.support.threaded_server import ThreadedServer
from truecast.engines.interface import EngineError
from truecast.engines.transformers import engine as transformers_engine
from truecast.server.failures import StartError
from truecast.server.weights import Weights

pytestmark = [pytest.mark.model, pytest.mark.slow]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_the_steps_overlap_and_the_warm_up_leaves_no_trace(monkeypatch, caplog):
    """Each step here waits for the one that must run beside it, so a server that took them in turn would not start."""
    imported, engines, download = threading.Event(), [], Weights.model

    class Slow(ScriptedEngine):
        @staticmethod
        def import_libraries(*_):
            imported.set()

        def __init__(self, config):
            super().__init__(config)
            engines.append(self)
            config.on_vocabulary(self.vocabulary)
            wait_until(lambda: registry.get_sample_value("truecast_grammar_compile_seconds_count") == 1)

    monkeypatch.setattr(transformers_engine, "TransformersEngine", Slow)
    monkeypatch.setattr(Weights, "model", lambda *given: imported.wait(120) and download(*given))
    server = ThreadedServer({"model": str(model_folder()), "schemas": SCHEMAS[:1]})
    server._server._make_engine, registry = None, server._server._registry
    with caplog.at_level(logging.WARNING, "truecast"), server:
        seconds = httpx.get(f"{server.url}/readyz").json()["startSeconds"]
        assert list(seconds) == ["Importing", "Downloading", "Loading", "Compiling", "Warming"]
        assert seconds == {name: server.metric("truecast_start_phase_seconds", phase=name) for name in seconds}
        warm_up = engines[0].requests[-1]
        assert warm_up.constrained and warm_up.cache_salt and "assistant" in warm_up.prompt
        assert server.metric("truecast_grammar_compile_seconds_count") == 1
        for name in ("requests_total", "prompt_tokens_total", "time_to_first_token_seconds_count"):
            assert server.metric(f"truecast_{name}") == 0
    assert not [record for record in caplog.records if record.name.startswith("truecast")]


def test_kernels_reach_the_next_pod_unless_a_start_fails_with_them(tmp_path, monkeypatch):
    (cache := tmp_path / "cache").mkdir()
    spec, found = {"model": str(model_folder()), "engine": "VLLM", "gpus": 0}, []

    def pod(home, make_engine):
        monkeypatch.setenv("HOME", str(tmp_path / home))
        return ThreadedServer(spec, make_engine, disk_cache=cache, kernels_key="key", revision="r1")

    def compiles(config):
        (tmp_path / "first/.cache/vllm").mkdir(parents=True)
        (tmp_path / "first/.cache/vllm/kernel").write_text("code")
        return ScriptedEngine(config)

    def fails(_):
        found.append((tmp_path / "second/.cache/vllm/kernel").read_text())
        raise EngineError("an illegal instruction")

    with pod("first", compiles) as server:
        wait_until((cache / "kernels/r1").exists)
        assert len(server.engine.requests) == 1
    with pytest.raises(StartError, match="illegal instruction"), pod("second", fails):
        pass
    assert (found, (cache / "kernels/r1").exists()) == (["code"], False)
