"""The checks that `truecast doctor` runs on TensorRT-LLM and its hook.

The installation is tested in a child process. If this process imported the engine, ranks started later would not
inherit environment variables set after the import.
"""

import asyncio
import contextlib
import json
import subprocess
import sys
import tempfile
from collections.abc import Awaitable, Iterator
from importlib.metadata import version
from pathlib import Path

from truecast.engines.checks import Compile, EngineChecks, Finding, failure, ok, warning
from truecast.engines.hook.checks import check_loading
from truecast.engines.hook.folder import ProcessReport
from truecast.engines.hook.processes import HookedProcesses, hook_problem
from truecast.engines.interface import Engine
from truecast.engines.tensorrt import dry_run as dry_run
from truecast.engines.tensorrt.dry_run import DryRunResult
from truecast.engines.tensorrt.engine import TensorRTEngine
from truecast.engines.tensorrt.names import FOLDER_VARIABLE

RELEASE = "1.2.1"
USE_THE_RELEASE = f"use TensorRT-LLM {RELEASE}, which Truecast is written for"
_DRY_RUN_SECONDS = 600


class TensorRTChecks(EngineChecks):
    def installation(self) -> Iterator[tuple[str, Finding]]:
        dry, reports = dry_run_rank()
        yield "TensorRT-LLM", check_release(dry)
        if dry.release:
            yield "hook", check_hook(dry, reports)

    def running(self, engine: Engine, compile_grammar: Compile) -> Iterator[tuple[str, Awaitable[Finding]]]:
        assert isinstance(engine, TensorRTEngine)
        yield "ranks", check_ranks(engine)
        yield "cache hit", check_loading(engine, engine.ranks, compile_grammar)


async def check_ranks(engine: TensorRTEngine) -> Finding:
    await asyncio.to_thread(engine.ranks.refresh)
    if problem := engine.stats().degraded:
        return failure(problem, f"{USE_THE_RELEASE}, in the same Python as Truecast and with a writable TMPDIR")
    return ok(f"the hook is running on {len(engine.ranks.reports)} of {engine.ranks.count}, with the same vocabulary")


def dry_run_rank() -> tuple[DryRunResult, list[ProcessReport]]:
    try:
        return _run_dry_run_process()
    except subprocess.TimeoutExpired:
        return DryRunResult(error=f"no result within {_DRY_RUN_SECONDS} s"), []


def _run_dry_run_process() -> tuple[DryRunResult, list[ProcessReport]]:
    with contextlib.closing(HookedProcesses(FOLDER_VARIABLE, 1)) as ranks, tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "result.json")
        command = [sys.executable, "-P", "-m", dry_run.__name__, str(result)]
        process = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_DRY_RUN_SECONDS)
        if not result.exists():
            last_line = process.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            return DryRunResult(error=f"its process ended with code {process.returncode}: {last_line}"), []
        ranks.refresh()
        return DryRunResult(**json.loads(result.read_bytes())), ranks.reports


def check_release(dry: DryRunResult) -> Finding:
    if dry.release is None:
        return failure(
            f"it cannot be imported ({dry.error})",
            "NVIDIA's image finds its libraries only through bash, and the driver only with a GPU: "
            "run `bash -c 'truecast doctor'` in a container that has one",
        )
    return ok(dry.release) if dry.release == RELEASE else warning(dry.release, USE_THE_RELEASE)


def check_hook(dry: DryRunResult, reports: list[ProcessReport]) -> Finding:
    if not dry.hook_started:
        return failure(
            "Python does not start the hook, so ranks would compile while the batch waits",
            f"install Truecast with `{sys.executable} -m pip install`; PYTHONPATH and --target skip truecast_hook.pth",
        )
    if problem := dry.error or hook_problem(reports, 1, version("xgrammar")):
        return failure(problem, f"{USE_THE_RELEASE}; until then answers are correct, but new grammars stall the batch")
    return ok("it starts with Python, and fits this release")
