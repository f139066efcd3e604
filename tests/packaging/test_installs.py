"""Tests Truecast as an installed package, outside the checkout."""

import shutil
import subprocess
import sys
import sysconfig
import zipfile
from importlib.metadata import version
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.engines.tensorrt.stand_in import STAND_INS, write_model
from tests.support import api
from tests.support.prerequisites import unavailable
from tests.support.server import ServerProcess
from truecast import page

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
TENSORRT_LLM_PINS = [
    "xgrammar==0.1.32",
    "transformers==4.57.3",
    "numpy<2",
    "fastapi>=0.120.1,<=0.121.3",
    "starlette>=0.49.1",
    "pydantic>=2.9.1",
    "aiohttp>=3.13.3",
]


def pip(*arguments, python=sys.executable):
    quiet = ["--quiet", "--disable-pip-version-check"]
    subprocess.run([sys.executable, "-m", "pip", "--python", python, *quiet, *map(str, arguments)], check=True)


def build_wheel(source, folder):
    pip("wheel", "--no-deps", "--wheel-dir", folder, source)
    return next(folder.glob("*.whl"))


def empty_environment(folder):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    return folder / "bin"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return build_wheel(ROOT, tmp_path_factory.mktemp("wheel"))


def test_a_git_url_gives_the_same_files_as_the_checkout(wheel, tmp_path):
    if not shutil.which("git") or not (ROOT / ".git").exists():
        unavailable("git", "run the tests in a clone")
    # Commit the working tree to a temporary repository, so that the test also covers uncommitted changes.
    git = ["git", "--git-dir", tmp_path / "repository", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run([*git, "init", "--quiet", "--bare"], check=True)
    subprocess.run([*git, "--work-tree", ROOT, "add", "--all"], check=True, cwd=ROOT)
    subprocess.run([*git, "--work-tree", ROOT, "commit", "--quiet", "--no-gpg-sign", "-m", "All"], check=True, cwd=ROOT)
    from_git = build_wheel(f"git+file://{tmp_path}/repository", tmp_path)
    assert zipfile.ZipFile(from_git).namelist() == zipfile.ZipFile(wheel).namelist()


def test_the_operator_and_the_commands_run_without_torch(wheel, tmp_path):
    programs = empty_environment(tmp_path / "venv")
    constraints = ["--constraint", ROOT / "constraints.txt"]

    def run(program, *arguments):
        return subprocess.run([programs / program, *arguments], cwd=tmp_path, capture_output=True, text=True)

    pip("install", "--no-compile", *constraints, wheel, python=programs / "python")
    assert run("truecast", "check", ROOT / "examples/quickstart.yaml").returncode == 0
    assert "install truecast[cpu]" in run("truecast", "serve", ROOT / "examples/quickstart.yaml", "--port", "0").stderr
    pip("install", "--no-compile", *constraints, f"{wheel}[operator]", python=programs / "python")
    assert run("python", "-c", "import truecast_operator.__main__").returncode == 0
    assert "No module named 'torch'" in run("python", "-c", "import torch").stderr


def test_the_wheel_serves_and_its_hook_reaches_the_engines_workers(wheel, tmp_path, monkeypatch):
    programs = empty_environment(tmp_path / "venv")
    pip("install", "--no-deps", wheel, python=programs / "python")
    # Reuse this environment's dependencies through a .pth file. Python does not process the .pth files inside a folder
    # that is added this way, so the editable install of the checkout stays off the path.
    packages = next(programs.parent.glob("lib/*/site-packages"))
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tests.support.server.TRUECAST", str(programs / "truecast"))
    (model := tmp_path / "model").mkdir()
    with ServerProcess({"model": str(write_model(model))}, PYTHONPATH=STAND_INS) as server:
        assert api.ask(server, regex="done").content == "done"
        assert server.metric("truecast_engine_degraded") == 0
        assert all(api.client.get(server.url + path).content == file.body for path, file in page.FILES.items())


@pytest.mark.parametrize("pin", TENSORRT_LLM_PINS)
def test_the_tests_run_on_what_tensorrt_llm_pins(pin):
    assert version(Requirement(pin).name) in Requirement(pin).specifier
