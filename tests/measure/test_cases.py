import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.saved_forms import SAVED_FORMS
from truecast.measure.cases import Case, read_cases
from truecast.measure.quality.expectations import check_expectations
from truecast.measure.schema import Schema, read_schema
from truecast.measure.spelling import Comparison
from truecast.spec.documents import DocumentError

EXAMPLE = Path(__file__).parents[2] / "examples/eval"
CASES = [{"prompt": "Grüße\u2028aus Köln", "expected": {"n": 1}}, {"prompt": "two", "expected": {"n": 2}, "id": 7}]
LINES = "".join(json.dumps(case, ensure_ascii=False) + "\n" for case in CASES)
LAYOUTS = {
    "lines": LINES,
    "indented": "\n".join(json.dumps(case, indent="\t") for case in CASES),
    "array": json.dumps(CASES, indent="\t"),
    "joined files": LINES.replace("\n", "\n\ufeff"),
    "YAML": '- prompt: "Grüße\\u2028aus Köln"\n  expected: {n: 1}\n---\nprompt: two\nexpected: {n: 2}\nid: 7\n',
}
PERSON = Schema(
    {
        "properties": {
            "age": {"type": "integer"},
            "member": {"enum": ["yes", "no"]},
            "home": {"$ref": "#/$defs/address"},
            "work": {"anyOf": [{"$ref": "#/$defs/address"}, {"type": "null"}]},
            "scores": {"properties": {"total": {}}, "additionalProperties": {"type": "number"}},
        },
        "required": ["age", "home"],
        "$defs": {"address": {"properties": {"city": {"pattern": "^\\w+$"}, "zip": {}}, "required": ["city", "zip"]}},
    }
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "cases.txt"


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_set_reads_the_same_however_it_was_saved(path, layout):
    for save in SAVED_FORMS.values():
        path.write_bytes(save(LAYOUTS[layout]))
        assert [case for _, case in read_cases(path)] == [Case(**case) for case in CASES]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"prompt": "a", "expcted": {}}', r"line 4: expcted: unknown field \(did you mean expected\?\)"),
        ('{"prompt": "a", "expected": {"n": 1, "n": 2}}', 'line 4, column 38: found duplicate key "n"'),
        ('{"prompt": "a", "expected": {"n": NaN}}', "line 4: NaN is not a JSON number"),
        ('{"prompt": "a", "expected": "{}"}', "line 4: expected: Input should be a valid dictionary"),
        ('{"prompt": "a"\n{"prompt": "b"}', "line 5, column 1: .* in the value that starts on line 4"),
        ("{'prompt': 'a'}", "line 4, column 2: Expecting property name enclosed in double quotes"),
        ('"a"', "line 4: expected an object with the fields prompt, expected"),
        ('[{"prompt": "a"}, {}]', "line 4, item 2: prompt: Field required"),
    ],
)
def test_a_mistake_is_named_with_its_line(path, line, message):
    path.write_text(f"{LINES}\n{line}\n")
    with pytest.raises(DocumentError, match=f"cases.txt, {message}"):
        read_cases(path)


def test_an_empty_set_is_refused(path):
    path.write_text("\n\n")
    with pytest.raises(DocumentError, match="holds no case"):
        read_cases(path)


@pytest.mark.parametrize(
    ("expected", "message"),
    [
        ({}, "expected: give the right value of at least one field"),
        ({"agee": 3}, r"expected.agee: the schema has no such property \(did you mean age\?\)"),
        ({"work": {"ctiy": "Oslo"}}, r"expected.work.ctiy: .*did you mean city"),
        ({"age": "3"}, 'expected.age: "3" is not of type "integer"'),
        ({"member": False}, 'expected.member: false is not one of "yes" or "no"'),
        ({"home": {"city": "New York"}}, r'expected.home.city: "New York" does not match \^\\w\+\$, so no valid'),
    ],
)
def test_values_that_no_answer_could_have_are_refused(expected, message):
    with pytest.raises(DocumentError, match=f"line 9: {message}"):
        check_expectations([("line 9", Case(prompt="a", expected=expected))], PERSON, Comparison())


def test_expected_values_may_be_a_part_of_an_answer():
    expected = {"home": {"city": "Oslo"}, "member": None, "scores": {"anything": 3}}
    assert check_expectations([("line 9", Case(prompt="a", expected=expected))], PERSON, Comparison()) is None


def test_the_example_set_is_what_its_generator_writes_and_fits_its_schema():
    generated = subprocess.run([sys.executable, EXAMPLE / "generate.py"], capture_output=True, text=True, check=True)
    assert generated.stdout == (EXAMPLE / "orders.jsonl").read_text()
    schema = read_schema(str(EXAMPLE / "order.schema.json"))
    assert all(schema.accepts(json.dumps(case.expected)) for _, case in read_cases(EXAMPLE / "orders.jsonl"))
