"""Fixtures that render the chart with real Helm 3 and Helm 4."""

import json
import subprocess
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.support.prerequisites import unavailable

ROOT = Path(__file__).parents[2]


class Helm:
    def __init__(self, version):
        self._program = ROOT / f".tools/helm{version}/bin/helm"

    def run(self, command, *options, values=None, chart=ROOT / "charts/truecast"):
        arguments = [self._program, command, chart, "--values=-", "--kube-version=1.34.0", *options]
        return subprocess.run(arguments, input=json.dumps(values or {}), capture_output=True, text=True)

    def render(self, values=None, *, release="truecast", chart=ROOT / "charts/truecast"):
        """Return the objects by (kind, name), or by (kind, name, namespace) outside the release's namespace."""
        done = self.run("template", f"--name-template={release}", "--namespace=system", values=values, chart=chart)
        assert done.returncode == 0, done.stderr
        objects = {}
        for item in filter(None, YAML(typ="safe").load_all(done.stdout)):
            elsewhere = {item["metadata"].get("namespace", "system")} - {"system"}
            key = (item["kind"], item["metadata"]["name"], *elsewhere)
            assert key not in objects, f"the chart renders {key} twice"
            objects[key] = item
        return objects


@pytest.fixture(scope="session", params=[3, 4], ids=["helm3", "helm4"])
def helm(request):
    installed = subprocess.run([ROOT / "scripts/cluster/tools.sh", "helm"], capture_output=True, text=True)
    if installed.returncode:
        unavailable("Helm", installed.stderr.strip())
    return Helm(request.param)
