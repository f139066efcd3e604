"""Checks of TensorRT-LLM and of the hook, from another process: once this one imports it, ranks inherit no more."""

import contextlib
import json
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from truecast.doctor import trial_rank
from truecast.doctor.findings import Finding, failure, ok, warning
from truecast.doctor.trial_rank import Trial
from truecast.engines.tensorrt.folder import RankReport
from truecast.engines.tensorrt.ranks import Ranks, hook_problem

RELEASE = "1.2.1"
USE_THE_RELEASE = f"use TensorRT-LLM {RELEASE}, which Truecast is written for"
_TRIAL_SECONDS = 600


def run_trial() -> tuple[Trial, list[RankReport]]:
    try:
        return _run_trial()
    except subprocess.TimeoutExpired:
        return Trial(error=f"no result within {_TRIAL_SECONDS} s"), []


def _run_trial() -> tuple[Trial, list[RankReport]]:
    with contextlib.closing(Ranks(1)) as ranks, tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "trial.json")
        command = [sys.executable, "-P", "-m", trial_rank.__name__, str(result)]
        process = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TRIAL_SECONDS)
        if not result.exists():
            last_words = process.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            return Trial(error=f"its process ended with code {process.returncode}: {last_words}"), []
        ranks.refresh()
        return Trial(**json.loads(result.read_bytes())), ranks.reports


def judge_release(trial: Trial) -> Finding:
    if trial.release is None:
        return failure(
            f"it cannot be imported ({trial.error})",
            "NVIDIA's image finds its libraries only through bash, and the driver only with a GPU: "
            "run `bash -c 'truecast doctor'` in a container that has one",
        )
    return ok(trial.release) if trial.release == RELEASE else warning(trial.release, USE_THE_RELEASE)


def judge_hook(trial: Trial, reports: list[RankReport]) -> Finding:
    if not trial.hook_started:
        return failure(
            "Python does not start the hook, so ranks would compile while the batch waits",
            f"install Truecast with `{sys.executable} -m pip install`; PYTHONPATH and --target skip truecast_hook.pth",
        )
    if problem := trial.error or hook_problem(reports, 1, version("xgrammar")):
        return failure(problem, f"{USE_THE_RELEASE}; until then answers are correct, but new grammars stall the batch")
    return ok("it starts with Python, and fits this release")
