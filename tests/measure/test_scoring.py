import pytest

from truecast.measure.quality import grading
from truecast.measure.quality.result import Outcome
from truecast.measure.quality.scoring import curves_by_field, effects, score
from truecast.measure.schema import extract_json
from truecast.measure.spelling import Comparison


def grade_fields(expected, answer):
    return {field: not mistake for field, mistake in grading.grade_fields(expected, answer, Comparison()).items()}


@pytest.mark.parametrize(
    ("expected", "given", "right"),
    [
        (1, 1.0, True),
        (1, True, False),
        (1, "1", False),
        ("a", "A", False),
        ([0, {"b": 1}], [0.0, {"b": 1}], True),
        ([0], [False], False),
        ([1, 2], [2, 1], False),
        (None, {"b": 1}, False),
        ({}, {}, True),
    ],
)
def test_values_are_compared_as_json(expected, given, right):
    assert grade_fields({"a": expected}, {"a": given, "other": 1}) == {"/a": right}


def test_nested_fields_are_graded_one_by_one():
    expected = {"a": {"b": 1, "c": 2}, "a/b": 3, "absent": None}
    assert grade_fields(expected, {"a": {"b": 1}}) == {"/a/b": True, "/a/c": False, "/a~1b": False, "/absent": True}
    assert not any(grade_fields(expected, None).values())


@pytest.mark.parametrize(
    ("answer", "found"),
    [
        ('Sure [see below]:\n```json\n{"a": [1]}\n``` Enjoy!', '{"a": [1]}'),
        ('{"a": {"b": 1}, "c"', '{"a": {"b": 1}, "c"'),
        ("no JSON", "no JSON"),
        ("[" * 100_000, "[" * 100_000),
    ],
    ids=["fenced", "cut short", "prose", "deep"],
)
def test_json_is_extracted_from_prose(answer, found):
    assert extract_json(answer) == found


def outcomes(failed=False, **fields):
    rows = zip(*fields.values(), strict=True)
    return [
        Outcome(marks={name: mark == "y" for name, mark in zip(fields, row, strict=True)}, seconds=1, failed=failed)
        for row in rows
    ]


def test_only_a_loss_beyond_chance_is_flagged():
    found = effects(
        outcomes(worse="yyyyyyyy", noisy="yyyynnnn", better="nnnnnnnn"),
        outcomes(worse="nnnnnnnn", noisy="nnnyynnn", better="yyyyyyyy"),
    )
    assert {name: (each.lost, each.gained, each.worse) for name, each in found.items()} == {
        "worse": (8, 0, True),
        "noisy": (3, 1, False),
        "better": (0, 8, False),
    }


def test_failed_requests_do_not_count_as_losses():
    assert effects(outcomes(a="y" * 10), outcomes(failed=True, a="n" * 10))["a"].lost == 0


def test_a_field_is_scored_over_the_cases_that_expect_it():
    fields = score(outcomes(a="yn", b="yy") + outcomes(a="y")).fields
    assert [(share.count, share.total) for share in fields.values()] == [(2, 3), (2, 2)]


def listed(expected, given, confidence=None):
    items = grading.grade_items({"lines": expected}, {"lines": given}, confidence or {}, Comparison())
    return Outcome(marks={"/lines": expected == given}, confidence={"/lines": 1}, items=tuple(items), seconds=1)


def line(name, price, **others):
    return {"name": name, "price": price, **others}


def test_a_missed_item_does_not_make_the_later_ones_wrong():
    found = score([listed([line("a", 1), line("b", 2), line("c", 3)], [line("b", 2), line("c", 4)])])
    assert {field: (each.count, each.total) for field, each in found.items.items()} == {
        "/lines/*/name": (2, 3),
        "/lines/*/price": (1, 3),
    }
    assert found.mistakes["/lines/*/price"] == {"missed": 1, "invented": 0, "wrong": 1}


def test_an_invented_item_counts_against_the_fields_that_have_labels():
    found = score([listed([line("a", 1)], [line("z", 9, note="n"), line("a", 1)])])
    assert {field: each["invented"] for field, each in found.mistakes.items()} == {
        "/lines": 0,
        "/lines/*/name": 1,
        "/lines/*/price": 1,
    }


def test_lists_within_items_are_scored_too():
    found = score([listed([{"tags": ["x", "y"]}], [{"tags": ["y"]}])]).items
    assert (found["/lines/*/tags"].count, found["/lines/*/tags/*"].rate) == (0, 0.5)


def test_an_item_has_the_confidence_of_its_place_in_the_answer():
    outcome = listed(["a", "b"], ["z", "b", "a"], {"/lines/0": 0.2, "/lines/1": 0.8, "/lines/2": 0.9})
    curves = curves_by_field([outcome] * 50, 0.95)
    assert {field: curve.recommended.confidence for field, curve in curves.items()} == {"/lines/*": 0.8}
