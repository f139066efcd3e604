"""Finds the manual's examples, runs their commands, and compares what those print with what a page shows."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.support.release import ROOT
from truecast.cli.check import BREAKING

MANUAL = sorted({ROOT / "README.md", ROOT / "CONTRIBUTING.md", *ROOT.glob("docs/**/*.md")})
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
URL = "http://127.0.0.1:8000"

NOT_RUN = {
    r"make test": "it is what runs these tests",
    r"make images|kind ": "it needs Docker; test_images.py checks what it would build and load",
    r"helm install|make cluster-up|\.cluster/in bash": "the tests' own cluster has the chart already",
    r"kubectl apply -f examples/vllm.yaml": "it needs a GPU; the cluster's tests apply it as a dry run",
    r"truecast serve": "the test starts that server on a free port",
    r".*-m benchmarks\.|make bench": "a benchmark takes minutes, and some need a corpus",
}
_ON_A_CLUSTER = re.compile(r"kubectl |curl .*:9090/")
_SHARE = r"(?<![\d.])0\.\d+"
_VARYING = {
    r"\.\.\.": ".*?",
    _SHARE: r"([01]\.\d+)",  # a confidence differs a little between processors
    r'"accepted_prediction_tokens": \d+': r'"accepted_prediction_tokens":[1-9]\d*',  # earlier answers add to it
}


class Command(NamedTuple):
    text: str
    shown: str | None
    """The output that the page shows. A block of `sh` shows none."""

    @property
    def is_run(self):
        return not any(re.match(pattern, self.text) for pattern in NOT_RUN)

    @property
    def needs_a_cluster(self):
        return bool(_ON_A_CLUSTER.match(self.text))


def blocks(page, *languages):
    return [code for language, code in BLOCK.findall(page.read_text()) if language in languages]


def commands(page):
    """Each line of a block of `sh` begins a command, and so does each line of `console` that starts with a prompt."""
    for language, code in BLOCK.findall(page.read_text()):
        parts = {"sh": [code], "console": re.split(r"^\$ ", code, flags=re.MULTILINE)[1:]}
        for rest in parts.get(language, ()):
            while rest:
                text, rest = _first_command(rest)
                yield Command(text, rest if language == "console" else None)
                rest = "" if language == "console" else rest


def _first_command(code):
    for end in re.finditer(r"(?<!\\)\n", code):
        try:
            shlex.split(code[: end.start()], comments=True)
        except ValueError:  # the line ends within quotes
            continue
        return code[: end.start()], code[end.end() :]
    raise ValueError(f"the command has no end: {code}")


def is_shown(printed, shown):
    """Spaces do not count, and the parts in _VARYING may differ."""
    pattern, shares = "", []
    for number, piece in enumerate(re.split(f"({'|'.join(_VARYING)})", shown)):
        if number % 2 == 0:
            pattern += re.escape("".join(piece.split()))
        else:
            pattern += next(printable for each, printable in _VARYING.items() if re.fullmatch(each, piece))
            shares += [float(piece)] if re.fullmatch(_SHARE, piece) else []
    found = re.fullmatch(pattern, "".join(printed.replace("\ufeff", "").split()))
    return bool(found) and list(map(float, found.groups())) == pytest.approx(shares, abs=0.03)


def run(text, folder, *wrapper, may_fail=False, **variables):
    """Run a command as a user's shell would, with this environment's programs, and return all that it prints."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("TRUECAST_", "MAKE"))}
    path = f"{Path(sys.executable).parent}:{ROOT}/.tools/helm4/bin:{os.environ['PATH']}"
    environment = inherited | {"PATH": path, "COLUMNS": "120"} | variables
    command = [*wrapper, "bash", "-o", "pipefail", "-c", text]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run(command, cwd=folder, env=environment, text=True, **pipes)
    expected = BREAKING if "--against" in text else 0
    assert may_fail or done.returncode == expected, f"{text}\n{done.stdout}"
    return done.stdout
