import pytest

from truecast.constraints.outline import outline_of
from truecast.constraints.source import Source

TREE = {"properties": {"name": {}, "left": {"$ref": "#"}, "right": {"$ref": "#"}}}
LINES = {"properties": {"lines": {"items": {"properties": {"a/b": {}}}}, "map": {"additionalProperties": {}}}}


def outline(schema):
    return outline_of(Source.json_schema(schema))


@pytest.mark.parametrize(
    ("schema", "is_free"),
    [
        ({}, True),
        ({"type": "string", "minLength": 1, "maxLength": 2000}, True),
        ({"anyOf": [{"type": "string"}, {"type": "null"}]}, True),
        ({"type": "string", "maxLength": 30}, False),
        ({"type": "number"}, False),
        ({"enum": ["a", "b"]}, False),
        ({"anyOf": [{"type": "string", "format": "date"}, {"type": "null"}]}, False),
        ({"type": "string", "allOf": [{"pattern": "^a"}]}, False),
    ],
)
def test_free_text_is_a_string_that_nothing_but_a_large_bound_constrains(schema, is_free):
    found = outline({"properties": {"a": {"$ref": "#/$defs/a"}}, "$defs": {"a": schema}})
    assert found.range(found.inside((0,), "a")).has_free_text is is_free


def test_the_tag_of_a_union_is_not_fixed():
    found = outline({"anyOf": [{"properties": {"tag": {"const": name}, name: {"const": 1}}} for name in "ab"]})
    assert [found.range(found.inside((0,), key)).values for key in ("tag", "a")] == [('"a"', '"b"'), ("1",)]


@pytest.mark.parametrize(
    ("schema", "pointer", "label"),
    [
        (LINES, "/lines/12/a~1b", "/lines/*/a~1b"),
        (LINES, "/map/secret", "/map/*"),
        (LINES, "/map/secret/1/2/3", "/map/*/*"),
        (TREE, "/left/right/left/name", "/left/*"),
        ({"items": {"$ref": "#"}}, "/0/0/0/0/0", "/*/*"),
    ],
)
def test_a_label_has_nothing_that_the_model_chose(schema, pointer, label):
    assert outline(schema).label(pointer) == label


def test_an_outline_stays_small_and_quick_to_follow_whatever_the_schema():
    many = {"anyOf": [{"properties": {"a": {"const": number}}} for number in range(1000)]}
    assert outline(many).inside((0,), "a") == ()
    repeated = {"properties": {str(key): {"$ref": "#/$defs/long"} for key in range(1000)}}
    assert outline(repeated | {"$defs": {"long": {"const": "x" * 100_000}}}).size < 1 << 20
