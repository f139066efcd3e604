"""The checks of TensorRT-LLM, its hook and the machine, which need no model."""

from types import SimpleNamespace

import pytest

from tests.engines.tensorrt.stand_in import STAND_INS
from truecast.doctor import machine
from truecast.engines.checks import Verdict
from truecast.engines.tensorrt.checks import check_hook, check_release, dry_run_rank
from truecast.engines.tensorrt.dry_run import DryRunResult

H100 = "NVIDIA H100 80GB HBM3, {used}, 81559, 580.65.06"


@pytest.mark.slow
def test_a_release_that_the_hook_does_not_fit(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(STAND_INS))
    monkeypatch.setenv("STAND_IN_OTHER_RELEASE", "1")
    finding = check_hook(*dry_run_rank())
    assert finding.verdict is Verdict.FAILURE
    assert "cannot patch" in finding.detail


@pytest.mark.parametrize(
    ("package", "cause"),
    [("raise ImportError('libnvinfer.so.10')", "libnvinfer"), ("import os; os._exit(7)", "code 7")],
)
def test_a_package_that_cannot_be_imported(monkeypatch, tmp_path, package, cause):
    (tmp_path / "tensorrt_llm.py").write_text(package)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    finding = check_release(dry_run_rank()[0])
    assert finding.verdict is Verdict.FAILURE
    assert cause in finding.detail
    assert "bash -c" in finding.remedy


def test_another_release_is_a_warning():
    assert check_release(DryRunResult(hook_started=True, release="1.3.0")).verdict is Verdict.WARNING


def test_an_installation_without_the_pth_file():
    assert "truecast_hook.pth" in check_hook(DryRunResult(hook_started=False, release="1.2.1"), []).remedy


@pytest.mark.parametrize(
    ("script", "to_load", "verdict"),
    [
        (f"echo '{H100.format(used=0)}'", 1, Verdict.OK),
        (f"echo '{H100.format(used=0)}'", 2, Verdict.FAILURE),
        (f"echo '{H100.format(used=75000)}'", 1, Verdict.WARNING),
        (f"echo '{H100.format(used=75000)}'", 0, Verdict.OK),
        ("echo 'NVIDIA GB10, [N/A], [N/A], 580.95.05'", 1, Verdict.OK),
        ("echo 'Driver/library version mismatch'; exit 18", 1, Verdict.FAILURE),
        (None, 1, Verdict.WARNING),
    ],
)
def test_gpus(monkeypatch, tmp_path, script, to_load, verdict):
    if script:
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert machine.check_gpus(to_load).verdict is verdict


def test_dockers_default_shared_memory_is_too_small(monkeypatch, tmp_path):
    monkeypatch.setattr(machine.shutil, "disk_usage", lambda _: SimpleNamespace(free=64 << 20))
    assert "--shm-size" in machine.check_shared_memory(tmp_path).remedy
