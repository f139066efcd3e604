"""Each case lists the answer's tokens, as tests/generation/transcripts.py describes."""

import pytest

from tests.generation.transcripts import ANY_TEXT, transcript
from truecast.constraints.source import Source
from truecast.generation.output.fields.confidence import field_confidence


def confidence(*tokens, **options):
    return pytest.approx(field_confidence(transcript(*tokens, **options)), abs=1e-5)


def test_every_scalar_and_empty_container_has_its_pointer():
    text = '{"a/b": [1, {"é": "x\\",:["}, [], [null]],\n "": { }, "c": {"d": true}}'
    assert confidence(*text) == dict.fromkeys(["/a~1b/0", "/a~1b/1/é", "/a~1b/2", "/a~1b/3/0", "/", "/c/d"], 1)


def test_doubt_about_whitespace_and_punctuation_does_not_count():
    opening = (' "', {' "': 0.5, '"': 0.3, "\n": 0.2})
    closing = ('",', {'",': 0.5, '"}': 0.25, '"': 0.25})
    assert confidence('{"a":', opening, ("x", {"x": 0.8, "y": 0.2}), closing, '"b":1}') == {"/a": 0.8, "/b": 1}


def test_a_choice_between_types_counts_even_if_it_is_made_before_the_value():
    assert confidence('{"a":', (" ", {" ": 0.6, " null": 0.4}), "7", "}") == {"/a": 0.6}


def test_a_number_depends_on_the_token_that_ends_it():
    assert confidence("[", "1", (",", {",": 0.4, "]": 0.3, "0": 0.2, ".": 0.1}), "2]") == {"/0": 0.7, "/1": 1}


def test_a_token_shared_by_two_values_counts_for_each_what_it_says_of_it():
    shared = ('","y', {'","y': 0.5, '","n': 0.25, 's"': 0.25})
    assert confidence('["', "x", shared, '"]') == {"/0": 0.75, "/1": 2 / 3}


def test_what_is_not_listed_counts_against_the_value():
    assert confidence('"', ("x", {"x": 0.5, "y": 0.1}), '"') == {"": 0.5}


def test_a_choice_that_begins_another_depends_on_the_end_token():
    first = ("no", {"no": 0.75, "yes": 0.15, "none": 0.1})
    assert confidence(first, ("", {"": 0.5, "ne": 0.5}), constraint=ANY_TEXT) == {"": 0.75 * 0.5}


@pytest.mark.parametrize(
    ("written", "ending", "pointers"),
    [('["a", "b', '"]', ["/0"]), ('["a", 13', "]", ["/0"]), ('["a", "b"', ", 0]", ["/0", "/1"]), ("13", "", [])],
)
def test_a_value_that_a_forced_close_has_touched_has_none(written, ending, pointers):
    assert confidence(*written, ending=ending) == dict.fromkeys(pointers, 1)


@pytest.mark.parametrize(("sampled", "shorter", "rest"), [(" null", " ", "]"), (" -", " ", "1]"), ("120", "12", "]")])
def test_a_shorter_token_that_leads_to_another_value_counts_against_it(sampled, shorter, rest):
    assert confidence("[", (sampled, {sampled: 0.51, shorter: 0.49}), rest) == {"/0": 0.51}


@pytest.mark.parametrize(("other", "expected"), [("dog", 1), ("cat", 0.05), ("cattle", 0.05)])
def test_the_beginning_of_a_choice_counts_for_it_if_no_other_begins_so(other, expected):
    token = ("category", {"category": 0.05, "cat": 0.95})
    assert confidence(token, constraint=Source.choices(["category", other])) == {"": expected}


def test_a_token_that_may_be_another_choice_does_not_count_for_this_one():
    first = ("n", {"n": 0.1, "no": 0.7, "not": 0.2})
    assert confidence(first, "ot", constraint=Source.choices(["no", "not"])) == {"": 0.3}


def test_what_the_mask_forbade_counts_only_where_it_overruled_the_model():
    assert confidence("[", ("4", {"4": 0.5, "5": 0.1}, {"x": 0.4}), "]") == {"/0": 0.5 / 0.6}
    assert confidence("[", ("4", {"4": 0.09, "5": 0.01}, {"-": 0.9}), "]") == {"/0": 0.09}


@pytest.mark.parametrize("schema", [{"const": "paid"}, {"enum": ["paid"]}, {"allOf": [{"const": "paid"}]}])
def test_a_value_that_the_schema_fixes_is_certain(schema):
    value = ("paid", {"paid": 0.01, "p": 0.02}, {"open": 0.97})
    assert confidence('["', value, '"]', constraint={"items": schema}) == {"/0": 1}


def test_shorter_tokens_of_a_listed_value_count_for_it():
    tokens = ('{"a":', (' "', {' "': 0.6, " ": 0.4}), ("paid", {"paid": 0.3, "pa": 0.6, "open": 0.1}), '"}')
    assert confidence(*tokens, constraint={"properties": {"a": {"enum": ["paid", "open"]}}}) == {"/a": 0.9}


def test_zeros_at_the_end_of_a_fraction_do_not_count():
    assert confidence("[7.6", ("0", {"0": 0.5, "]": 0.4, "5": 0.1}), "]") == {"/0": 0.9}
    assert confidence("[7.6", ("]", {"0": 0.4, "]": 0.6})) == {"/0": 1}


def test_quotation_marks_around_a_number_do_not_count():
    numbers = {"items": {"type": "number"}}
    opening, zero = {"7": 0.2, "8": 0.1, '"': 0.7}, {"0": 0.45, '"': 0.5, "5": 0.05}
    assert confidence("[", ("7", opening), ".6]", constraint=numbers) == {"/0": 2 / 3}
    assert confidence("[", ('"', opening), "7.6", ("0", zero), '"]', constraint=numbers) == {"/0": 0.9 * 0.9}


def test_a_value_whose_key_the_model_did_not_want_is_doubtful():
    key = ("rate", {"rate": 0.1}, {"vat": 0.9})
    assert confidence('{"', key, '": 2}', constraint={"properties": {"rate": {}}}) == {"/rate": 0.1}


def test_a_value_that_the_model_wanted_to_leave_out_is_doubtful():
    assert confidence("[1", (",", {",": 0.1}, {"]": 0.9}), " 2]") == {"/0": 1, "/1": 0.1}
