"""`truecast eval` on labels as people keep them: in tables, beside documents, and in their own spelling."""

import json

import openpyxl
import pytest
from PIL import Image

from tests.support.command import truecast
from tests.support.fake_server import FakeServer, answer
from tests.support.saved_forms import SAVED_FORMS
from truecast.measure.cases import Case
from truecast.measure.quality.expectations import label_warnings
from truecast.measure.schema import Schema
from truecast.measure.sets import EvalSet
from truecast.measure.spelling import Comparison
from truecast.spec.declarations import SchemaPrompt

LINE = {"type": "object", "properties": {"item": {"type": "string"}, "price": {"type": "number"}}}
RECEIPT = {
    "type": "object",
    "properties": {
        "shop": {"type": "string", "x-quote": True},
        "date": {"type": "string", "format": "date"},
        "total": {"type": "number"},
        "code": {"type": ["string", "null"]},
        "paid": {"type": "boolean"},
        "card": {"anyOf": [{"properties": {"kind": {"enum": ["Visa"]}}, "type": "object"}, {"type": "null"}]},
        "lines": {"type": "array", "items": LINE},
    },
    "required": ["shop", "date", "total", "code", "paid"],
}
TEXT = "CORNER\nSHOP 25/12/2018 total $1,234.50"
ANSWER = {"shop": "CORNER\nSHOP", "date": "2018-12-25", "total": 1234.5, "code": None, "paid": True}
STRICT = """
import pydantic
class Total(pydantic.BaseModel):
    total: float
    @pydantic.field_validator("total")
    def small(cls, total):
        assert total < 100, "too large"
        return total
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "receipt.json").write_text(json.dumps(RECEIPT))
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.txt").write_text(TEXT)


def evaluate(tmp_path, *arguments, respond=lambda _: answer(json.dumps(ANSWER)), schema="receipt.json"):
    with FakeServer(respond) as server:
        options = ["--schema", schema, "--url", server.url, "--way", "constrained", "--json", "out.json"]
        result = truecast("eval", *arguments, *options)
    written = tmp_path / "out.json"
    return result, json.loads(written.read_text()) if written.exists() else None, server.requests


async def expected_in(path, **options):
    return [case.expected for _, case in await EvalSet(path, Schema(RECEIPT), **options).read(None)]


async def test_the_schema_decides_what_a_cell_means(tmp_path):
    table = 'Text;Shop;Total;code;paid;card.kind;note\nx;12;"1.234,50";007;Yes;Visa;n\ny;\'=A;;;FALSE;;\nz;;;;;;n\n'
    for save in SAVED_FORMS.values():
        (tmp_path / "labels.csv").write_bytes(save(table))
        assert await expected_in(tmp_path / "labels.csv") == [
            {"shop": "12", "total": 1234.5, "code": "007", "paid": True, "card": {"kind": "Visa"}},
            {"shop": "=A", "code": None, "paid": False, "card": None},
        ]


async def test_a_workbook_has_its_lists_in_sheets_and_those_outrank_the_count(tmp_path):
    book = openpyxl.Workbook()
    lines = [
        ["file", "input.item", "item", "price"],
        ["a.txt", 1, "tea", 2.5],
        ["b.txt", 1, "jam", 1],
        ["a.txt", "", "bun"],
    ]
    for sheet, rows in ((book.active, [["file", "lines"], ["a.txt", 1]]), (book.create_sheet("lines"), lines)):
        for row in rows:
            sheet.append(row)
    book.save(tmp_path / "labels.xlsx")
    assert await expected_in(tmp_path / "in", labels=tmp_path / "labels.xlsx", sheet="Sheet") == [
        {"lines": [{"item": "tea", "price": 2.5}, {"item": "bun", "price": None}]}
    ]


@pytest.mark.parametrize("name", ["table.csv", "table.xlsx"])
def test_the_table_that_batch_wrote_is_a_set_of_labels(server, tmp_path, name):
    whole = json.dumps(ANSWER | {"card": {"kind": "Visa"}, "lines": [{"item": "=tea", "price": 2.5}, {"price": 1}]})
    server.engine.add_scripts(whole)
    assert truecast("batch", "in", name, "--schema", "receipt.json", "--url", server.url).exit_code == 0
    _, written, _ = evaluate(tmp_path, "in", "--labels", name, respond=lambda _: answer(whole))
    score = written["scores"]["constrained"]
    assert (score["right"]["rate"], len(score["fields"]), score["items"]["/lines/*/price"]["count"]) == (1, 7, 2)


def test_labels_in_the_documents_spelling_are_right_only_if_that_is_ignored(tmp_path):
    (tmp_path / "in/a.json").write_text(json.dumps({"shop": "Corner Shop", "date": "25/12/2018", "total": "$1,234.50"}))
    (tmp_path / "in/b.txt").write_text("no labels")
    result, _, requests = evaluate(tmp_path, "in")
    assert (result.exit_code, requests) == (1, [])
    assert "a.json: expected.date" in result.stderr and "--ignore" in result.stderr

    result, written, _ = evaluate(tmp_path, "in", "--ignore", "dates, numbers")
    assert [each["count"] for each in written["scores"]["constrained"]["fields"].values()] == [0, 1, 1]
    assert "does not have: in/a.json (shop). With --ignore case,spacing, 1 of them" in result.stdout
    assert "for want of labels: b.txt" in result.stdout

    result, written, _ = evaluate(tmp_path, "in", "--ignore", "all")
    assert written["scores"]["constrained"]["right"]["rate"] == 1 and "No quote" not in result.stdout
    assert evaluate(tmp_path, "in", "--ignore", "colour")[0].exit_code == 2


def test_an_image_is_sent_but_not_kept_in_the_result(tmp_path):
    Image.new("L", (8, 8)).save(tmp_path / "in/b.png")
    (tmp_path / "in/labels.csv").write_text("file,paid\nb.png,true\n")
    _, written, requests = evaluate(tmp_path, "in/labels.csv", "--prompt", "Read {file}.", "--system", "Be exact.")
    system, user = requests[-1]["messages"]
    assert system["content"].startswith("Be exact.") and [part["type"] for part in user["content"]] == [
        "text",
        "image_url",
    ]
    assert "base64" not in json.dumps(written) and written["trials"][0]["case"]["id"] == "b.png"


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("file,paid\nabsent.txt,true\n", "labels.csv, line 2: absent.txt: there is no such file"),
        ("body,paid\nx,true\n", "line 2: it has no column prompt, text or file"),
        ("text,paid\n#N/A,true\n", "line 2: its prompt uses no cell that is filled in"),
        ("text,payed\nx,true\n", "labels.csv has no labels"),
        ("text,total\nx,many\n", 'line 2: expected.total: "many" is not of type "number"'),
        ("text,lines\nx,2\n", "cannot read labels.lines.csv"),
    ],
)
def test_a_mistake_in_a_table_is_named(tmp_path, table, message):
    (tmp_path / "labels.csv").write_text(table)
    result, _, _ = evaluate(tmp_path, "labels.csv")
    assert result.exit_code == 1 and message in result.stderr


def test_a_case_that_is_one_of_the_schema_s_examples_is_warned_of():
    prompt = SchemaPrompt(examples=[{"input": "Acme\n", "output": "{}"}])
    located = [("line 1", Case(prompt="Zenith")), ("line 2", Case(prompt="Acme"))]
    [warning] = label_warnings(located, [], Schema(RECEIPT, prompt=prompt), Comparison())
    assert warning.endswith("give these answers away: line 2.")


def test_each_field_gets_its_own_threshold(tmp_path):
    def respond(request):
        is_right = request.get("seed", 0) < 8
        confidence = {"/total": 0.3 if is_right else 0.1, "/paid": 0.9}
        text = json.dumps(ANSWER | {"total": 1 if is_right else 2, "paid": False})
        reply = answer(text, field_confidence=confidence)
        reply.body = b'data: {"checked_keywords": []}\n\n' + reply.body
        return reply

    (tmp_path / "labels.csv").write_text("text,total,paid\n" + "x,1,true\n" * 16)
    options = ["labels.csv", "--thresholds", "thresholds.json", "--target-accuracy", 60]
    result, _, _ = evaluate(tmp_path, *options)
    assert (result.exit_code, "thresholds.json was not written" in result.stderr) == (1, True)
    evaluate(tmp_path, *options, respond=respond)
    assert json.loads((tmp_path / "thresholds.json").read_text()) == {"/total": 0.3, "/paid": None}


def test_an_answer_that_the_class_rejects_is_asked_for_again_and_is_not_valid(tmp_path):
    def respond(request):
        gives_in = len(request["messages"]) > 2 and request["seed"] == 0
        return answer('{"total": 5}' if gives_in else '{"total": 500}')

    (tmp_path / "strict.py").write_text(STRICT)
    (tmp_path / "labels.csv").write_text("text,total\nx,5\ny,500\n")
    _, written, requests = evaluate(tmp_path, "labels.csv", respond=respond, schema="strict:Total")
    outcomes = [each["outcomes"]["constrained"] for each in written["trials"]]
    assert [(each["attempts"], each["fault"]) for each in outcomes] == [
        (2, None),
        (3, "total: Assertion failed, too large"),
    ]
    assert written["scores"]["constrained"]["right"]["rate"] == 0.5
    assert "too large" in requests[-1]["messages"][-1]["content"] and "response_format" in requests[-1]
