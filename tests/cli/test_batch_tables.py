"""From documents and rows to a table."""

import csv
import json
import time
from pathlib import Path

import openpyxl
import pytest

from tests.support import api
from tests.support.command import truecast
from tests.support.documents import Scan, pdf, workbook
from tests.support.fake_server import FakeServer, Raw, refusal
from tests.support.orders import AN_ORDER
from truecast.inputs.columns import unguarded

pytestmark = pytest.mark.slow

RECEIPTS = """
from pydantic import BaseModel, field_validator

class Tax(BaseModel):
    rate: float

class Line(BaseModel):
    name: str
    taxes: list[Tax] = []

class Shop(BaseModel):
    city: str

class Receipt(BaseModel):
    total: float
    shop: Shop | None = None
    tags: list[str] = []
    lines: list[Line] = []

    @field_validator("total")
    @classmethod
    def positive(cls, total):
        if total <= 0:
            raise ValueError("it must be positive")
        return total
"""
RECEIPT = "receipts.py:Receipt"
FIELDS = ["total", "shop.city", "tags", "lines", "needs_review"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("receipts.py").write_text(RECEIPTS)
    Path("any.json").write_text('{"type": "object"}')
    Path("in").mkdir()
    return tmp_path


def reply(content, **marks):
    choice = {"message": {"content": content}, "finish_reason": "stop", **marks}
    return Raw(json.dumps({"choices": [choice]}).encode(), 200, "application/json")


def echo(request):
    content = request["messages"][-1]["content"]
    return reply(content if isinstance(content, str) else " ".join(part.get("text", "IMAGE") for part in content))


def save(**files):
    for name, content in files.items():
        Path("in", name.replace("_", ".")).write_bytes(content.encode() if isinstance(content, str) else content)


def batch(server, *options, source="in", out="out.csv"):
    return truecast("batch", source, out, "--url", server.url, *options)


def rows(name="out.csv"):
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_a_folder_becomes_a_table_under_a_declared_schema(server):
    save(a_txt="Buy ACME", b_pdf=pdf("Buy more"), c_txt="", labels_csv="file\n")
    server.engine.add_scripts(AN_ORDER, AN_ORDER)
    result = batch(server, "--schema", "order")
    assert [row[:4] for row in rows()] == [
        ["file", "ticker", "shares", "action"],
        ["a.txt", "ACME", "1300", "BUY"],
        ["b.pdf", "ACME", "1300", "BUY"],
        ["c.txt", "", "", ""],
    ]
    assert rows()[1][4].startswith("low confidence: ticker (0.") and rows()[3][4] == "error: it is empty"
    assert result.exit_code == 1 and "1 left out" in result.stderr
    assert sorted("Buy more" in request.prompt for request in server.engine.requests) == [False, True]


def test_the_rows_keep_their_order_and_their_columns_and_lists_get_files(folder):
    first = '{"total": 1.10, "shop": {"city": "Köln"}, "tags": ["a"], "lines": [{"name": "x"}, %s]}'
    first %= '{"name": "y", "taxes": [{"rate": 0.070}]}'
    with Path("in.csv").open("w") as file:
        csv.writer(file).writerows([["total", "text"], ["007", first], ["", '{"total": 2, "shop": null, "lines": []}']])

    def respond(request):
        text = request["messages"][0]["content"]
        time.sleep(0.1 * (text == first))
        marks = {"field_confidence": {"/total": 0.95, "/lines/1/name": 0.41}, "overridden_fields": ["/shop/city"]}
        return reply(text, **marks if text == first else {"field_confidence": {"/total": 0.99}})

    with FakeServer(respond) as server:
        result = batch(server, "--prompt", "{text}", "--schema", RECEIPT, source="in.csv")
        assert (result.exit_code, rows()[0]) == (0, ["row_id", "input.total", "text", *FIELDS])
        doubt = "low confidence: lines[2].name (0.41)"
        assert [row[:2] + row[3:] for row in rows()[1:]] == [
            ["row-1", "007", "1.10", "Köln", '["a"]', "2", f"overridden: shop.city; {doubt}"],
            ["row-2", "", "2", "", "", "0", ""],
        ]
        assert rows("out.lines.csv") == [
            ["row_id", "item", "name", "taxes", "needs_review"],
            ["row-1", "1", "x", "", ""],
            ["row-1", "2", "y", "1", doubt],
        ]
        assert rows("out.lines.taxes.csv")[1:] == [["row-1", "2/1", "0.070", ""]]

        options = "--prompt", "{text}", "--schema", RECEIPT, "--thresholds", "thresholds.json"
        Path("thresholds.json").write_text('{"/total": 0.97, "/lines/*/name": 0.4}')
        assert "need review: 1" in batch(server, *options, source="in.csv").stderr
        assert (rows()[1][-1], len(server.requests)) == ("overridden: shop.city; low confidence: total (0.95)", 2)
        Path("thresholds.json").write_text('{"/tags/*": 0.5, "/lines/*/taxes": 0.5, "/lines/*/nmae": 0.97}')
        assert "threshold for /lines/*/nmae" in batch(server, *options, source="in.csv").stderr


def test_text_stays_text_in_a_spreadsheet():
    texts = ["=1+1", "00123", "-45.00", "1-2", "@x", "#N/A", "<r><t>x</t></r>", "http://a.example", 'a,"b"\nc']
    answer = {f"={number}": text for number, text in enumerate(texts)} | {"long": 2**64, "yes": True, "bell": "\a"}
    save(a_txt=json.dumps(answer)[:-1] + ', "price": 1.10}', b_txt=json.dumps({"long": "x" * 40_000}))
    with FakeServer(echo) as server:
        for out in ("out.csv", "out.xlsx"):
            assert batch(server, "--schema", "any.json", out=out).exit_code == 0
    assert not [cell for row in rows() for cell in row if cell.startswith(("=", "@"))]
    assert list(map(unguarded, rows()[1])) == ["a.txt", *texts, str(2**64), "true", "\a", "1.10", ""]
    header, first, second = openpyxl.load_workbook("out.xlsx")["answers"].rows
    assert [(cell.value, cell.data_type) for cell in first[1:11]] == [(each, "s") for each in (*texts, str(2**64))]
    assert (first[11].value, first[13].value, first[13].number_format) == (True, 1.1, "0.00")
    assert {cell.data_type for cell in header} == {"s"} and second[-1].value == "too long for a cell: long"


def test_a_workbook_goes_in_and_comes_out_with_a_sheet_for_each_list():
    text = '{"answers": [{"a": 1}], "a/b": [{"a": 2}]}'
    Path("in.xlsx").write_bytes(workbook(Data=[["March"], ["ID", "zip", "text"], [7, (412, "00000"), text]]))
    with FakeServer(echo) as server:
        assert batch(server, "--prompt", "{text}", source="in.xlsx", out="out.xlsx").exit_code == 0
    assert {sheet.title: list(sheet.values)[1] for sheet in openpyxl.load_workbook("out.xlsx")} == {
        "answers": (7, "00412", text, 1, 1, None),
        "answers_2": (7, 1, 1, None),
        "a_b": (7, 1, 2, None),
    }


def test_the_class_is_obeyed_or_the_row_fails_with_its_message():
    save(a_txt="mends", b_txt="insists")

    def respond(request):
        first, *later = request["messages"]
        return reply('{"total": 5}' if later and first["content"] == "mends" else '{"total": -5}')

    with FakeServer(respond) as server:
        assert batch(server, "--schema", RECEIPT).exit_code == 1
        assert [(row[1], row[-1]) for row in rows()[1:]] == [
            ("5", ""),
            ("-5", "broken rule: total: it must be positive"),
        ]
        assert len(server.requests) == 5 and "it must be positive" in server.requests[-1]["messages"][-1]["content"]
        Path("receipts.py").write_text(RECEIPTS.replace("<= 0", "> 0.0"))
        batch(server, "--schema", RECEIPT)
    assert [(row[1], row[-1]) for row in rows()[1:]] == [("-5", "")] * 2


def test_a_long_document_is_refused_and_then_runs_page_by_page(server):
    save(a_txt="word " * 9000 + "\f\f" + "word " * 9000)
    assert "send it page by page with --by-page" in batch(server, "--schema", "mood").stderr
    server.engine.add_scripts("glad", "glad")
    assert batch(server, "--schema", "mood", "--by-page", "--no-confidence").exit_code == 0
    assert rows() == [
        ["file", "page", "answer", "needs_review"],
        ["a.txt", "1", "glad", ""],
        ["a.txt", "2", "", "blank page"],
        ["a.txt", "3", "glad", ""],
    ]


def test_a_template_goes_around_a_document_s_pictures():
    save(a_pdf=pdf(Scan()), b_txt="{file}")
    with FakeServer(echo) as server:
        batch(server, "--prompt", "<{file}>{text}</>")
        batch(server, "--prompt", "Read this.", out="plain.csv")
        assert "no field 'body', but text, file" in batch(server, "--prompt", "{body}", out="bad.csv").stderr
    assert [row[1] for row in rows()[1:]] == ["<a.pdf> IMAGE </>", "<b.txt>{file}</>"]
    assert rows("plain.csv")[2][1] == "Read this.\n\n{file}"


def test_a_later_run_sends_only_what_is_new_or_changed_and_loses_no_correction():
    save(a_txt="one", b_txt="two", c_txt="three")
    out = Path("in/out.csv")
    with FakeServer(echo) as server:
        batch(server, "--concurrency", 1, out=out)
        whole, answers = rows(out), Path("in/out.csv.jsonl")
        out.unlink()
        answers.write_bytes(answers.read_bytes()[:-9])
        result = batch(server, out=out)
        assert (rows(out), len(server.requests), "warning" in result.stderr) == (whole, 4, False)
        out.write_text("corrected")
        save(b_txt="2", d_txt="four")
        Path("in/a.txt").unlink()
        assert "out-edited-1.csv" in batch(server, out=out).stderr
        assert "did not write it" in batch(server, out="in/out-edited-1.csv").stderr
    assert ([row[1] for row in rows(out)[1:]], len(server.requests)) == (["2", "three", "four"], 6)
    assert Path("in/out-edited-1.csv").read_text() == "corrected"


def test_a_server_that_refuses_confidence_is_asked_without():
    save(a_txt='{"a": 1}', b_txt='{"a": 2}', c_txt='{"a": 3}')
    with FakeServer(lambda request: refusal("no") if "structured_outputs" in request else echo(request)) as server:
        result = batch(server, "--schema", "any.json", "--concurrency", 1)
    assert (result.exit_code, len(server.requests)) == (0, 4) and "gives no confidence" in result.stderr


def test_the_replies_of_all_dialects_go_into_a_table(server):
    paths = {path: api.body(path) for path in (api.CHAT, api.COMPLETIONS, api.RESPONSES)}
    paths["/v1/messages"] = api.body(max_tokens=50)
    lines = [json.dumps({"custom_id": path, "url": path, "body": body}) for path, body in paths.items()]
    Path("in.jsonl").write_text("\n".join([*lines, lines[0]]))
    server.engine.add_scripts(*[AN_ORDER] * 4)
    batch(server, "--schema", "order", source="in.jsonl")
    assert [row[:2] for row in rows()[1:5]] == [[path, "ACME"] for path in paths]
    assert all("low confidence" in row[-1] for row in rows()[1:5])
    assert rows()[5][1:] == ["", "", "", "error: line 1 has the same id"]
