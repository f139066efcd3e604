"""`truecast declare`."""

import json

import pytest

from tests.support.command import truecast
from truecast.spec.documents import manifest_yaml, parse_documents
from truecast.spec.manifest import declarations_in

HEAD = "apiVersion: truecast.dev/v1alpha1\nkind: StructuredModel\nmetadata: {name: a}\nspec:\n  model: org/model\n"
MODULE = '''
from pydantic import BaseModel, Field, field_validator

class TillReceipt(BaseModel):
    """Extract the receipt.

    Prices are in €."""
    shop: str = Field(json_schema_extra={"x-quote": True})
    total: float
    tip: float = 0

    @field_validator("total")
    def is_positive(cls, total):
        assert total > 0
        return total
'''


@pytest.fixture
def declare(tmp_path):
    def run(*options, **expected):
        (tmp_path / "tills.py").write_text(MODULE)
        (tmp_path / "cases.jsonl").write_text(json.dumps({"prompt": "Café Zoë\n\n  4.50", "expected": expected}))
        return truecast("declare", f"{tmp_path}/tills.py:TillReceipt", "--examples", tmp_path / "cases.jsonl", *options)

    return run


def test_the_output_completes_a_manifest(declare, tmp_path):
    result = declare(total=4.5, shop="Café Zoë")
    (tmp_path / "model.yaml").write_text(HEAD + result.stdout)
    declared = declarations_in(tmp_path / "model.yaml")["till-receipt"]
    assert declared.prompt.opening() == [
        ("system", "Extract the receipt.\n\nPrices are in €."),
        ("user", "Café Zoë\n\n  4.50"),
        ("assistant", '{"shop": "Café Zoë", "total": 4.50}'),
    ]
    assert list(json.loads(declared.source.text)["properties"]) == ["shop", "total", "tip"]
    assert "prompt    instructions, valid examples (1)" in truecast("check", tmp_path / "model.yaml").stdout
    assert "TillReceipt.total: is_positive" in result.stderr


def test_the_examples_may_be_documents_with_a_table_of_labels(tmp_path):
    (tmp_path / "tills.py").write_text(MODULE)
    (tmp_path / "a.txt").write_text("Acme 10.70")
    (tmp_path / "labels.csv").write_text("file,total,tip,shop\na.txt,10.7,,Acme\nunread.txt,1,,Other\n")
    options = ("--examples", tmp_path, "--labels", tmp_path / "labels.csv", "--limit", 1)
    [part] = parse_documents(truecast("declare", f"{tmp_path}/tills.py:TillReceipt", *options).stdout)
    assert part["schemas"][0]["examples"] == [{"input": "Acme 10.70", "output": '{"shop": "Acme", "total": 10.70}'}]


@pytest.mark.parametrize(
    ("options", "shop", "total", "words"),
    [
        ((), "Café", -1, "line 1: the class rejects"),
        ((), "Acme", 1, "x-quote"),
        (("--name", "a/b"), "Café", 1, "name:"),
    ],
)
def test_what_a_server_would_refuse_is_not_printed(declare, options, shop, total, words):
    result = declare(*options, shop=shop, total=total)
    assert (result.exit_code, result.stdout) == (1, "") and words in result.stderr


@pytest.mark.parametrize(
    "text",
    [
        "no",
        "y",
        "1:30",
        "010",
        "1e3",
        " a\nb",
        "a\r\nb",
        "a\n\n",
        "a \n\tb\n  \n",
        "a\n\x1b",
        "a\u2028b\n",
        "# a: b",
        "a\n---\nb",
    ],
)
def test_a_text_is_read_back_as_it_was(text):
    assert parse_documents(manifest_yaml({"a": [{"b": text}]}), yaml_version=(1, 1)) == [{"a": [{"b": text}]}]
