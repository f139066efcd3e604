import itertools
from random import Random

import pytest

from truecast.measure.quality.coverage import confidence_curve
from truecast.measure.quality.grading import confidence_by_field, grade_fields
from truecast.measure.spelling import Comparison


@pytest.mark.parametrize("seed", range(5))
def test_auroc_is_the_share_of_pairs_in_the_right_order(seed):
    random = Random(seed)
    fields = [(random.randint(0, 9) / 9, random.random() < 0.6) for _ in range(50)]
    pairs = list(itertools.product(*([score for score, mark in fields if mark is wanted] for wanted in (True, False))))
    expected = sum(1 if right > wrong else 0.5 * (right == wrong) for right, wrong in pairs) / len(pairs)
    assert confidence_curve(fields, 0.9).auroc == pytest.approx(expected)


def test_the_recommended_threshold_is_the_lowest_that_is_shown_to_reach_the_target():
    fields = [(0.99, True)] * 100 + [(0.9, True)] * 98 + [(0.9, False)] * 2 + [(0.4, True), (0.4, False)] * 100
    curve = confidence_curve(fields, 0.95)
    assert (curve.recommended.confidence, curve.recommended.coverage) == (0.9, 0.5)
    assert [point.accuracy.rate for point in curve.points] == [1, 0.99, 0.745]


def test_a_few_right_fields_recommend_nothing():
    curve = confidence_curve([(0.9, True)] * 10, 0.95)
    assert (curve.recommended, curve.auroc) == (None, None)


def test_mistakes_are_told_apart():
    expected = {"a": 1, "b": 1, "c": None, "d": None, "e": 0, "f": [], "g": ["x"], "h": None, "i": False, "j": None}
    answer = {"b": None, "c": "x", "d": {"deep": 0}, "e": 2, "f": ["x"], "g": [], "i": True, "j": False}
    assert grade_fields(expected, answer, Comparison()) == {
        "/h": None,
        **dict.fromkeys(("/a", "/b", "/g"), "missed"),
        **dict.fromkeys(("/c", "/d", "/f", "/j"), "invented"),
        **dict.fromkeys(("/e", "/i"), "wrong"),
    }


def test_an_array_has_the_confidence_of_all_its_items():
    given = {"/a/0": 0.5, "/a/1/x": 0.5, "/ab": 0.9}
    assert confidence_by_field({"a": [1], "ab": 1, "c": 1}, given) == {"/a": 0.25, "/ab": 0.9}
