"""Choosing a model among GGUF files."""

import pytest

from truecast.gguf.files import GgufError, choose_files, names_gguf, source_and_file

SPLIT = ["Q8/m-00001-of-00002.gguf", "Q8/m-00002-of-00002.gguf"]
SEVERAL = ["README.md", "m-q4.gguf", "mmproj-f16.gguf", *SPLIT]


@pytest.mark.parametrize(
    ("names", "wanted", "chosen"),
    [
        (["README.md", "m.GGUF", "._m.GGUF", "m-mmproj.gguf", "imatrix.gguf"], None, ["m.GGUF"]),
        (SPLIT[::-1], None, SPLIT),
        (SEVERAL, "m-q4.gguf", ["m-q4.gguf"]),
        (SEVERAL, SPLIT[1], SPLIT),
    ],
)
def test_the_named_or_the_only_model_is_chosen_with_all_its_parts(names, wanted, chosen):
    assert choose_files(names, wanted) == chosen


@pytest.mark.parametrize(
    ("names", "wanted", "cause"),
    [
        (SEVERAL, None, f"set spec.modelFile to one of {SPLIT[0]}, m-q4.gguf$"),
        (SEVERAL, "m-q5.gguf", f"has no m-q5.gguf; it has {SPLIT[0]}, m-q4.gguf$"),
        (SPLIT[:1], None, f"has no {SPLIT[1]}"),
        (["config.json", "model.safetensors"], None, "has no GGUF file"),
    ],
)
def test_a_choice_that_cannot_be_made_says_what_there_is(names, wanted, cause):
    with pytest.raises(GgufError, match=cause):
        choose_files(names, wanted)


@pytest.mark.parametrize(
    ("model", "split"),
    [
        ("org/name", ("org/name", None)),
        ("org/name.gguf", ("org/name.gguf", None)),
        ("hf://org/name.gguf", ("hf://org/name.gguf", None)),
        ("org/name/Q8/m.gguf", ("org/name", "Q8/m.gguf")),
        ("hf://org/name/m.gguf", ("hf://org/name", "m.gguf")),
        ("s3://bucket/m.gguf", ("s3://bucket", "m.gguf")),
        ("gs://bucket/a/b/m.gguf", ("gs://bucket/a/b", "m.gguf")),
        ("/m.gguf", ("/", "m.gguf")),
        ("~/my models/m.gguf", ("~/my models", "m.gguf")),
        ("here.gguf", (".", "here.gguf")),
    ],
)
def test_a_location_may_be_the_file_itself(tmp_path, monkeypatch, model, split):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "here.gguf").touch()
    assert source_and_file(model, None) == split


def test_a_model_without_an_engine_is_gguf_by_its_name_or_its_files(tmp_path):
    assert names_gguf("org/name-GGUF") and not names_gguf("org/name") and not names_gguf(str(tmp_path))
    (tmp_path / "m.gguf").touch()
    assert names_gguf(str(tmp_path))
    (tmp_path / "config.json").touch()
    assert not names_gguf(str(tmp_path))
