"""From outcomes to scores, and to the fields that the constraint made worse."""

from collections.abc import Sequence

from truecast.measure.quality.result import Effect, Outcome, Score
from truecast.measure.statistics import Share, Spread, chance_of_losses, holm, mean

SIGNIFICANCE = 0.05


def score(outcomes: Sequence[Outcome]) -> Score:
    answered = [outcome for outcome in outcomes if not outcome.failed]
    return Score(
        valid=Share.of([outcome.valid for outcome in outcomes]),
        right=Share.of([outcome.right for outcome in outcomes]),
        fields={field: Share.of(_marks(field, outcomes)) for field in _fields(outcomes)},
        failed=len(outcomes) - len(answered),
        truncated=sum(outcome.truncated for outcome in outcomes),
        mean_attempts=mean([outcome.attempts for outcome in answered]),
        mean_prompt_tokens=mean([outcome.prompt_tokens for outcome in answered]),
        mean_tokens=mean([outcome.tokens for outcome in answered]),
        latency=Spread.of([outcome.seconds for outcome in answered]),
    )


def effects(free: Sequence[Outcome], constrained: Sequence[Outcome]) -> dict[str, Effect]:
    """Case by case. An error says nothing about content, so a case that had one is left out."""
    pairs = [
        (before, after) for before, after in zip(free, constrained, strict=True) if not (before.failed or after.failed)
    ]
    flips = {}
    for field in _fields(free):
        changes = [after.marks[field] - before.marks[field] for before, after in pairs if field in before.marks]
        flips[field] = changes.count(-1), changes.count(1)
    p_values = holm([chance_of_losses(lost, gained) for lost, gained in flips.values()])
    return {
        field: Effect(lost=lost, gained=gained, p_value=p_value, worse=p_value < SIGNIFICANCE)
        for (field, (lost, gained)), p_value in zip(flips.items(), p_values, strict=True)
    }


def _fields(outcomes: Sequence[Outcome]) -> list[str]:
    return list(dict.fromkeys(field for outcome in outcomes for field in outcome.marks))


def _marks(field: str, outcomes: Sequence[Outcome]) -> list[bool]:
    return [outcome.marks[field] for outcome in outcomes if field in outcome.marks]
