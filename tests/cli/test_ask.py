import json
import os
import pty
import subprocess
from pathlib import Path

import pytest

from tests.support.command import truecast
from tests.support.documents import pdf
from tests.support.fake_server import FakeServer, answer, events, refusal
from tests.support.orders import AN_ORDER, ORDER
from tests.support.server import TRUECAST
from truecast import Constraint
from truecast.cli.asking import named_path

pytestmark = pytest.mark.slow


@pytest.fixture
def schema_file(tmp_path):
    path = tmp_path / "order.json"
    path.write_text(json.dumps(ORDER))
    return path


def test_a_schema_file_constrains_the_answer(server, schema_file):
    server.engine.add_scripts("Certainly! Here is")
    result = truecast("ask", "Buy ACME", "--schema", schema_file, "--url", server.url)
    assert result.exit_code == 0
    assert Constraint.from_json_schema(ORDER).accepts(result.stdout)


def test_a_declared_schema_is_found_by_name_and_the_prompt_may_be_piped(server):
    server.engine.add_scripts(AN_ORDER)
    result = truecast("ask", "-", "--schema", "order", stdin="Kauf für mich", TRUECAST_URL=server.url)
    assert (result.exit_code, result.stdout, result.stderr) == (0, AN_ORDER + "\n", "")
    assert server.engine.requests[0].constrained
    assert "Kauf für mich" in server.engine.requests[0].prompt


def test_an_unknown_schema_error_lists_the_known_ones(server):
    result = truecast("ask", "Hi", "--schema", "ordre", "--url", server.url)
    assert result.exit_code == 1
    assert "neither a file nor a declared schema; the server lists orders, orders/order, orders/mood" in result.stderr


def test_thinking_stays_out_of_standard_output(server):
    server.engine.add_scripts("They seem happy.</think>\n\nglad")
    result = truecast("ask", "Hi", "--schema", "mood", "--think", "--url", server.url)
    assert (result.stdout, result.stderr.strip()) == ("glad\n", "They seem happy.")


def test_a_truncated_answer_is_not_a_success(server):
    server.engine.add_scripts(AN_ORDER)
    result = truecast("ask", "Hi", "--schema", "order", "--max-tokens", 4, "--url", server.url)
    assert result.exit_code == 3
    assert "cut short at the token limit" in result.stderr


def test_an_error_event_is_not_a_success(server):
    server.engine.obeys_grammar = False
    server.engine.add_scripts(*["furious"] * 3)
    result = truecast("ask", "Hi", "--schema", "mood", "--url", server.url)
    assert result.exit_code == 1
    assert "the answer failed" in result.stderr


@pytest.mark.parametrize(
    ("ending", "status", "message"),
    [
        ({"finish_reason": "length", "force_closed": True}, 0, "valid, but the server closed it early"),
        ({"finish_reason": "stop", "overridden_fields": ["/a", "/b"]}, 0, "overruled the model, so check /a, /b"),
        ({"finish_reason": "content_filter"}, 3, "cut short by 'content_filter'"),
    ],
)
def test_other_finish_reasons_are_reported(ending, status, message):
    with FakeServer(lambda _: events({"choices": [{"delta": {"content": "{}"}, **ending}]})) as server:
        result = truecast("ask", "Hi", "--url", server.url)
    assert result.exit_code == status
    assert message in result.stderr


def test_the_key_is_sent_and_a_401_suggests_one():
    with FakeServer(lambda _: refusal("who are you", 401)) as server:
        result = truecast("ask", "Hi", "--url", server.url, TRUECAST_API_KEY="sesame\n")
    assert server.headers[0]["authorization"] == "Bearer sesame"
    assert "401: who are you; give a key with --api-key" in result.stderr


def test_control_characters_are_escaped_in_a_terminal():
    reader, terminal = pty.openpty()
    with FakeServer(lambda _: answer("\x1b]0;title\x07")) as server:
        subprocess.run([TRUECAST, "ask", "Hi", "--url", server.url], stdout=terminal, check=True)
    shown = os.read(reader, 1000)
    os.close(reader)
    os.close(terminal)
    assert rb"\u001b]0;title\u0007" in shown


@pytest.mark.parametrize(("name", "grammar"), [("sql.lark", 'start: "SELECT 1"'), ("sql.GBNF", 'root ::= "SELECT 1"')])
def test_a_grammar_file_constrains_the_answer(server, tmp_path, name, grammar):
    (tmp_path / name).write_text(grammar)
    assert truecast("ask", "Hi", "--schema", tmp_path / name, "--url", server.url).stdout == "SELECT 1\n"


def test_a_document_or_a_folder_stands_in_for_the_prompt(tmp_path):
    (tmp_path / "a.pdf").write_bytes(pdf("one", "", "two"))
    (tmp_path / "b.txt").write_text("")
    (tmp_path / "c.txt").write_text("three")
    with FakeServer(lambda request: answer(request["messages"][0]["content"])) as server:
        assert truecast("ask", tmp_path / "a.pdf", "--url", server.url).stdout == "one\n\ntwo\n"
        assert "no such file" in truecast("ask", tmp_path / "typo.pdf", "--url", server.url).stderr
        assert "the prompt is empty" in truecast("ask", "-", "--url", server.url, stdin=" \n").stderr
        result = truecast("ask", tmp_path, "--by-page", "--url", server.url)
    assert result.stdout == "one\ntwo\nthree\n" and "a.pdf#page=3:" in result.stderr
    assert result.exit_code == 1 and "b.txt#page=1: it is empty" in result.stderr


def test_only_an_answer_that_the_class_accepts_is_printed(tmp_path):
    (tmp_path / "even.py").write_text(
        "import pydantic\nclass Even(pydantic.BaseModel):\n    n: int\n"
        "    def model_post_init(self, _):\n        assert self.n % 2 == 0, 'it is odd'\n"
    )
    numbers = iter([1, 2, 3, 5, 7])
    with FakeServer(lambda _: answer(f'{{"n": {next(numbers)}}}')) as server:
        mended, rejected = (
            truecast("ask", "Hi", "--schema", tmp_path / "even.py:Even", "--url", server.url) for _ in "12"
        )
    assert (mended.exit_code, mended.stdout) == (0, '{"n": 2}\n')
    assert (rejected.exit_code, rejected.stdout) == (1, "") and "it is odd" in rejected.stderr


def test_a_mistyped_file_or_folder_is_not_sent_as_a_prompt(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my scans").mkdir()
    (tmp_path / "scans").mkdir()
    for name in ("taxi.pdf", "scnas/", "./scnas", "scans/march", "my scans/taxi 2.pdf"):
        assert named_path(name) == Path(name)
    for prompt in ("Hello", "yes/no", "/think", "Is a.pdf in scans/", "Summarize a.pdf", "https://example.com/a.pdf"):
        assert named_path(prompt) is None
