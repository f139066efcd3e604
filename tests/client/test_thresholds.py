import pytest

from tests.support.saved_forms import SAVED_FORMS
from truecast.client.thresholds import doubtful, read_thresholds, thresholds_text
from truecast.spec.documents import DocumentError

THRESHOLDS = {"/größe": 0.9, "/lines/*/price": 0.2, "/date": None}


def test_each_value_is_held_to_its_fields_threshold():
    confidence = {"/größe": 0.9, "/lines/0/price": 0.3, "/lines/1/price": 0.1, "/date": 1, "/a": 0.6, "/b": 0.4}
    assert doubtful(confidence, THRESHOLDS, 0.5) == ["/lines/1/price", "/date", "/b"]


@pytest.mark.parametrize("text", [thresholds_text(THRESHOLDS), "größe: 0.9\nlines/0/price: .2\ndate:\n"])
def test_a_file_reads_the_same_however_it_was_written(tmp_path, text):
    for save in SAVED_FORMS.values():
        (tmp_path / "file").write_bytes(save(text))
        assert read_thresholds(tmp_path / "file") == THRESHOLDS


@pytest.mark.parametrize("text", ['{"/a": 90}', '{"/a": true}', '{"/a": "0.9"}', "[0.9]", '{"/a": 0.9,}'])
def test_what_is_no_threshold_is_refused(tmp_path, text):
    (tmp_path / "limits.json").write_text(text)
    with pytest.raises(DocumentError, match=r"limits\.json"):
        read_thresholds(tmp_path / "limits.json")
