"""Comparing two versions of a schema. Each change is its pointer into the old one."""

import json
from random import Random

import jsonschema_rs
import pytest

from truecast.constraints.changes import compare
from truecast.constraints.source import Source

TEXT, NUMBER, NULL = {"type": "string"}, {"type": "integer"}, {"type": "null"}
CLOSED = {"additionalProperties": False}


def record(required=None, **properties):
    return {"type": "object", "properties": properties, "required": list(properties) if required is None else required}


def many(items, **keywords):
    return {"type": "array", "items": items, **keywords}


def tree(value):
    return record(["value"], value=value, children=many({"$ref": "#"}))


def pets(lives):
    return {"oneOf": [record(kind={"const": "cat"}, lives=lives), record(kind={"const": "dog"}, name=TEXT)]}


CASES = [
    (record(a=TEXT), record(a=TEXT | {"description": "new"}), []),
    (record(a=TEXT), record(a=TEXT, b=TEXT), []),
    (record([], a=TEXT), record(a=TEXT | {"maxLength": 3}), []),
    (record(["a"], a=TEXT, b=TEXT), record(a=TEXT), []),
    ({"enum": [1, 2]}, {"type": "integer", "minimum": 1, "maximum": 2}, []),
    ({"type": "number"}, NUMBER, []),
    ({"multipleOf": 0.01}, {"type": "number", "multipleOf": 0.05}, []),
    ({"additionalProperties": NUMBER}, record(a=NUMBER), []),
    ({"pattern": "^[a-z]+$"}, TEXT | {"pattern": "^[a-c]{2}$"}, []),
    (
        many(TEXT | {"format": "date"}, uniqueItems=True),
        many(TEXT | {"format": "date"}, uniqueItems=True, maxItems=3),
        [],
    ),
    ({"anyOf": [many(TEXT, uniqueItems=True), NULL]}, many(TEXT, uniqueItems=True, minItems=1), []),
    (tree(NUMBER), tree(NUMBER | {"minimum": 0}), []),
    (pets(NUMBER), pets(NUMBER | {"maximum": 9}), []),
    (record(a=TEXT) | CLOSED, record(a=TEXT | {"minLength": 1}) | CLOSED, []),
    (record(a=TEXT, b=TEXT), record([], a=TEXT), ["/required", "/required"]),
    (record(a={"enum": ["x"]}), record(a={"enum": ["x", "y"]}), ["/properties/a/enum"]),
    (record(a=TEXT) | CLOSED, record(["a"], a=TEXT, b=TEXT) | CLOSED, ["/additionalProperties"]),
    (record(a=TEXT) | CLOSED, record(a=TEXT), ["/additionalProperties"]),
    (record(a=NUMBER), record(a={"type": "number"}), ["/properties/a/type"]),
    (record(a=TEXT), record(a={"anyOf": [TEXT, NULL]}), ["/properties/a/type"]),
    (many(NUMBER | {"maximum": 5}, maxItems=2), many(NUMBER | {"maximum": 9}), ["/items/maximum", "/maxItems"]),
    (many(TEXT, uniqueItems=True), many(TEXT), ["/uniqueItems"]),
    (TEXT | {"format": "date", "maxLength": 12}, TEXT, ["/format", "/maxLength"]),
    ({"anyOf": [record(a=TEXT), NULL]}, {"anyOf": [record(a=NUMBER), NULL]}, ["/anyOf/0/properties/a/type"]),
    ({"anyOf": [TEXT, NULL]}, {"anyOf": [TEXT, NUMBER]}, ["/anyOf"]),
    (pets(NUMBER | {"maximum": 9}), pets(NUMBER), ["/oneOf/0/properties/lives/maximum"]),
    (pets(NUMBER)["oneOf"][0] | {}, pets(NUMBER), ["/properties/kind/const", "/required"]),
    (
        record(a=many({"$ref": "#/$defs/n"}), b={"$ref": "#/$defs/n"}) | {"$defs": {"n": NUMBER | {"maximum": 5}}},
        record(a=many({"$ref": "#/$defs/n"}, maxItems=0), b={"$ref": "#/$defs/n"}) | {"$defs": {"n": NUMBER}},
        ["/$defs/n/maximum"],
    ),
    (record(["a"], a=TEXT, b=NUMBER), record(a=TEXT) | {"minProperties": 2}, ["/properties/b/type"]),
    ({"anyOf": [record(k={"const": 1}), NULL]}, record(k={"enum": [1, True]}), ["/anyOf/0/properties/k/const"]),
    (tree(NUMBER), tree(TEXT), ["/properties/value/type"]),
    ({"additionalProperties": NUMBER}, {"type": "object", "additionalProperties": TEXT}, ["/additionalProperties"]),
    ({"prefixItems": [TEXT], "items": False}, many(TEXT), ["/items"]),
    ({"if": {"required": ["a"]}, "then": {"required": ["b"]}}, record([], a=TEXT, b=TEXT), ["/if"]),
]


def breaking_changes(new, old):
    return compare(new, old).breaking


def changes_of(old, new):
    changes = breaking_changes(Source.json_schema(new), Source.json_schema(old))
    for change in changes:
        accepted = [
            jsonschema_rs.is_valid(each, json.loads(change.example), validate_formats=True) for each in (old, new)
        ]
        assert accepted == [False, True], change
    return changes


@pytest.mark.parametrize(("old", "new", "pointers"), CASES)
def test_each_change_has_its_pointer_and_an_example(old, new, pointers):
    assert [change.pointer for change in changes_of(old, new)] == pointers


@pytest.mark.parametrize("seed", range(40))
def test_no_pair_is_called_compatible_if_another_case_s_example_tells_them_apart(seed):
    random = Random(seed)
    schemas = [schema for case in CASES for schema in case[:2] if "#" not in json.dumps(schema)]
    old, new = ({"anyOf": random.sample(schemas, 2)}, random.choice(schemas))
    changes = breaking_changes(Source.json_schema(new), Source.json_schema(old))
    values = [None, 0, 1, 7, 1.5, "", "ab", "2025-01-01", [], [1], ["a", "a"], [9, 9, 9], {}]
    if any(
        jsonschema_rs.is_valid(new, each, validate_formats=True)
        and not jsonschema_rs.is_valid(old, each, validate_formats=True)
        for each in values
    ):
        assert changes


def test_what_cannot_be_decided_has_no_example():
    old, new = (Source.json_schema(TEXT | {"pattern": each}) for each in (r"^(a+)\1$|^$", r"^(a+)\1$"))
    assert [(each.pointer, each.example) for each in breaking_changes(new, old)] == [("/pattern", None)]


def test_a_string_that_need_no_longer_be_a_quote_breaks_its_readers():
    quoted, free = (Source.json_schema(record(a=TEXT | {"x-quote": each})) for each in (True, False))
    assert [each.pointer for each in breaking_changes(free, quoted) if each.example] == ["/properties/a/x-quote"]
    assert not breaking_changes(quoted, free)
    assert breaking_changes(Source.json_schema(record(a={"enum": ["x"]})), quoted)[0].example == '{"a":"x"}'


@pytest.mark.parametrize(
    ("old", "new", "examples"),
    [
        (Source.choices(["a", "b"]), Source.choices(["b", "c", "d"]), ["c", "d"]),
        (Source("regex", "[0-9]+"), Source("regex", "[0-9]{4}"), []),
        (Source("regex", "a{2}|b"), Source("regex", "a{2,3}"), ["aaa"]),
        (Source("regex", "[a-z]+"), Source.choices(["a", "b"]), []),
        (Source("ebnf", 'root ::= "a"'), Source("ebnf", 'root ::= "b"'), ["b"]),
        (Source("ebnf", 'root ::= "a"'), Source("ebnf", 'root ::= "a"+'), [None]),
    ],
)
def test_other_kinds_of_constraint(old, new, examples):
    assert [change.example for change in breaking_changes(new, old)] == examples


LOOSER = [
    ("hostname", {"pattern": "^[a-z]+$"}),
    ("email", {"pattern": r"^[a-z]+@[a-z]+\.com$"}),
    ("regex", {}),
    ("idn-hostname", {"pattern": "^[a-z]+$"}),
    ("idn-email", {"pattern": r"^[a-z]+@[a-z]+\.com$"}),
]
PLACES = [
    lambda text: text,
    lambda text: record(a=many(text)),
    lambda text: {"anyOf": [text, NULL]},
    lambda text: {"type": "object", "additionalProperties": text},
    lambda text: {"type": "array", "contains": text},
    lambda text: {"anyOf": [record(a=text), record(b=NUMBER)]},
]


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(("name", "looser"), LOOSER)
def test_a_format_is_not_kept_by_a_rule_that_only_has_its_pattern(name, looser, place):
    formatted = TEXT | {"format": name}
    assert changes_of(place(formatted), place(TEXT | looser))
    assert not changes_of(place(formatted), place(formatted | {"minLength": 5}))


def test_a_looser_rule_without_a_known_example_is_undecided():
    old, new = (Source.json_schema(TEXT | each) for each in ({"format": "hostname"}, {"pattern": "^b+$"}))
    assert [(each.pointer, each.example) for each in breaking_changes(new, old)] == [("/format", None)]
    assert not changes_of(TEXT | {"format": "hostname"}, {"enum": ["example.com"]})


@pytest.mark.parametrize(
    ("old", "new", "dropped"),
    [
        (record([], a=TEXT, b=TEXT), record([], a=TEXT), {"/properties/b": 'the optional field "b" is gone'}),
        (record([], a=TEXT), record([], a=False), {"/properties/a": 'the optional field "a" is gone'}),
        (
            many({"anyOf": [record([], note=TEXT), NULL]}),
            many({"anyOf": [record([], remark=TEXT), NULL]}),
            {"/items/anyOf/0/properties/note": 'the optional field "note" is gone; was it renamed to "remark"?'},
        ),
        (record([], a=TEXT, b=TEXT), {"anyOf": [record(a=TEXT), record(b=TEXT)]}, {}),
        (record([], a=TEXT), record(a=TEXT, b=TEXT), {}),
        (record(a=TEXT, b=TEXT), record(a=TEXT), {}),
    ],
)
def test_an_optional_field_that_is_gone_is_named(old, new, dropped):
    assert dict(compare(Source.json_schema(new), Source.json_schema(old)).dropped) == dropped
