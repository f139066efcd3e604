"""Where the values of an answer are, and at which of them the constraint overruled the model."""

import json

import pytest

from tests.generation.transcripts import ANY_TEXT, plan_for, transcript
from truecast.constraints.source import Source
from truecast.generation.constraint.guide import build_guide
from truecast.generation.constraint.spec import Calls, OutputSpec, Tool
from truecast.generation.events import Chunk
from truecast.generation.family.known import FAMILIES
from truecast.generation.output.fields.overrides import is_overridden
from truecast.generation.output.fields.transcript import Transcript

MOODS = Source.choices(["glad", "sad"])
MAP = {"additionalProperties": {"type": "integer"}, "propertyNames": {"pattern": "^[a-z]+$"}}
TWO = {"properties": {"a": {}, "b": {}}}
RATE = {"properties": {"tax_rate": {"type": "number"}}}


def forced(text, wanted):
    return text, {text: 0.1}, {wanted: 0.9}


def overridden(tokens, constraint):
    written = transcript(*tokens, constraint=constraint)
    return [each.pointer for each in written.settled if is_overridden(written, each)]


@pytest.mark.parametrize("syntax", [each.calls for each in FAMILIES.values()], ids=FAMILIES)
@pytest.mark.parametrize("step", [1, 5, 1000])
def test_the_values_of_calls_are_found_in_every_markup(syntax, step):
    kinds = {"zip": "string", "n": "integer", "boxes": "array", "fast": "boolean"}
    schema = {"type": "object", "properties": {name: {"type": kind} for name, kind in kinds.items()}}
    output = OutputSpec(calls=Calls((Tool("ship", Source.json_schema(schema), ""),), syntax, True, True))
    arguments = {"zip": "é 1", "n": -15, "boxes": [{"kg": 2.5}, []], "fast": True}
    text = syntax.write([("ship", arguments if syntax.markup else json.dumps(arguments, ensure_ascii=False))])
    chunks = [Chunk(text[start : start + step]) for start in range(0, len(text), step)]
    written = Transcript(plan_for(output, build_guide(output)), [], chunks)
    found = {each.pointer: written.text[each.start : each.end].decode() for each in written.settled if each.is_value}
    quote = getattr(syntax.markup, "raw_quote", None) or '"'
    assert found.pop("0#/zip").replace(quote, "") == "é 1" and found.pop("0#/fast").lower() == "true"
    assert found == {"0#/n": "-15", "0#/boxes/0/kg": "2.5", "0#/boxes/1": "[]"}


@pytest.mark.parametrize(
    ("tokens", "constraint", "pointers"),
    [
        pytest.param(['{"a": "25', forced("1", "/"), '2-12-25"}'], TWO, ["/a"], id="a date"),
        pytest.param(['{"a": "SANG KEE', forced('"}', " BAR")], TWO, ["/a"], id="a string that is cut"),
        pytest.param(['{"a": "12 JALAN', forced('"}', "\n")], TWO, ["/a"], id="a line break that ends a string"),
        pytest.param(['{"a": "12"', forced("}", " pipe")], TWO, ["/a"], id="a quotation mark in a string"),
        pytest.param(['{"a":', forced(" ", " -"), "45}"], TWO, ["/a"], id="a sign"),
        pytest.param(['{"a": 1', forced("}", ".")], TWO, ["/a"], id="a fraction"),
        pytest.param(['{"a": 1,', forced(' "', "2"), 'b": 1}'], TWO, ["/a"], id="a separator of thousands"),
        pytest.param(['{"a":', forced(' "', " null"), 'x"}'], TWO, ["/a"], id="null"),
        pytest.param(['{"a":', forced(" [", " null"), "1]}"], TWO, ["/a"], id="another type than an array"),
        pytest.param(['{"a": [1', forced("]", ","), "}"], TWO, ["/a"], id="an array that is cut"),
        pytest.param(['{"a": [1', forced(",", "]"), " 2]}"], TWO, ["/a/1"], id="an item too many"),
        pytest.param(['{"a": "x', forced('",', '"}'), ' "b": 1}'], TWO, ["/b"], id="a required key"),
        pytest.param(['{"a": 1', forced(",", "}"), ' "c": 1, "b": 1}'], TWO, ["/c", "/b"], id="past an undeclared key"),
        pytest.param(['{"', forced("foo", "Foo"), '": 1}'], MAP, ["/foo"], id="the key of a map"),
        pytest.param(['{"', forced("tax", "vat"), '_rate": 20}'], RATE, ["/tax_rate"], id="another key"),
        pytest.param(['{"tax_', forced("rate", "sum"), '": 20}'], RATE, ["/tax_rate"], id="another end of a key"),
        pytest.param(['{"tax_rate', forced('":', "_"), " 20}"], RATE, ["/tax_rate"], id="a longer key"),
        pytest.param(['{"tax_rate": "', forced("0", "N"), '"}'], RATE, ["/tax_rate"], id="a string for a number"),
        pytest.param(['{"tax_rate": "1', forced("2", ","), '34"}'], RATE, ["/tax_rate"], id="thousands in a string"),
        pytest.param([forced("sad", "neutral")], MOODS, [""], id="a choice"),
        pytest.param([forced("4", "-"), "5"], ANY_TEXT, [""], id="a pattern's start"),
        pytest.param(["45", forced("", ".")], ANY_TEXT, [""], id="a pattern's end"),
    ],
)
def test_a_forbidden_favourite_that_means_another_value_is_an_override(tokens, constraint, pointers):
    assert overridden(tokens, constraint) == pointers


@pytest.mark.parametrize(
    ("tokens", "constraint"),
    [
        pytest.param([forced('{"', "Sure"), 'a": 1}'], TWO, id="a chatty opening"),
        pytest.param([forced("sad", "The")], MOODS, id="a chatty opening of a choice"),
        pytest.param([forced('"', "```"), 'a"'], True, id="a fence"),
        pytest.param(["sad", forced("", " because")], MOODS, id="a reason after a choice"),
        pytest.param(['{"a": 1}', forced("", "\n")], TWO, id="a line break at the end"),
        pytest.param(['{"a":', forced(" 1", "\n\n"), "}"], TWO, id="whitespace"),
        pytest.param(['{"a": "x', forced(" ", "\n"), 'y"}'], TWO, id="other whitespace in a string"),
        pytest.param(['{"a": "x', forced("é", "\\u"), '"}'], TWO, id="an escape"),
        pytest.param(['{"a":', forced(" true", " True"), "}"], TWO, id="Python's words"),
        pytest.param(['{"a":', forced(' "', " '"), 'x"}'], TWO, id="Python's quotation marks"),
        pytest.param(['{"a": ', forced('"', "7"), '7.60"}'], TWO, id="a number as a string"),
        pytest.param(['{"a": "x', forced('"}', '",')], TWO, id="a further key"),
        pytest.param(['{"', forced("a", "b"), '": 1, "b": 2}'], TWO | {"required": ["a"]}, id="the order of keys"),
        pytest.param(['{"', forced("tax", "Tax"), '_rate": 20}'], RATE, id="the case of a key"),
        pytest.param(['{"tax', forced("_", "Rate"), 'rate": 20}'], RATE, id="the separators of a key"),
        pytest.param(['{"a": "', ("x", {"x": 0.3}, {"y": 0.25, "z": 0.25}), '"}'], TWO, id="an allowed favourite"),
        pytest.param(['["', forced("x", "y"), '"]'], {"items": {"const": "x"}}, id="a constant"),
    ],
)
def test_other_forbidden_tokens_are_none(tokens, constraint):
    assert overridden(tokens, constraint) == []
