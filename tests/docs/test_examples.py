"""The manual's examples do what it shows. Those for a cluster run in tests/cluster/test_manual.py."""

import contextlib
import functools
import json
import re

import pytest
from ruamel.yaml import YAML

from tests.docs.examples import BLOCK, MANUAL, URL, Command, blocks, commands, is_shown, run
from tests.support.command import truecast
from tests.support.redis import RedisServer
from tests.support.release import ROOT
from tests.support.server import ServerProcess, manifest
from truecast import Constraint

QUICKSTART = "examples/quickstart.yaml"
HELM_VALUES = "# Helm values"
_SERVED = re.compile(r"(?:`|^|\$ )truecast\s+serve\s+(\w+/[-\w./]+)", re.MULTILINE)


def examples(*languages):
    return [pytest.param(code, id=page.name) for page in MANUAL for code in blocks(page, *languages)]


def local_commands(page):
    return [each for each in commands(page) if each.is_run and not each.needs_a_cluster]


@pytest.fixture(scope="module")
def url_for():
    """The URL of the server that a page tells its reader to start, or else of the quickstart's."""
    with contextlib.ExitStack() as stack:

        @functools.cache
        def start(model):
            return stack.enter_context(ServerProcess(str(ROOT / model) if model.endswith(".yaml") else model)).url

        yield lambda page: start(next(iter(_SERVED.findall(page.read_text())), QUICKSTART))


def test_every_kind_of_example_has_a_test():
    languages = {language for page in MANUAL for language, _ in BLOCK.findall(page.read_text())}
    assert languages == {"sh", "console", "python", "yaml", "ebnf", "lark", "redis", "text"}
    # tests/cluster/test_tested_releases.py gets that message.
    assert [page.name for page in MANUAL for _ in blocks(page, "text")] == ["rollouts.md"]


@pytest.mark.model
@pytest.mark.tools
@pytest.mark.parametrize("page", list(filter(local_commands, MANUAL)), ids=lambda page: page.name)
def test_a_page_s_commands_print_what_it_shows(page, url_for, tmp_path):
    for name in ("examples", "charts", "Makefile", "pyproject.toml", "constraints.txt", ".venv"):
        (tmp_path / name).symlink_to(ROOT / name)
    url = url_for(page)
    for text, shown in local_commands(page):
        printed = run(text.replace(URL, url), tmp_path, TRUECAST_URL=url)
        assert shown is None or is_shown(printed, shown), f"{text}\n{printed}"


@pytest.mark.model
@pytest.mark.parametrize("page", [each for each in MANUAL if blocks(each, "python")], ids=lambda page: page.name)
def test_a_page_s_python_prints_what_its_comments_say(page, url_for, tmp_path):
    for code in blocks(page, "python"):
        (tmp_path / "example.py").write_text(code.replace(URL, url_for(page)))
        printed = run("python example.py 2>warnings || ! cat warnings", tmp_path, DSPY_CACHEDIR=str(tmp_path))
        assert printed.splitlines() == re.findall(r"^print\(.*\)\s+# (.*)", code, re.MULTILINE)


@pytest.mark.parametrize("code", [each for each in examples("yaml") if HELM_VALUES not in each.values[0]])
def test_a_manifest_or_a_part_of_one_is_accepted(code, tmp_path):
    shown = YAML(typ="safe").load(code)
    spec = {"model": "Qwen/Qwen3-8B", "schemas": [{"name": "order", "jsonSchema": '{"type": "object"}'}]}
    (tmp_path / "model.json").write_text(json.dumps(shown if "kind" in shown else manifest(spec | shown["spec"])))
    result = truecast("check", tmp_path / "model.json")
    assert result.exit_code == 0, result.output


@pytest.mark.tools
@pytest.mark.parametrize("code", [each for each in examples("yaml") if HELM_VALUES in each.values[0]])
def test_the_chart_takes_the_values_and_they_change_it(code, tmp_path):
    (tmp_path / "values.yaml").write_text(code)
    template = f"helm template {ROOT}/charts/truecast --api-versions monitoring.coreos.com/v1/PrometheusRule"
    assert run(f"{template} --values values.yaml", tmp_path) != run(template, tmp_path)


def test_the_grammars_hold_the_texts_that_the_manual_names():
    page = ROOT / "docs/schemas.md"
    (ebnf,), (lark,) = blocks(page, "ebnf"), blocks(page, "lark")
    for grammar, text in ((Constraint.from_ebnf(ebnf), "1+22+3"), (Constraint.from_lark(lark), "load 12 crates")):
        assert f"`{text}`" in page.read_text() and grammar.accepts(text) and not grammar.accepts(text + "+")


@pytest.mark.parametrize("user", examples("redis"))
def test_the_user_of_redis_has_all_the_rights_that_a_server_needs(user):
    with RedisServer(user.strip()) as redis:
        url = redis.url.replace("//", "//truecast:PASSWORD@")
        result = truecast("doctor", "--engine=Transformers", f"--redis={url}", TRUECAST_CACHE_KEY="key")
    assert re.search(r"^ok +Redis", result.output, re.MULTILINE), result.output


def test_a_command_ends_where_a_shell_ends_it(tmp_path):
    (tmp_path / "page.md").write_text("```console\n$ a '1\n 2' \\\n b\nout\n$ c\n```\n```sh\nd  # it's\ne\n```\n")
    expected = [("a '1\n 2' \\\n b", "out\n"), ("c", ""), ("d  # it's", None), ("e", None)]
    assert list(commands(tmp_path / "page.md")) == [Command(*each) for each in expected]


@pytest.mark.parametrize(
    ("printed", "is_the_same"),
    [("a 10.70,\n b (0.87) c d", True), ("a 10.71, b (0.86)", False), ("a 10.70, b (0.5)", False), ("x a", False)],
)
def test_only_spaces_gaps_and_the_last_digit_of_a_share_may_differ(printed, is_the_same):
    assert is_shown(printed, "a 10.70, b (0.86) ...") == is_the_same
