"""`truecast serve` and `truecast doctor` on vLLM, as processes."""

import json
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from pathlib import Path

import psutil
import pytest
from vllm import AsyncEngineArgs

from tests.doctor.test_command import verdicts
from tests.support import api
from tests.support.model import model_folder
from tests.support.server import TRUECAST, ServerProcess
from tests.support.waiting import eventually
from truecast.engines.interface import EngineConfig, EngineError
from truecast.engines.vllm.engine import VllmEngine
from truecast.profiles.table import PROFILES, EngineName
from truecast.spec.tuning import Tuning

STUB = Path(__file__).parents[3] / "stand_ins/vllm_stub"


def spec(**tuning):
    return {"model": str(model_folder()), "engine": "VLLM", "gpus": 0, "tuning": tuning}


def failed_start(tmp_path, **variables):
    server = ServerProcess(spec(), PYTHONPATH=STUB, TRUECAST_TERMINATION_LOG=tmp_path / "left", **variables).start()
    try:
        assert server.process.wait(280) == 1, server.log
    finally:
        server.__exit__()
    return json.loads((tmp_path / "left").read_text())


def test_speculation_changes_no_answer_and_ctrl_c_lets_a_stream_finish():
    text = "one two three four five six. " * 6
    with ServerProcess(spec(speculation={"method": "NGram"})) as server:
        repeat = {"messages": [{"role": "user", "content": f"Repeat: {text}"}], "temperature": 0}
        assert api.ask(server, regex=text, **repeat).content == text
        assert api.refusal(api.post(server, min_p=0.1))["param"] == "min_p"
        family = psutil.Process(server.process.pid).children(recursive=True)
        with ThreadPoolExecutor(1) as pool:
            stream = pool.submit(api.ask, server, stream=True, regex="([0-9]\n){20}")
            while not server.metric("truecast_requests_in_flight"):
                assert not stream.done()
            # A terminal signals every process of the server's group.
            for pid in (server.process.pid, *(each.pid for each in family)):
                if os.getpgid(pid) == os.getpgid(0):
                    os.kill(pid, signal.SIGINT)
            assert stream.result().finish == "stop"
        assert server.process.wait(60) == 0
        assert not psutil.wait_procs([each for each in family if each.is_running()], timeout=30)[1]


async def test_the_engine_ends_when_its_server_is_killed():
    with ServerProcess(spec(), PYTHONPATH=STUB) as server:
        (core,) = (each for each in psutil.Process(server.process.pid).children() if each.name().startswith("VLLM::"))
        server.process.kill()
        await eventually(lambda: not core.is_running() or core.status() == psutil.STATUS_ZOMBIE, seconds=20)


def test_the_cause_of_a_failed_load_reaches_the_operator(tmp_path):
    left = failed_start(tmp_path, STUB_LOAD_ERROR="CUDA out of memory. Tried to allocate 2 GiB")
    assert left["reason"] == "ModelLoadFailed" and "CUDA out of memory" in left["message"]


def test_a_server_does_not_start_without_the_plug_in(tmp_path):
    assert "add truecast to it" in failed_start(tmp_path, VLLM_PLUGINS="stub")["message"]


def test_the_doctor_finds_the_installed_engine_and_passes_it():
    command = [TRUECAST, "doctor", "--model", model_folder(), "--gpus", "0"]
    variables = os.environ | {"PYTHONPATH": str(STUB), "STUB_STEP_SECONDS": "0.002"}
    result = subprocess.run(command, env=variables, capture_output=True, text=True)
    passed = {name for name, verdict in verdicts(result.stdout).items() if verdict == "ok"}
    wanted = {
        "versions",
        "vLLM",
        "plug-in",
        "model",
        "schema",
        "sampling",
        "drafts",
        "cache hit",
        "statistics",
        "abort",
    }
    assert (passed, result.returncode) == (wanted, 0), result.stdout + result.stderr


@pytest.mark.parametrize(
    ("gpus", "options", "message"),
    [(1, {}, "set spec.gpus to 0"), (0, {"--enforce-eager": True}, "did you mean enforce_eager")],
)
def test_a_mistake_in_the_spec_is_explained_before_the_engine_starts(gpus, options, message):
    with pytest.raises(EngineError, match=message):
        VllmEngine(EngineConfig(model_folder(), gpus, Tuning.model_validate({"engineOptions": options})))


def test_every_option_that_names_a_class_or_a_plug_in_is_reserved():
    rules = PROFILES[EngineName.VLLM].options
    names = [field.name for field in fields(AsyncEngineArgs) if field.name.endswith(("_cls", "_plugin"))]
    assert names
    for name in names:
        with pytest.raises(ValueError, match="runs code"):
            rules.check({name: "a.B"})
