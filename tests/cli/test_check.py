import json
from decimal import Decimal
from pathlib import Path

import pydantic
import pytest

from tests.support.command import truecast
from tests.support.saved_forms import SAVED_FORMS

QUICKSTART = Path(__file__).parents[2] / "examples/quickstart.yaml"
SHORT = {"type": "string", "maxLength": 8}
UNIQUE = {"type": "array", "items": {"type": "integer"}, "uniqueItems": True}


@pytest.fixture
def check(tmp_path):
    def run(content, *options, name="schema.json"):
        file = tmp_path / name
        file.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return truecast("check", file, *options)

    return run


def only_schema(result):
    [schema] = json.loads(result.stdout)["schemas"]
    return schema


def test_enforced_and_checked_keywords_are_listed_separately(check):
    result = check(UNIQUE, "--json")
    schema = only_schema(result)
    assert (result.exit_code, schema["state"], schema["checked"]) == (0, "Checked", ["/uniqueItems"])
    assert schema["enforced"] == ["/type", "/items", "/items/type"]
    assert "checked   /uniqueItems" in check(UNIQUE).stdout


@pytest.mark.parametrize(("schema", "status"), [(SHORT, 0), (UNIQUE, 3), (SHORT | {"minLenght": 1}, 3), (False, 1)])
def test_the_strict_exit_status(check, schema, status):
    assert check(schema, "--strict").exit_code == status


def test_a_refusal_has_its_pointer(check):
    result = check({"properties": {"a": {"pattern": "("}}}, "--json")
    assert (result.exit_code, only_schema(result)["error"]["pointer"]) == (1, "/properties/a/pattern")


@pytest.mark.parametrize(
    ("schema", "flags", "backend"),
    [
        ({"type": "string", "maxLength": 80}, [], "xgrammar"),
        ({"type": "string", "maxLength": 80}, ["--request"], "llguidance"),
        ({"const": {"a": 1, "b": 1}}, [], "xgrammar"),
        ({"const": {"a": 1, "b": 1}}, ["--key-order=any"], "llguidance"),
    ],
)
def test_the_backend_is_shown(check, schema, flags, backend):
    result = only_schema(check(schema, "--json", *flags))
    assert (result["state"], result["backend"]) == ("Exact", backend)
    assert f"backend   {backend}" in check(schema, *flags).stdout


def test_a_decimal_is_not_told_to_shorten_its_string(check):
    class Price(pydantic.BaseModel):
        net: Decimal | None = pydantic.Field(gt=0)

    assert [each["code"] for each in only_schema(check(Price.model_json_schema(), "--json"))["advice"]] == [
        "number-as-text"
    ]


def test_reasoning_that_is_optional_may_come_after_the_answer(check):
    (advice,) = only_schema(check(keyed("answer", reasoning=SHORT, answer=SHORT), "--json"))["advice"]
    assert advice["message"].endswith("so the reasoning cannot inform it. Require both.")


def keyed(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def tagged(kind):
    return keyed("kind", kind={"const": kind})


ADVICE = {
    "answer-before-reasoning": (
        keyed("answer", "reasoning", answer=SHORT, reasoning=SHORT),
        "/properties/answer",
        keyed("answer", "reasoning", reasoning=SHORT, answer=SHORT),
    ),
    "no-discriminator": ({"oneOf": [keyed(a=SHORT), keyed(b=SHORT)]}, "/oneOf", {"oneOf": [tagged(1), tagged(2)]}),
    "number-as-text": ({"anyOf": [{"type": "number"}, {"type": "string"}]}, "/anyOf/1", {"type": "number"}),
    "unwritable": (keyed(a=SHORT | {"enum": [1]}), "/properties/a", keyed(a=False)),
    "unbounded-string": ({"type": "string"}, "", SHORT),
    "forced-guess": (
        keyed("email", email=SHORT),
        "/properties/email",
        keyed("email", email=SHORT | {"type": ["string", "null"]}),
    ),
    "huge-enum": ({"enum": list(range(500))}, "/enum", {"enum": list(range(50))}),
    "costly-bound": ({"type": "string", "maxLength": 50_000}, "/maxLength", SHORT),
    "misspelt-keyword": (SHORT | {"minlength": 1}, "/minlength", SHORT | {"x-minlength": 1}),
    "misspelt-property": (keyed("nmae", name=SHORT), "/required", keyed("name", name=SHORT)),
    "unknown-format": (SHORT | {"format": "colour"}, "/format", {"type": "string", "format": "uuid"}),
    "unlikely-format": ({"type": "string", "format": "date"}, "/format", SHORT),
    "ignored-keyword": (
        {"$schema": "http://json-schema.org/draft-04/schema#", "const": 1},
        "/const",
        {"const": 1},
    ),
}


@pytest.mark.parametrize("code", ADVICE)
def test_advice_is_given_until_it_is_followed(check, code):
    flawed, pointer, fixed = ADVICE[code]
    advice = only_schema(check(flawed, "--json"))["advice"]
    assert [(each["code"], each["pointer"]) for each in advice] == [(code, pointer)]
    assert only_schema(check(fixed, "--json"))["advice"] == []


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_file_reads_alike_however_it_was_saved(check, form):
    for text, name in [(QUICKSTART.read_text(), "model.yaml"), (json.dumps(UNIQUE, indent="\t"), "schema.txt")]:
        saved = check(SAVED_FORMS[form](text), "--json", "--grammar", name=name)
        assert (saved.exit_code, saved.stdout) == (0, check(text.encode(), "--json", "--grammar", name=name).stdout)


def test_every_model_in_a_file_is_checked(check):
    other = QUICKSTART.read_text().replace("name: orders", "name: other").replace("choices: [", "regex: |\n        [")
    result = check(f"{QUICKSTART.read_text()}---\n{other}".encode(), "--json", "--strict")
    advice = {each["name"]: [one["code"] for one in each["advice"]] for each in json.loads(result.stdout)["schemas"]}
    assert advice == {
        "orders/order": [],
        "orders/sentiment": [],
        "other/order": [],
        "other/sentiment": ["trailing-newline"],
    }
    assert result.exit_code == 3


def test_a_grammar_is_recognised_by_its_suffix(check):
    result = check(b"root ::= missing", name="answer.gbnf")
    assert result.exit_code == 1
    assert "`missing` is not defined" in result.stdout


@pytest.mark.parametrize("content", [b"", b"name: not a schema", b"{", b"\xff\xfe\x00"])
def test_another_kind_of_file_does_not_pass(check, content):
    assert check(content).exit_code == 1


def test_control_characters_in_a_key_are_escaped(check):
    assert r"/properties/\x1b[2J/uniqueItems" in check({"properties": {"\x1b[2J": UNIQUE}}).stdout


@pytest.mark.parametrize(("first", "status"), [("\n  |", 3), (" |", 0), ("", 0)])
def test_a_bar_that_is_only_layout_is_a_likely_mistake(check, first, status):
    result = check(f'root ::={first} "yes"\n  | "no"\n'.encode(), "--strict", name="answer.gbnf")
    assert (result.exit_code, "[leading-bar]" in result.stdout) == (status, bool(status))
