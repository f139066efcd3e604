"""`truecast check --against`, Pydantic models as schemas, and `--version`."""

import json
from importlib.metadata import version

import pytest

from tests.support.command import truecast
from tests.support.server import manifest

pytestmark = pytest.mark.slow

MODELS = """
from typing import Literal
from pydantic import BaseModel, field_validator
print("importing")
class Old(BaseModel):
    mood: Literal["glad", "sad"]
class New(BaseModel):
    mood: Literal["glad", "sad", "mad"]
class Noted(Old):
    note: str = ""
class Never(New):
    @field_validator("mood")
    def never(cls, mood):
        raise ValueError("no mood will do")
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "moods.py").write_text(MODELS)
    for name, schemas in {
        "old": [{"name": "a", "choices": ["x"]}, {"name": "b", "grammar": 'root ::= "x"'}],
        "new": [{"name": "b", "grammar": 'root ::= "x"+'}, {"name": "c", "choices": ["x"]}],
    }.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(manifest({"model": "a/b", "schemas": schemas})))


@pytest.mark.parametrize(
    ("new", "old", "exit_code", "shown"),
    [
        ("moods:New", "moods.py:Old", 4, 'for example {"mood":"mad"}'),
        ("moods:Old", "moods:New", 0, "compatible"),
        ("moods:Old", "moods:Noted", 0, 'warning   /properties/note: the optional field "note" is gone'),
        ("new.json", "old.json", 4, "old.json#a: Removed"),
        ("new.json#b", "old.json#b", 5, "cannot decide"),
        ("new.json#c", "old.json#a", 0, "compatible"),
        ("new.json", "moods:Old", 1, "MANIFEST#NAME"),
        ("moods:New", "absent.json", 1, "cannot read absent.json"),
        ("moods:Nwe", "moods:Old", 1, "no attribute 'Nwe'"),
        ("modes:New", "moods:Old", 1, "No module named 'modes'"),
    ],
)
def test_against(new, old, exit_code, shown):
    result = truecast("check", new, "--against", old)
    assert result.exit_code == exit_code and shown in result.output


def test_the_changes_are_in_the_json():
    (entry,) = json.loads(truecast("check", "moods:New", "--against", "moods:Old", "--json").stdout)["schemas"]
    assert [(each["pointer"], each["decided"]) for each in entry["changes"]] == [("/properties/mood/enum", True)]


def test_ask_and_eval_take_a_class(server, tmp_path):
    server.engine.add_scripts('{"mood": "mad"}')
    assert truecast("ask", "How?", "--schema", "moods:New", "--url", server.url).stdout == '{"mood": "mad"}\n'
    (tmp_path / "cases.jsonl").write_text('{"prompt": "How?", "expected": {"mood": "mad"}}')
    assert "no valid answer could be right" in truecast("eval", "cases.jsonl", "--schema", "moods:Old").stderr


def test_version():
    assert truecast("--version").stdout == f"truecast {version('truecast')}\n"


def test_two_checkouts_do_not_share_the_modules_that_they_import(tmp_path):
    for checkout, kind in (("v1", "int"), ("v2", "float")):
        (package := tmp_path / checkout / "shop").mkdir(parents=True)
        (package / "__init__.py").write_text(f"Amount = {kind}")
        (package / "models.py").write_text("import pydantic, shop\nclass Line(pydantic.BaseModel):\n    n: shop.Amount")
    assert truecast("check", "v2/shop/models.py:Line", "--against", "v1/shop/models.py:Line").exit_code == 4
    assert "models.py:CLASS" in truecast("check", "v1/shop/models.py").stdout


def test_check_says_what_only_the_class_enforces():
    assert truecast("check", "moods:New", "--strict").exit_code == 0
    result = truecast("check", "moods:Never", "--strict")
    assert result.exit_code == 3
    assert "moods:Never: Checked" in result.stdout and "class     Never.mood: never" in result.stdout
