import json

import pytest

from tests.support.orders import ORDER, SCHEMAS
from tests.support.saved_forms import SAVED_FORMS
from tests.support.server import manifest
from truecast.client.schema_files import read_declaration
from truecast.constraints.source import Source
from truecast.spec.documents import DocumentError


@pytest.fixture
def read(tmp_path):
    def read(content, suffix=""):
        path = tmp_path / "schema.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_declaration(f"{path}{suffix}").source

    return read


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_schema_reads_the_same_however_it_was_saved(read, form):
    assert read(SAVED_FORMS[form](json.dumps(ORDER, indent="\t"))) == Source.json_schema(ORDER)


def test_kubernetes_objects_beside_a_schema_are_ignored(read):
    assert read("apiVersion: v1\nkind: Secret\n---\nenum: [yes, no]\n") == Source.json_schema({"enum": ["yes", "no"]})


def test_a_manifest_gives_its_declared_schemas(read):
    both, one = (json.dumps(manifest({"model": "m", "schemas": schemas})) for schemas in (SCHEMAS, SCHEMAS[:1]))
    assert read(one) == Source.json_schema(ORDER)
    assert read(both, "#mood") == Source.choices(["glad", "sad"])
    with pytest.raises(DocumentError, match="#NAME with one of the schemas that it declares: order, mood"):
        read(both)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"type": "object", "requierd": ["a"]}', r"unknown keyword \(at /requierd\). Did you mean required"),
        ('{"properties": {"a/b": {"anyOf": [{"max_length": 3}]}}}', "/a~1b/anyOf/0/max_length.* maxLength"),
        ('{"type": "str"}', "at /type"),
        ('{"name": "order", "schema": {"type": "object"}}', "is not a JSON Schema"),
        ('{"type": "string", "type": "null"}', 'duplicate key "type"'),
        ('{"type": "string",\n}', "line 2, column 1|line 1, column 18"),
        ("type: string\n---\ntype: integer", "found 2 documents"),
        ("", "found 0 documents"),
    ],
)
def test_mistakes_are_named(read, text, message):
    with pytest.raises(DocumentError, match=message):
        read(text)


def test_annotations_and_property_names_are_not_misspellings(read):
    annotations = "$schema $id $anchor $comment $dynamicAnchor title description default examples deprecated readOnly"
    schema = {"properties": {"tpye": {"const": {"tpye": 1}}}, "x-types": 1} | dict.fromkeys(annotations.split(), "")
    assert read(json.dumps(schema)) == Source.json_schema(schema)
