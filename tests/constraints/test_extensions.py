"""A keyword of ours is one entry in a table, which every stage reads. These tests add one."""

import json
import math
from fractions import Fraction

import pytest

from tests.constraints.enforcer import BACKENDS, Enforcer
from truecast import Constraint, ConstraintError
from truecast.constraints.changes import compare
from truecast.constraints.options import JsonStyle
from truecast.constraints.report import report_on
from truecast.constraints.schema.assertions import expect
from truecast.constraints.schema.extensions import EXTENSIONS
from truecast.constraints.schema.extensions.extension import Extension
from truecast.constraints.schema.extensions.quote import quoting_from
from truecast.constraints.source import Source
from truecast.constraints.validation_cost import steps_per_character
from truecast.generation.constraint.spec import Format
from truecast.generation.prompt.instructions import describe_format


class Sum(Extension):
    name = "x-sum"
    kinds = ("array",)
    instruction = "Make the items add up."

    def check(self, value, node):
        expect(not isinstance(value, str), self.name, "a number")
        return Fraction(value)

    def validate(self, value, instance):
        return None if sum(map(Fraction, instance)) == value else "does not add up"

    def cost(self, value):
        return 1000

    def advise(self, node):
        return [("no-items", "Say what the items are.")] if "items" not in node.keywords else []


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(EXTENSIONS, Sum.name, Sum())


def shares(total=0.3, **keywords):
    return {"type": "array", "items": {"type": "number"}, "x-sum": total, **keywords}


def test_a_malformed_value_is_refused_with_its_pointer():
    with pytest.raises(ConstraintError, match="must be a number") as raised:
        Constraint.from_json_schema({"properties": {"a": shares("all")}})
    assert raised.value.pointer == "/properties/a/x-sum"


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("schema", "pointer", "valid", "invalid"),
    [
        (shares(), "/x-sum", "[0.1, 0.2]", "[0.1]"),
        (shares(enum=[[0.3], [1]]), "/x-sum", "[0.3]", "[1]"),
        ({"type": "array", "items": {"type": "number"}, "not": {"x-sum": 0.3}}, "/not", "[0.1]", "[0.1, 0.2]"),
    ],
    ids=["alone", "beside an enum", "negated"],
)
def test_it_is_listed_as_checked_and_the_validator_decides_exactly(backend, schema, pointer, valid, invalid):
    constraint = Constraint.from_json_schema(schema, backend=backend)
    assert constraint.checked == (pointer,) and Enforcer(constraint.grammar).writes(valid)
    assert constraint.accepts(valid) and constraint.violation(invalid).endswith(f"at {pointer}")


def test_it_says_nothing_about_other_types():
    constraint = Constraint.from_json_schema({"type": "string", "x-sum": 1})
    assert constraint.checked == () and constraint.accepts('"text"')


def test_it_holds_beside_a_reference_in_an_old_draft():
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "$ref": "#/definitions/a", "x-sum": 1}
    constraint = Constraint.from_json_schema(schema | {"definitions": {"a": {"type": "array"}}})
    assert constraint.accepts("[1]") and not constraint.accepts("[2]")


def test_its_cost_its_advice_and_its_instruction_are_used():
    source = Source.json_schema({"x-sum": 1})
    assert 1000 <= steps_per_character(source) < math.inf
    assert report_on(source, JsonStyle(), thorough=False).advice == [("no-items", "/x-sum", "Say what the items are.")]
    assert describe_format(Format(source, "format")).endswith("\nMake the items add up.")


def test_a_version_that_changes_it_breaks_readers_and_one_that_keeps_it_does_not():
    old = Source.json_schema(shares())
    assert compare(Source.json_schema(shares(maxItems=3)), old).breaking == []
    assert [each.pointer for each in compare(Source.json_schema(shares(1)), old).breaking] == ["/x-sum"]


def test_a_quote_is_no_format():
    named = Constraint.from_json_schema({"type": "string", "format": "x-quote"})
    both = Constraint.from_json_schema({"type": "string", "format": "date", "x-quote": True})
    with quoting_from(["due 2027-01-31"]):
        assert named.accepts('"invented"') and both.accepts(json.dumps("2027-01-31"))
        assert both.violation('"2027-01-30"').endswith("at /x-quote") and both.violation('"due"').endswith("at /format")
