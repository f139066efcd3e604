"""Tests that the grammar enforces each keyword. The cases are model-written."""

import json
from random import Random

import pytest

from tests.constraints.enforcer import BACKENDS, Enforcer, repeats_a_key
from truecast import Constraint

INT, TEXT = {"type": "integer"}, {"type": "string"}
DRAFT_4 = {"$schema": "http://json-schema.org/draft-04/schema#"}
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}


def closed(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


EXACT = {
    "recursive reference": (
        closed(next={"$ref": "#"}),
        [{}, {"next": {"next": {}}}],
        [{"next": 1}, {"next": {"other": {}}}],
    ),
    "anchor": ({"$ref": "#n", "$defs": {"n": {"$anchor": "n"} | INT}}, [1], ["1"]),
    "identifier": ({"$id": "urn:a", "$ref": "urn:b", "$defs": {"b": {"$id": "urn:b"} | INT}}, [1], ["1"]),
    "escaped pointer": ({"$ref": "#/$defs/a~1b%20c", "$defs": {"a/b c": INT}}, [1], ["1"]),
    "keyword beside a reference": ({"$ref": "#/$defs/n", "minimum": 2, "$defs": {"n": INT}}, [2], [1]),
    "the same in draft 7": (DRAFT_7 | {"$ref": "#/definitions/n", "minimum": 2, "definitions": {"n": INT}}, [1], [""]),
    "draft 4's exclusive bound": (DRAFT_4 | INT | {"minimum": 2, "exclusiveMinimum": True}, [3], [2]),
    "draft 7's tuple": (DRAFT_7 | {"type": "array", "items": [INT], "additionalItems": TEXT}, [[1, ""]], [[1, 1]]),
    "nullable": (INT | {"nullable": True}, [None, 1], [""]),
    "nullable beside a draft's reference": (
        DRAFT_7 | {"$ref": "#/definitions/n", "nullable": True, "definitions": {"n": INT}},
        [None, 1],
        [""],
    ),
    "Gemini's dialect": (
        {
            "type": "ARRAY",
            "maxItems": "2",
            "items": {"type": "STRING", "enum": ["a"], "nullable": True, "format": None},
        },
        [["a", None]],
        [["b"], ["a"] * 3, "a"],
    ),
    "Gemini's numbers in quotes": ({"type": "INTEGER", "format": "enum", "enum": ["101", "-2"]}, [101, -2], [5]),
    "Gemini's dialect as its SDK for Python writes it": (
        {
            "type": "ARRAY",
            "min_items": 1,
            "items": {"type": None, "any_of": [{"type": "BOOLEAN"}, {"ref": "#/defs/n"}]},
            "defs": {"n": {"type": "INTEGER"}},
        },
        [[True, 1]],
        [[], ["a"]],
    ),
    "nullable beside a type and a reference": (
        INT | {"allOf": [{"$ref": "#/$defs/n"}], "nullable": True, "$defs": {"n": INT | {"minimum": 2}}},
        [None, 2],
        [1],
    ),
    "a discriminator's tag that only the union declares": (
        closed(kind=TEXT, a=INT, b=INT)
        | {"oneOf": [{"required": ["a"]}, {"required": ["b"]}], "discriminator": {"propertyName": "kind"}},
        [{"kind": "x", "a": 1}],
        [{"a": 1}],
    ),
    "a discriminator's tag keeps its place": (
        {
            "anyOf": [closed(["n"], n=INT, kind={"const": "a"}), closed(kind={"const": "b"}), {"type": "null"}],
            "discriminator": {"propertyName": "kind"},
        },
        [{"n": 1, "kind": "a"}, {"kind": "b"}, None],
        [{"n": 1}, {}],
    ),
    "annotations": (INT | {"title": "n", "default": "x", "x-unit": {"type": "nonsense"}}, [1], ["x"]),
    "allOf": ({"allOf": [INT, {"minimum": 2}, {"maximum": 3}]}, [2, 3], [1, 4]),
    "keyword beside anyOf": ({"maxLength": 1, "anyOf": [TEXT, INT]}, ["a", 10], ["ab", None]),
    "overlapping oneOf": (INT | {"oneOf": [{"maximum": 5}, {"minimum": 3}]}, [2, 6], [3, 5]),
    "oneOf by required keys": (
        closed(a=INT, b=INT) | {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
        [{"a": 1}, {"b": 1}],
        [{}, {"a": 1, "b": 1}],
    ),
    "not": (TEXT | {"not": {"enum": ["no"]}}, ["n", "not", ""], ["no"]),
    "if": (
        closed(["kind"], kind={"enum": ["a", "b"]}, size=INT)
        | {
            "if": {"properties": {"kind": {"const": "a"}}},
            "then": {"required": ["size"]},
            "else": {"maxProperties": 1},
        },
        [{"kind": "a", "size": 1}, {"kind": "b"}],
        [{"kind": "a"}, {"kind": "b", "size": 1}],
    ),
    "dependencies": (
        closed(a=INT, b=INT) | {"dependentRequired": {"a": ["b"]}},
        [{}, {"b": 1}, {"a": 1, "b": 1}],
        [{"a": 1}],
    ),
    "other keys": (
        {"type": "object", "properties": {"id": INT}, "additionalProperties": TEXT},
        [{"id": 1, "i": "", "idx": ""}],
        [{"id": ""}, {"other": 1}],
    ),
    "patternProperties": (
        closed() | {"patternProperties": {"^n": INT, "x$": {"minimum": 5}}},
        [{"n": 1, "nx": 5}],
        [{"nx": 1}, {"n": ""}, {"a": 1}],
    ),
    "propertyNames": ({"type": "object", "propertyNames": {"pattern": "^[a-c]$"}}, [{"a": 1}], [{"d": 1}]),
    "counts of keys": (
        closed(a=INT, b=INT, c=INT) | {"minProperties": 1, "maxProperties": 2},
        [{"b": 1}, {"a": 1, "c": 1}],
        [{}, {"a": 1, "b": 1, "c": 1}],
    ),
    "unevaluatedProperties": (
        {"type": "object", "allOf": [{"properties": {"a": INT}}], "unevaluatedProperties": False},
        [{"a": 1}],
        [{"a": 1, "b": 1}],
    ),
    "tuple": ({"type": "array", "prefixItems": [INT, TEXT], "items": False}, [[], [1], [1, ""]], [[""], [1, "", 1]]),
    "counts of items": (
        {"type": "array", "items": INT, "minItems": 2, "maxItems": 1000},
        [[1] * 2, [1] * 1000],
        [[1], [1] * 1001],
    ),
    "uniqueItems": (
        {"type": "array", "items": {"enum": ["a", "b", 1]}, "uniqueItems": True},
        [["b", 1, "a"]],
        [["a", "b", "a"]],
    ),
    "contains": ({"type": "array", "contains": INT, "maxContains": 1}, [["", 1]], [[""], [1, 2]]),
    "a pattern is searched for": (TEXT | {"pattern": "b+c"}, ["abbcd"], ["ac"]),
    "pattern, format and length": (
        TEXT | {"format": "ipv4", "pattern": "^10", "maxLength": 8},
        ["10.0.0.1"],
        ["10.0.0.10", "11.0.0.1", "10.0.0"],
    ),
    "length in code points": (TEXT | {"minLength": 2, "maxLength": 2}, ["😀é", '"\n'], ["😀", "abc"]),
    "unknown format": (TEXT | {"format": "colour"}, ["anything"], [1]),
    "structured constant": ({"enum": [{"a": [1]}, None]}, [{"a": [1]}, None], [{"a": [1, 1]}, {}]),
    "impossible branch": (closed(a={"type": "integer", "minimum": 2, "maximum": 1}, b=INT), [{"b": 1}], [{"a": 1}]),
}

FORMATS = {
    "date": ("2024-02-29", "2023-02-29"),
    "time": ("23:59:59.5+01:00", "24:00:00Z"),
    "date-time": ("2024-01-31T00:00:00Z", "2024-04-31T00:00:00Z"),
    "duration": ("P1DT2H", "PT"),
    "uuid": ("123e4567-e89b-12d3-a456-426614174000", "123e4567"),
    "ipv4": ("192.0.2.255", "192.0.2.256"),
    "ipv6": ("2001:db8::1", "2001::db8::1"),
    "uri": ("https://example.com/a?b#c", "/a"),
    "uri-reference": ("/a", "a b"),
    "iri": ("https://example.com/é", "é"),
    "iri-reference": ("/é", "a b"),
    "uri-template": ("/a/{b}", "/a/{b"),
    "json-pointer": ("/a~0", "/a~2"),
    "relative-json-pointer": ("1/a", "/a"),
    "hostname": ("a-b.example.com", "-a.example.com"),
    "email": ("a.b@example.com", "a..b@example.com"),
}
CASES = EXACT | {name: (TEXT | {"format": name}, [good], [bad]) for name, (good, bad) in FORMATS.items()}
ALSO_CHECKED = {"hostname": ("/format",), "email": ("/format",)}


@pytest.mark.parametrize("name", CASES)
def test_the_grammar_enforces(name):
    schema, valid, invalid = CASES[name]
    constraint = Constraint.from_json_schema(schema, extra_keys=True)
    enforcer = Enforcer(constraint.ebnf)
    assert constraint.checked == ALSO_CHECKED.get(name, ())
    for value in valid + invalid:
        assert enforcer.writes_value(value) == constraint.accepts(json.dumps(value)) == (value in valid), value
    random = Random(name)
    for text in filter(None, (enforcer.walk(random) for _ in range(10))):
        assert constraint.checked or constraint.accepts(text) != repeats_a_key(text), text


@pytest.mark.parametrize("text", ['{"n": "x", "n": 1}', '{"n": 1, "\\u006e": 1}', '{"n": [{"a": {"b": 1, "b": 1}}]}'])
def test_a_key_that_comes_twice_is_invalid_at_any_depth(text):
    constraint = Constraint.from_json_schema({"additionalProperties": {"type": ["integer", "array"]}})
    assert constraint.violation(text) == "the answer has the same key twice in one object"


@pytest.mark.parametrize(
    ("schema", "pointer", "invalid"),
    [
        ({"type": "array", "items": INT, "uniqueItems": True}, "/uniqueItems", [1, 1]),
        (closed(**{"a/b": TEXT | {"maxLength": 5000}}), "/properties/a~1b/maxLength", {"a/b": "x" * 5001}),
        (TEXT | {"pattern": r"^(.)\1$"}, "/pattern", "ab"),
    ],
)
def test_a_keyword_too_costly_for_the_grammar_is_listed_and_validated(schema, pointer, invalid):
    constraint = Constraint.from_json_schema(schema)
    assert constraint.checked == (pointer,)
    assert pointer in constraint.violation(json.dumps(invalid))


def test_thorough_moves_more_into_the_grammar():
    schema = TEXT | {"maxLength": 80}
    assert Constraint.from_json_schema(schema).checked == ("/maxLength",)
    assert Constraint.from_json_schema(schema, thorough=True).checked == ()


def test_keys_come_in_the_declared_order():
    enforcer = Enforcer(Constraint.from_json_schema(closed(reasoning=TEXT, answer=INT)).ebnf)
    assert enforcer.writes_value({"reasoning": "", "answer": 1})
    assert not enforcer.writes_value({"answer": 1, "reasoning": ""})


@pytest.mark.parametrize(
    ("schema", "is_written"),
    [
        ({"properties": {"a": INT}}, False),
        ({"properties": {"a": INT}, "additionalProperties": True}, True),
        ({"type": "object"}, True),
    ],
)
def test_other_keys_are_written_only_where_the_schema_asks_for_them(schema, is_written):
    assert Enforcer(Constraint.from_json_schema(schema).ebnf).writes_value({"b": 1}) == is_written


def test_with_extra_keys_the_others_may_come_anywhere():
    schema = {"properties": {"a": INT, "b": INT}, "required": ["b"]}
    enforcer = Enforcer(Constraint.from_json_schema(schema, extra_keys=True).ebnf)
    assert enforcer.writes_value({"$schema": "", "a": 1, "x": 1, "y": 1, "b": 1, "z": 1})
    assert not enforcer.writes_value({"b": 1, "x": 1, "a": 1})
    assert not enforcer.writes_value({"x": 1, "a": 1, "y": 1})


def test_in_a_large_object_another_key_may_still_extend_a_declared_one():
    names = [f"{first} {second}" for first in ("home", "work", "other") for second in FORMATS] + ["home", "work"]
    schema = {"properties": dict.fromkeys(names, INT), "additionalProperties": TEXT}
    enforcer = Enforcer(Constraint.from_json_schema(schema).ebnf)
    assert all(enforcer.writes_value({f"{name}_en": ""}) for name in names)
    assert not any(enforcer.writes_value({name: ""}) for name in names)


@pytest.mark.parametrize("key", ["id", r"\u0069d", r"i\u0064"])
def test_another_key_never_shadows_a_declared_one(key):
    constraint = Constraint.from_json_schema({"properties": {"id": INT}, "additionalProperties": TEXT})
    assert not Enforcer(constraint.ebnf).writes(f'{{"id":1,"{key}":""}}')


@pytest.mark.parametrize("schema", [TEXT, TEXT | {"maxLength": 1}, TEXT | {"pattern": "^[^]$"}])
def test_every_escape_is_written_but_no_control_character_or_half_of_a_pair(schema):
    enforcer = Enforcer(Constraint.from_json_schema(schema).ebnf)
    for inside in [*(rf"\{letter}" for letter in '"\\/bfnrt'), r"\u0000", r"\u00e9", r"\ud83d\ude00"]:
        assert enforcer.writes(f'"{inside}"'), inside
    for inside in ["\n", "\x00", r"\ud800", r"\ude00", r"\x41", "\\"]:
        assert not enforcer.writes(f'"{inside}"'), inside


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("spaces", [b" ", b"\n", b"\t\n", b"\r\n \t"])
def test_an_answer_ends_even_if_the_model_prefers_whitespace(backend, spaces):
    schema = closed("ab", a={"const": [1]}, b={"type": "null"})
    text = Enforcer(Constraint.from_json_schema(schema, backend=backend).grammar).walk(
        Random(0), prefer=spaces, steps=800
    )
    assert json.loads(text) == {"a": [1], "b": None}
