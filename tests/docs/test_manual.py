"""The manual's examples run, and its links lead somewhere."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.support.command import truecast
from truecast import Constraint
from truecast.spec.manifest import declarations_in

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("runbooks/*.md")])
_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
_COMMAND = re.compile(r"^(\$ )?truecast (?!serve|check)(.*)(?=\n(.*))", re.MULTILINE)


def examples(language, containing=""):
    return [
        pytest.param(code, id=page.name)
        for page in PAGES
        for marked, code in _BLOCK.findall(page.read_text())
        if marked == language and containing in code
    ]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", _BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    prose = re.sub("`[^`]*`", "", _BLOCK.sub("", page.read_text()))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"


@pytest.mark.parametrize("manifest", examples("yaml", "kind: StructuredModel"))
def test_a_manifest_loads_and_its_schemas_compile(manifest, tmp_path):
    (tmp_path / "model.yaml").write_text(manifest)
    assert all(Constraint.from_source(each.source).ebnf for each in declarations_in(tmp_path / "model.yaml").values())


@pytest.mark.model
@pytest.mark.parametrize("command", examples("sh", "curl -s http://127.0.0.1:8000/v1/chat"))
def test_a_curl_command_gets_a_whole_answer(command, real_server):
    command = command[command.index("curl") :].replace("http://127.0.0.1:8000", real_server.url)
    assert json.loads(subprocess.check_output(command, shell=True))["choices"][0]["finish_reason"] == "stop"


@pytest.mark.model
@pytest.mark.parametrize("code", examples("python"))
def test_python_runs(code, real_server):
    exec(code.replace("http://127.0.0.1:8000", real_server.url), {"__name__": "example"})


@pytest.mark.parametrize("session", examples("console", "$ truecast check"))
def test_a_command_prints_what_is_shown(session, monkeypatch):
    monkeypatch.chdir(ROOT)
    command, _, shown = session.partition("\n")
    assert truecast(*shlex.split(command)[2:]).stdout == shown


@pytest.mark.model
@pytest.mark.parametrize(
    ("page", "names"),
    [("measuring.md", {"ask", "eval", "bench", "size"}), ("extraction.md", {"ask", "eval", "batch", "declare"})],
)
def test_a_page_s_commands_run_in_their_order(real_server, tmp_path, monkeypatch, page, names):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    commands = _COMMAND.findall((ROOT / "docs" / page).read_text().replace("\\\n", ""))
    assert {command.split()[0] for _, command, _ in commands} == names
    for shows_output, command, next_line in commands:
        result = truecast(*shlex.split(command), TRUECAST_URL=real_server.url)
        assert result.exit_code == 0, (command, result.output)
        assert not shows_output or result.stdout.splitlines()[0] == next_line
