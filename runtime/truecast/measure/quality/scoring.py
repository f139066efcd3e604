"""Scoring an evaluation: each answer field by field, each mode as a whole, and the constraint's effect."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from truecast.constraints.schema.nodes import child_pointer
from truecast.measure.quality.result import Effect, Mistake, Outcome, Overrides, Score
from truecast.measure.statistics import Percentiles, Proportion, holm_adjust, largest_loss, mcnemar_p_value, mean

SIGNIFICANCE = 0.05

_INDEX = re.compile(r"/[0-9]+(?=/|$)")
_NO_VALUE: tuple[Any, ...] = (None, "", [], {})
_MISTAKES = {(True, False): Mistake.MISSED, (False, True): Mistake.INVENTED}


def fields(value: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each value with its JSON pointer. Objects are flattened, and an array counts as one value."""
    for key, member in value.items():
        pointer = child_pointer(prefix, key)
        if isinstance(member, dict) and member:
            yield from fields(member, pointer)
        else:
            yield pointer, member


def grade_fields(expected: dict[str, Any], answer: Any) -> dict[str, bool]:
    """Whether each expected field is right. A field that is left out is right where null is expected."""
    if not isinstance(answer, dict):
        return {pointer: False for pointer, _ in fields(expected)}
    given = dict(fields(answer))
    entered = {pointer[:end] for pointer in given for end, character in enumerate(pointer) if character == "/"}
    return {
        pointer: pointer not in entered and _json_equal(value, given.get(pointer))
        for pointer, value in fields(expected)
    }


def mistakes(expected: dict[str, Any], answer: Any) -> dict[str, Mistake]:
    """The kind of each field that is not right. Null, an empty string and an empty array all stand for no value."""
    given = dict(fields(answer)) if isinstance(answer, dict) else {}
    marks, found = grade_fields(expected, answer), {}
    for pointer, value in fields(expected):
        is_given = any(each not in _NO_VALUE for at, each in given.items() if _is_within(at, pointer))
        if not marks[pointer]:
            found[pointer] = _MISTAKES.get((value not in _NO_VALUE, is_given), Mistake.WRONG)
    return found


def confidence_by_field(expected: dict[str, Any], of_values: Mapping[str, float]) -> dict[str, float]:
    """An array is graded as one field, so its confidence is the product of its items'."""
    within = {
        pointer: [each for at, each in of_values.items() if _is_within(at, pointer)] for pointer, _ in fields(expected)
    }
    return {pointer: math.prod(found) for pointer, found in within.items() if found}


def _json_equal(expected: Any, given: Any) -> bool:
    """Compare as JSON does: 1 equals 1.0, but not true."""
    if isinstance(expected, list) and isinstance(given, list):
        return len(expected) == len(given) and all(map(_json_equal, expected, given))
    if isinstance(expected, dict) and isinstance(given, dict):
        return expected.keys() == given.keys() and all(
            _json_equal(value, given[key]) for key, value in expected.items()
        )
    return bool(expected == given) and isinstance(expected, bool) == isinstance(given, bool)


def score(outcomes: Sequence[Outcome]) -> Score:
    answered = [outcome for outcome in outcomes if not outcome.failed]
    return Score(
        valid=Proportion.of([outcome.valid for outcome in outcomes]),
        right=Proportion.of([outcome.right for outcome in outcomes]),
        fields={field: Proportion.of(_field_grades(field, outcomes)) for field in _fields(outcomes)},
        mistakes={
            field: {kind: sum(each.mistakes.get(field) is kind for each in answered) for kind in Mistake}
            for field in _fields(outcomes)
        },
        overrides=_overrides(answered),
        failed=len(outcomes) - len(answered),
        truncated=sum(outcome.truncated for outcome in outcomes),
        mean_attempts=mean([outcome.attempts for outcome in answered]),
        mean_prompt_tokens=mean([outcome.prompt_tokens for outcome in answered]),
        mean_tokens=mean([outcome.tokens for outcome in answered]),
        latency=Percentiles.of([outcome.seconds for outcome in answered]),
    )


def _overrides(answered: Sequence[Outcome]) -> dict[str, Overrides]:
    grades: dict[str, list[list[bool]]] = {}
    for outcome in answered:
        for field, pointer in {_INDEX.sub("/*", each): each for each in outcome.overridden_fields}.items():
            # An array is graded as one field, and an object as several.
            related = [mark for at, mark in outcome.marks.items() if _is_within(pointer, at) or _is_within(at, pointer)]
            grades.setdefault(field, []).append(related)
    found = {}
    for field, answers in sorted(grades.items(), key=lambda pair: -len(pair[1])):
        graded = [all(marks) for marks in answers if marks]
        share = Proportion.of([index < len(answers) for index in range(len(answered))])
        found[field] = Overrides(share=share, right=Proportion.of(graded) if graded else None)
    return found


def _is_within(pointer: str, outer: str) -> bool:
    return f"{pointer}/".startswith(f"{outer}/")


def effects(unconstrained: Sequence[Outcome], constrained: Sequence[Outcome]) -> dict[str, Effect]:
    """Compare the two modes case by case, for each field. A case in which either request failed is left out."""
    pairs = [
        (before, after)
        for before, after in zip(unconstrained, constrained, strict=True)
        if not (before.failed or after.failed)
    ]
    flips, counts = {}, {}
    for field in _fields(unconstrained):
        changes = [after.marks[field] - before.marks[field] for before, after in pairs if field in before.marks]
        flips[field], counts[field] = (changes.count(-1), changes.count(1)), len(changes)
    p_values = holm_adjust([mcnemar_p_value(lost, gained) for lost, gained in flips.values()])
    return {
        field: Effect(
            lost=lost,
            gained=gained,
            p_value=p_value,
            worse=p_value < SIGNIFICANCE,
            largest_loss=largest_loss(lost, gained, counts[field]),
        )
        for (field, (lost, gained)), p_value in zip(flips.items(), p_values, strict=True)
    }


def _fields(outcomes: Sequence[Outcome]) -> list[str]:
    return list(dict.fromkeys(field for outcome in outcomes for field in outcome.marks))


def _field_grades(field: str, outcomes: Sequence[Outcome]) -> list[bool]:
    return [outcome.marks[field] for outcome in outcomes if field in outcome.marks]
