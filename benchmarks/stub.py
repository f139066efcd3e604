"""Truecast and `vllm serve` on the same vLLM, in which a stub replaces only the GPU's worker."""

from benchmarks.processes import truecast_serve, vllm_serve
from tests.support.release import ROOT

BATCH_SIZE = 256

_PYTHON = ROOT / ".venv-vllm/bin/python"
_PATH = f"{ROOT}/.tools/vllm-0.35.0:{ROOT}/tests/stand_ins/vllm_stub"


def truecast(model, **variables):
    spec = {"model": str(model), "engine": "VLLM", "gpus": 0, "tuning": {"maxBatchSize": BATCH_SIZE}}
    return truecast_serve(_PYTHON, spec, PYTHONPATH=_PATH, **variables)


def vllm(model, **variables):
    options = ["--max-num-seqs", BATCH_SIZE, "--enforce-eager"]
    options += ["--enable-auto-tool-choice", "--tool-call-parser", "hermes"]
    return vllm_serve(_PYTHON, model, *options, PYTHONPATH=_PATH, **variables)


SERVERS = {"Truecast": truecast, "`vllm serve`": vllm}
