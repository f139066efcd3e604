"""Scoring an evaluation: each mode as a whole, the worth of its confidence, and the constraint's effect."""

from collections.abc import Sequence

from truecast.client.thresholds import field_of
from truecast.constraints.schema.nodes import is_within
from truecast.measure.quality.coverage import ConfidenceCurve, confidence_curve
from truecast.measure.quality.result import Effect, ItemGrade, Mistake, Outcome, Overrides, Score
from truecast.measure.statistics import Percentiles, Proportion, holm_adjust, largest_loss, mcnemar_p_value, mean

SIGNIFICANCE = 0.05


def score(outcomes: Sequence[Outcome]) -> Score:
    answered = [outcome for outcome in outcomes if not outcome.failed]
    items = _item_grades(outcomes)
    mistakes = {field: [each.mistakes.get(field) for each in answered] for field in _fields(outcomes)}
    mistakes |= {field: [each.mistake for each in grades] for field, grades in _item_grades(answered).items()}
    return Score(
        valid=Proportion.of([outcome.valid for outcome in outcomes]),
        right=Proportion.of([outcome.right for outcome in outcomes]),
        fields={field: Proportion.of(_field_grades(field, outcomes)) for field in _fields(outcomes)},
        items={field: Proportion.of([not each.mistake for each in grades]) for field, grades in items.items()},
        mistakes={field: {kind: made.count(kind) for kind in Mistake} for field, made in mistakes.items()},
        overrides=_overrides(answered),
        failed=len(outcomes) - len(answered),
        truncated=sum(outcome.truncated for outcome in outcomes),
        mean_attempts=mean([outcome.attempts for outcome in answered]),
        mean_prompt_tokens=mean([outcome.prompt_tokens for outcome in answered]),
        mean_tokens=mean([outcome.tokens for outcome in answered]),
        latency=Percentiles.of([outcome.seconds for outcome in answered]),
    )


def _item_grades(outcomes: Sequence[Outcome]) -> dict[str, list[ItemGrade]]:
    """By field. A field that only invented items have has no labels, so it is left out."""
    grades: dict[str, list[ItemGrade]] = {}
    for outcome in outcomes:
        for grade in outcome.items:
            grades.setdefault(grade.field, []).append(grade)
    return {field: found for field, found in grades.items() if {each.mistake for each in found} != {Mistake.INVENTED}}


def curves_by_field(outcomes: Sequence[Outcome], target: float) -> dict[str, ConfidenceCurve]:
    """A curve for each field. A list gets those of its items' fields, which the server gives confidence for."""
    items = _item_grades(outcomes)
    ranked = {
        field_of(field): [(each.confidence[field], each.marks[field]) for each in outcomes if field in each.confidence]
        for field in _fields(outcomes)
        if not any(is_within(inner, field) for inner in items)
    }
    for field, grades in items.items():
        ranked[field] = [(each.confidence, not each.mistake) for each in grades if each.confidence is not None]
    return {field: curve for field, values in ranked.items() if (curve := confidence_curve(values, target))}


def _overrides(answered: Sequence[Outcome]) -> dict[str, Overrides]:
    grades: dict[str, list[list[bool]]] = {}
    for outcome in answered:
        for field, pointer in {field_of(each): each for each in outcome.overridden_fields}.items():
            # An array is graded as one field, and an object as several.
            related = [mark for at, mark in outcome.marks.items() if is_within(pointer, at) or is_within(at, pointer)]
            grades.setdefault(field, []).append(related)
    found = {}
    for field, answers in sorted(grades.items(), key=lambda pair: -len(pair[1])):
        graded = [all(marks) for marks in answers if marks]
        share = Proportion.of([index < len(answers) for index in range(len(answered))])
        found[field] = Overrides(share=share, right=Proportion.of(graded) if graded else None)
    return found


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
