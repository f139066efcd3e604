import itertools
import json
import subprocess
import time

import filelock
import pytest

from tests.support import api
from tests.support.command import truecast
from tests.support.fake_server import FakeServer, Raw, refusal
from tests.support.orders import AN_ORDER
from tests.support.server import TRUECAST
from truecast.batch import sending
from truecast.inputs.templates import fill

pytestmark = pytest.mark.slow

TABLE = 'id,text\na,"Zoë, {text}\nsaid ""hi"""\nb,two\n'
TEXTS = {"a": 'Zoë, {text}\nsaid "hi"', "b": "two"}


def echo(request):
    return Raw(json.dumps({"choices": [{"message": request["messages"][-1]}]}).encode(), 200, "application/json")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sending, "FIRST_PAUSE_SECONDS", 0.001)
    (tmp_path / "in.csv").write_text(TABLE)
    (tmp_path / "many.jsonl").write_text("".join(f'{{"text": {number}}}\n' for number in range(300)))
    return tmp_path


def batch(server, *options, source="in.csv", out="out.jsonl"):
    return truecast("batch", source, out, "--url", server.url, "--prompt", "{text}", *options)


def entries(name="out.jsonl"):
    with open(name) as file:  # noqa: PTH123
        return list(map(json.loads, file))


def answers(name="out.jsonl"):
    found = [each for each in entries(name) if not each["error"]]
    assert len(found) == len({each["custom_id"] for each in found})
    return {each["custom_id"]: each["response"]["body"]["choices"][0]["message"]["content"] for each in found}


def test_openai_s_form_goes_to_each_endpoint_and_a_bad_row_fails_alone(server, folder):
    rows = [
        {"custom_id": path, "method": "POST", "url": path, "body": api.body(path, stream=True)}
        for path in (api.CHAT, api.RESPONSES, api.COMPLETIONS)
    ]
    rows += [
        rows[0],
        {"custom_id": "hot", "body": api.body(temperature=9)},
        rows[0] | {"custom_id": "x", "url": "//other/x"},
    ]
    (folder / "in.jsonl").write_text("\n".join([*map(json.dumps, rows), "", "{oops"]))
    result = truecast("batch", "in.jsonl", "out.jsonl", "--url", server.url)
    by_line = {each["line"]: each for each in entries()}
    assert [by_line[line]["response"]["body"]["object"] for line in (1, 2, 3)] == [
        "chat.completion",
        "response",
        "text_completion",
    ]
    assert [by_line[line]["error"]["code"] for line in (4, 5, 6, 8)] == [
        "invalid_row",
        "invalid_request",
        "invalid_row",
        "invalid_row",
    ]
    assert result.exit_code == 1 and "line 5 (hot) failed: the server answered 400: temperature" in result.stderr


def test_rows_get_a_declared_schema_and_confidence(server):
    server.engine.add_scripts(AN_ORDER, AN_ORDER)
    assert batch(server, "--schema", "order", "--confidence").exit_code == 0
    assert answers() == dict.fromkeys("ab", AN_ORDER)
    assert len(entries()[0]["response"]["body"]["choices"][0]["field_confidence"]) == 3


def test_an_answer_that_was_cut_short_shows_in_the_exit_code_of_every_run(server):
    assert [batch(server, "--schema", "order", "--max-tokens", 2).exit_code for _ in range(2)] == [3, 3]
    assert len(server.engine.requests) == 2
    server.engine.add_scripts(AN_ORDER, AN_ORDER)
    assert [batch(server, "--schema", "order", "--max-tokens", limit).exit_code for limit in (99, 98)] == [0, 0]
    assert (answers(), len(entries()), len(server.engine.requests)) == (dict.fromkeys("ab", AN_ORDER), 2, 4)


@pytest.mark.parametrize(
    "content",
    [
        TABLE.replace("\n", "\r\n").encode("utf-8-sig"),
        TABLE.replace("id,", "id;").replace("a,", "a;").replace("b,", "b;").encode(),
        TABLE.replace("id,text", "ID,Text").encode(),
        ("sep=,\n" + TABLE + ",\n\n").encode(),
        ("\n" + TABLE.replace("id,", " id , ").replace("b,two", "b, two,")).encode(),
        TABLE.replace("id,", "id\t").replace("a,", "a\t").replace("b,", "b\t").encode("utf-16"),
    ],
)
def test_a_table_is_read_as_spreadsheets_save_it(folder, content):
    (folder / "in.csv").write_bytes(content)
    with FakeServer(echo) as server:
        assert batch(server).exit_code == 0
    assert answers() == TEXTS
    assert {request["service_tier"] for request in server.requests} == {"flex"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (TABLE.encode("cp1252"), "not UTF-8"),
        (b'text\none\n"two\nthree\n', "line 3"),
        (b"body\none\n", "its fields are body"),
        (b"", "no usable row"),
    ],
)
def test_a_fault_of_the_whole_file_sends_nothing(folder, content, cause):
    (folder / "in.csv").write_bytes(content)
    with FakeServer(echo) as server:
        result = batch(server)
    assert (result.exit_code, server.requests) == (1, []) and cause in result.stderr


def test_a_busy_server_is_asked_again_and_a_rerun_retries_only_the_failures():
    statuses = itertools.chain([429] * 9, [503, 500, 200], [500] * sending.TRIES, itertools.repeat(200))
    with FakeServer(
        lambda request: echo(request) if (status := next(statuses)) == 200 else refusal("no", status)
    ) as server:
        assert (batch(server, "--concurrency", 1).exit_code, list(answers())) == (1, ["a"])
        server.requests.clear()
        assert batch(server).exit_code == 0
    assert (answers(), len(entries()), len(server.requests)) == (TEXTS, 2, 1)


def test_a_file_cut_at_any_byte_is_finished_with_each_row_once(folder):
    with FakeServer(echo) as server:
        batch(server)
        whole = (folder / "out.jsonl").read_bytes()
        for length in (0, 3, 40, whole.index(b"\n"), whole.index(b"\n") + 1, len(whole) - 1):
            (folder / "out.jsonl").write_bytes(whole[:length])
            assert (batch(server).exit_code, answers(), len(entries())) == (0, TEXTS, 2)


@pytest.mark.slow
def test_a_killed_run_is_finished_with_each_row_once(folder):
    out, arguments = folder / "out.csv.jsonl", ("batch", "many.jsonl", "out.csv", "--prompt", "{text}")
    with FakeServer(lambda request: time.sleep(0.02) or echo(request)) as server:
        command = [TRUECAST, *arguments, "--url", server.url, "--concurrency", "4"]
        with subprocess.Popen(command) as process:
            while len(server.requests) < 50 and process.poll() is None:
                time.sleep(0.01)
            process.kill()
        assert 0 < out.read_text().count("\n") < 300
        assert truecast(*arguments, "--url", server.url).exit_code == 0
    rows = (folder / "out.csv").read_text().splitlines()[1:]
    assert rows == [f"{number},{number}," for number in range(300)] and out.read_text().count("\n") == 300
    assert len(server.requests) <= 304


def test_shards_divide_the_rows():
    with FakeServer(echo) as server:
        for index in range(3):
            batch(server, "--shard", f"{index}/3", source="many.jsonl", out=f"{index}.jsonl")
        assert batch(server, "--shard", "3/3").exit_code == 2
        assert "has changed" in batch(server, "--shard", "0/2", source="many.jsonl", out="0.jsonl").stderr
    assert sorted(int(text) for index in range(3) for text in answers(f"{index}.jsonl").values()) == list(range(300))


def test_an_output_that_belongs_to_something_else_is_left_alone(folder):
    with FakeServer(echo) as server:
        batch(server)
        before = {path: path.read_bytes() for path in folder.glob("*.jsonl")}
        assert "has changed" in batch(server, "--system", "Be brief.").stderr
        assert "did not write it" in batch(server, out="many.jsonl").stderr
        assert "overwritten" in batch(server, out="in.csv").stderr
        with filelock.FileLock(folder / "out.jsonl.lock"):
            assert "another run" in batch(server).stderr
    assert {path: path.read_bytes() for path in folder.glob("*.jsonl")} == before


def test_a_wrong_key_stops_the_run_and_fails_no_row():
    with FakeServer(lambda _: refusal("who?", 401)) as server:
        result = batch(server, source="many.jsonl")
    assert (result.exit_code, entries()) == (1, []) and "--api-key" in result.stderr


def test_a_row_stays_in_its_shard_when_another_is_removed(folder):
    with FakeServer(echo) as server:
        for first in ("{oops\n", ""):
            (folder / "in.jsonl").write_text(first + "".join(f'{{"id": {at}, "text": "x"}}\n' for at in range(6)))
            for index in range(2):
                batch(server, "--shard", f"{index}/2", source="in.jsonl", out=f"{index}.jsonl")
    assert sorted([*answers("0.jsonl"), *answers("1.jsonl")]) == list("012345")


def test_a_stray_quote_cannot_swallow_rows_unnoticed(folder):
    (folder / "in.tsv").write_text('id\ttext\n0\tfine\n1\t"open\n2\tok\n3\tsize 5"\n')
    with FakeServer(echo) as server:
        assert "line 3 (row-2) failed: a cell that starts with a quote" in batch(server, source="in.tsv").stderr


def test_any_column_name_can_be_filled_in_and_json_stays():
    template = '{Price ($)} {{ Q1/Q2 }} {a, b} {"k": {Größe}} {2} {}'
    assert fill(template, {"Price ($)": 1, "Q1/Q2": "{Größe}", "Größe": None}) == '1 {Größe} {a, b} {"k": } {2} {}'
    with pytest.raises(KeyError):
        fill("{Price (€)}", {"Price ($)": 1})


@pytest.mark.parametrize("status", [200, 503])
def test_a_row_that_never_gets_an_answer_fails_alone(status):
    with FakeServer(lambda request: echo(request) if "two" in str(request) else refusal("no", status)) as server:
        result = batch(server, "--concurrency", 1, "--timeout", 1)
    assert (result.exit_code, list(answers()), "will be sent again" in result.stderr) == (1, ["b"], status == 503)


def test_answers_to_two_versions_of_a_declared_schema_bring_a_warning():
    with FakeServer(
        lambda request: Raw(json.dumps({"model": "m/s", "schema_digest": str(request)}).encode())
    ) as server:
        assert "2 versions of m/s" in batch(server).stderr


def test_an_empty_row_is_not_sent_and_a_partly_empty_one_brings_a_warning(folder):
    (folder / "in.csv").write_text("id,subject,text\na,, \u200b\nb,,two\nc,#N/A,\n")
    with FakeServer(echo) as server:
        result = batch(server, "--prompt", "{id}: {subject} {text}")
    assert (result.exit_code, answers(), len(server.requests)) == (1, {"b": "b:  two"}, 1)
    assert "line 2 (a) failed: there is nothing in subject or text" in result.stderr
    assert "1 had an empty cell" in result.stderr


@pytest.mark.parametrize("change", [lambda path: path.write_text('{"text": 0}\n'), lambda path: path.unlink()])
def test_an_input_that_changes_during_the_run_loses_no_row_and_is_no_success(folder, change):
    (folder / "in.jsonl").write_text("".join(f'{{"text": "{number:5000}"}}\n' for number in range(40)))

    def respond(request):
        if len(server.requests) == 1:
            change(folder / "in.jsonl")
        return echo(request)

    with FakeServer(respond) as server:
        result = batch(server, "--concurrency", 1, source="in.jsonl")
    assert (result.exit_code, len(answers())) == (1, 40) and "in.jsonl changed during the run" in result.stderr


def test_numbers_reach_the_prompt_as_they_are_written_even_from_a_txt_file(folder):
    (folder / "in.txt").write_text('{"id": 1.10, "text": [1.10, 12345678901234567890.5, 1e3]}\n')
    with FakeServer(echo) as server:
        batch(server, source="in.txt")
    assert answers() == {"1.10": "[1.10, 12345678901234567890.5, 1e3]"}


def test_azure_s_paths_lead_to_the_same_routes(server, folder):
    urls = {
        "/chat/completions": api.CHAT,
        "openai/deployments/gpt/chat/completions/?api-version=2024-10-21": api.CHAT,
        "/completions": api.COMPLETIONS,
        "/openai/v1/responses": api.RESPONSES,
    }
    rows = [json.dumps({"custom_id": url, "url": url, "body": api.body(path)}) for url, path in urls.items()]
    (folder / "in.jsonl").write_text("\n".join(rows))
    assert truecast("batch", "in.jsonl", "out.jsonl", "--url", server.url).exit_code == 0
    objects = [each["response"]["body"]["object"] for each in sorted(entries(), key=lambda each: each["line"])]
    assert objects == ["chat.completion", "chat.completion", "text_completion", "response"]
