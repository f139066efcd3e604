import datetime
import pickle

import pytest

from tests.support.documents import workbook
from truecast.inputs import extra
from truecast.inputs.columns import guarded, unguarded
from truecast.inputs.tables import read_records
from truecast.inputs.values import as_text
from truecast.spec.documents import DocumentError


@pytest.fixture
def read(tmp_path):
    def read(name, content, *arguments):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_records(tmp_path / name, *arguments))

    return read


def test_a_json_number_keeps_its_spelling(read):
    value = '[1.10, 12345678901234567890.12, 1E3, {"é": 0.50}, true, null]'
    [record] = pickle.loads(pickle.dumps(read("in.jsonl", f'{{"text": {value}}}')))
    assert as_text(record.fields["text"]) == value


def test_a_workbook_s_cell_reads_as_it_is_shown_but_is_never_rounded(read):
    shown = {
        "1.10": (1.1, "0.00"),
        "-1234.567": (-1234.567, '#,##0.00 "EUR";[Red]-#,##0.00'),
        "00412": (412, "00000"),
        "7.5%": (0.075, "0.0%"),
        "0.3": 0.1 + 0.2,
        "0.00000012": 1.2e-7,
        "123456789012345": 123456789012345,
        "2026-03-09": datetime.date(2026, 3, 9),
        "2026-03-09 08:14:00": datetime.datetime(2026, 3, 9, 8, 14),
        "a\nb": "a_x000D_\nb",
    }
    records = read("in.xlsx", workbook(Sheet=[["text"], *([cell] for cell in shown.values())]))
    assert [as_text(record.fields["text"]) for record in records] == list(shown)


def test_the_header_is_found_under_a_title_and_on_its_sheet(read):
    rows = [["Receipts, March"], [], ["id", None, "Text"], [1, "x", "one"], [], [2]]
    expected = [(4, {"id": "1", "column 2": "x", "Text": "one"}), (6, {"id": "2", "column 2": "", "Text": ""})]
    for name, content in (
        ("in.xlsx", workbook(Notes=[["Read me"]], Data=rows)),
        ("in.csv", "Receipts, March\n\nid;;Text\n1;x;one\n\n2;;\n"),
    ):
        records = read(name, content, ["text"])
        assert [(each.line, {key: as_text(cell) for key, cell in each.fields.items()}) for each in records] == expected


def test_of_two_sheets_that_fit_one_must_be_chosen(read):
    content = workbook(March=[["text"], ["one"]], April=[["text"], ["two"]])
    with pytest.raises(DocumentError, match="March, April all have its columns; choose one with --sheet"):
        read("in.xlsx", content, ["text"])
    assert read("in.xlsx", content, ["text"], "April")[0].fields == {"text": "two"}


@pytest.mark.parametrize(
    ("name", "cause"), [("in.xlsx", r"not a whole \.xlsx file"), ("in.xls", r"save it as \.xlsx or \.csv")]
)
def test_an_unreadable_workbook_is_named(read, name, cause):
    with pytest.raises(DocumentError, match=cause):
        read(name, "id,text\n")


def test_a_missing_library_names_the_extra(read, monkeypatch):
    monkeypatch.setattr(extra, "_is_installed", lambda _: False)
    with pytest.raises(DocumentError, match=r"install truecast\[documents\]"):
        read("in.xlsx", "")


@pytest.mark.parametrize(
    "text",
    [
        'id,text\n1,"open\n2,ok\n3,size 5"\n',
        'id;text\na;"open\n\nb;size 5"\n',
        'id,text\n9,"Hello, world\n10,12 eggs, large\n11,size 5"\n',
        'id, text\n1, "open\n2, size 5"\n',
        'text,id\n"open,1\nok,2\nsize 5",3\n',
        'id,text,shop\n1,"open,x\n2,size 5",y\n',
        'id,text,shop\n1,"open,x\n2,ok,5"\n',
        'id\ttext\n1\t"open\n2\tsize 5"\n',
    ],
)
def test_two_stray_quotes_cannot_swallow_rows_unnoticed(read, text):
    [record] = read("in.csv", text)
    assert "a cell that starts with a quote has taken in the next" in record.fault


@pytest.mark.parametrize(
    "row",
    [
        'Bob,"Hello\nThanks, Ann"',
        '1,"TOTAL\n12,50"',
        '1,"Acme\n12, Mill Lane"',
        '1,"12 JALAN,TAMPOI\nJOHOR BAHRU,JOHOR"',
        '1,"Acme\n2,ok\nThank you"',
    ],
)
def test_a_cell_may_have_several_lines_with_commas(read, row):
    assert [record.fault for record in read("in.csv", f"id,text\n{row}\n")] == [None]


@pytest.mark.parametrize("text", ['text\tid\n"Acme\nTotal"\t1\n', 'text,id\n"Points: 1,460\nThank you",1\n'])
def test_so_may_a_cell_in_the_first_column(read, text):
    assert [record.fault for record in read("in.csv", text)] == [None]


def test_only_a_formula_is_guarded_and_the_guard_can_be_undone():
    formulas, plain = ["=1+1", " @SUM(A1)", "-2+3", "\tx", "'=x", "+cmd|' /C calc'!A0"], ["-45.00", "'t is", "a=b", ""]
    assert list(map(guarded, formulas + plain)) == [f"'{each}" for each in formulas] + plain
    assert [unguarded(guarded(each)) for each in formulas + plain] == formulas + plain
