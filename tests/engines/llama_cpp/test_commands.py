"""`serve`, `doctor` and `size` with a GGUF file."""

import json
import re
import signal
import struct

import pytest

from tests.support import api, gguf
from tests.support.command import truecast
from tests.support.server import ServerProcess, manifest
from truecast.server.failures import Reason, StartError
from truecast.server.loading import open_model
from truecast.spec.resource import ModelSpec


def with_value(data, key, value):
    """Replaces a whole number in the header."""
    at = data.index(key) + len(key) + 4
    return data[:at] + struct.pack("<I", value) + data[at + 4 :]


def test_a_file_alone_is_served_with_the_threads_of_the_cpu_limit():
    with ServerProcess(str(gguf.TEST_MODEL), OMP_NUM_THREADS=1) as server:
        messages = [{"role": "user", "content": "What is the capital of France?"}]
        fields = {"model": str(gguf.TEST_MODEL), "messages": messages, "temperature": 0}
        assert api.ask(server, guided_choice=["Lyon", "Paris"], **fields).content == "Paris"
        assert server.logged("llama.cpp is ready")[0]["threads"] == 1
        assert '"warning"' not in server.log


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"<html>Sign in</html>", "a.gguf is not a GGUF file"),
        (lambda data: data[:-8], "cannot load a.gguf: .*not within the file bounds"),
        (lambda data: data.replace(b"llama", b"alpac", 1), "cannot load a.gguf: .*unknown model architecture"),
        (lambda data: data.replace(b"blk.1.attn_q.", b"blk.1.attn_x."), "blk.1.attn_q.weight"),
        (lambda data: data[: len(data) // 2] + b"\xff" * (len(data) - len(data) // 2), "no token|not a number"),
    ],
    ids=["page", "short", "architecture", "tensor", "weights"],
)
async def test_a_damaged_file_stops_the_start_with_its_cause(tiny, tmp_path, damage, cause):
    (tmp_path / "a.gguf").write_bytes(damage(tiny().file.read_bytes()))
    with pytest.raises(StartError, match=cause) as raised:
        async with open_model(ModelSpec(model=str(tmp_path), engine="LlamaCpp", gpus=0)):
            pass
    assert raised.value.reason is Reason.MODEL_LOAD_FAILED


def test_a_failed_assertion_in_the_library_reaches_the_termination_log(tiny, tmp_path):
    (tmp_path / "a.gguf").write_bytes(with_value(tiny().file.read_bytes(), b"llama.block_count", 9999))
    server = ServerProcess(str(tmp_path), TRUECAST_TERMINATION_LOG=tmp_path / "cause").start()
    assert server.process.wait(120) == -signal.SIGABRT, server.log
    written = json.loads((tmp_path / "cause").read_text())
    assert written["reason"] == "EngineFailed" and re.match(
        r"llama.cpp failed in [-\w]+.cpp:\d+: .*n_layer", written["message"]
    )


def test_doctor_passes(tiny, tmp_path):
    tuning = {"maxBatchSize": 4, "contextLength": 2048}
    spec = {"model": str(tiny().file), "engine": "LlamaCpp", "gpus": 0, "tuning": tuning}
    (tmp_path / "model.json").write_text(json.dumps(manifest(spec)))
    result = truecast("doctor", tmp_path / "model.json")
    passed = re.findall(r"^ok +(\S+)", result.stdout, re.MULTILINE)
    assert result.exit_code == 0 and {"llama.cpp", "schema", "drafts", "statistics", "abort"} <= set(passed), (
        result.stdout
    )


@pytest.mark.parametrize("experts_on_cpu", [False, True])
def test_size_reads_the_file_and_leaves_out_experts_in_host_memory(tiny, tmp_path, experts_on_cpu):
    model = tiny("granitemoe")
    spec = {"model": str(model.file), "engine": "LlamaCpp", "gpus": 2, "tuning": {"expertsOnCpu": experts_on_cpu}}
    (tmp_path / "model.json").write_text(json.dumps(manifest(spec)))
    assert truecast("size", tmp_path / "model.json", "--gpu", "L4", "--json", tmp_path / "out.json").exit_code == 0
    result = json.loads((tmp_path / "out.json").read_text())
    experts = experts_on_cpu * 2 * 4 * 3 * 64 * 64 * 4
    total = 4 * sum(each.numel() for each in model.reference.parameters())
    assert (result["shape"]["weight_bytes"], result["shape"]["host_bytes"]) == (total - experts, experts)
    assert result["memory"]["token_bytes"] == 2 * 2 * 16 * 2  # each GPU has one layer, with both of its KV heads
