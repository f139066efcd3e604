"""The report of an evaluation."""

import json
import math
from collections.abc import Iterator

from truecast.measure.quality.coverage import ConfidenceCurve
from truecast.measure.quality.result import CaseResult, Effect, EvalResult, Mode, Outcome, Score
from truecast.measure.report.parts import Bars, Details, Lines, Report, Table, duration, figure
from truecast.measure.statistics import percent

# An HTML report with more cases is slow to open. The JSON result has every case.
MAX_CASES_SHOWN = 500
MAX_OVERRIDDEN_FIELDS_SHOWN = 10
NEGLIGIBLE_LOSS = 0.05

_NAMES = {
    Mode.PROMPT: "prompt only",
    Mode.RETRIES: "with retries",
    Mode.CONSTRAINED: "constrained",
    Mode.THINK: "think first",
}


def summarise(result: EvalResult) -> Report:
    scores = {_NAMES[mode]: score for mode, score in result.scores.items()}
    fields = list(next(iter(scores.values())).fields)
    numbered = sorted(enumerate(result.trials, 1), key=lambda pair: _all_right(pair[1]))
    curves = [result.confidence] if result.confidence else []
    judged = result.scores[result.judged_mode]
    return Report(
        title="Quality",
        subject=f"{result.origin}: {len(result.trials)} cases at temperature {result.settings.temperature:g}",
        findings=list(_findings(result)),
        warnings=list(_warnings(result)),
        tables=[
            _overview(scores),
            _by_field(scores, fields, result.effects),
            *([_by_item(scores, list(judged.items))] if judged.items else []),
            _mistakes(scores, [*fields, *judged.items]),
            *([_overrides(judged)] if judged.overrides else []),
            *map(_coverage, curves),
            *([_thresholds(result)] if result.field_confidence else []),
        ],
        plots=[
            *map(_coverage_plot, curves),
            Bars(
                "Answers, with 95% intervals",
                ["valid", "valid and wholly right"],
                {name: [score.valid, score.right] for name, score in scores.items()},
            ),
            Bars(
                "Tokens per case",
                ["read", "written"],
                {name: [score.mean_prompt_tokens, score.mean_tokens] for name, score in scores.items()},
            ),
            Bars(
                "Accuracy by field, with 95% intervals",
                fields,
                {name: list(score.fields.values()) for name, score in scores.items()},
            ),
            Bars(
                "Seconds per case",
                ["p50", "p95"],
                {name: [s.latency.p50, s.latency.p95] if s.latency else [0, 0] for name, s in scores.items()},
            ),
        ],
        details=[_case_details(number, entry) for number, entry in numbered[:MAX_CASES_SHOWN]],
    )


def _findings(result: EvalResult) -> Iterator[str]:
    for title, part in (("Valid", "valid"), ("Valid and wholly right", "right")):
        shares = (f"{percent(getattr(score, part).rate)} {_NAMES[mode]}" for mode, score in result.scores.items())
        yield f"{title}: {', '.join(shares)}."
    worse = {field: effect for field, effect in result.effects.items() if effect.worse}
    for field, effect in worse.items():
        yield (
            f"The constraint made {field} worse: {effect.lost} cases went from right to wrong, and {effect.gained} "
            f"the other way (p = {effect.p_value:.2g})."
        )
    if result.effects and not worse:
        field, effect = max(result.effects.items(), key=lambda pair: pair[1].largest_loss)
        points = f"{math.ceil(effect.largest_loss * 100)} points of accuracy"
        if effect.largest_loss <= NEGLIGIBLE_LOSS:
            yield f"No field got worse under the constraint: the cases rule out a loss of more than {points}."
        else:
            yield f"These cases cannot tell whether the constraint does harm: {field} may lose up to {points}."
    if (minimum := result.settings.min_accuracy) is not None:
        right, verdict = result.scores[result.judged_mode].right, "below" if result.is_below_minimum else "at least"
        yield (
            f"{right.count} of {right.total} answers ({_NAMES[result.judged_mode]}) are wholly right, "
            f"which is {verdict} the minimum accuracy of {minimum * 100:g}%."
        )
    if result.confidence:
        yield _recommendation(result.confidence, result.settings.target_accuracy)


def _recommendation(curve: ConfidenceCurve, target: float) -> str:
    wanted = f"an accuracy of {target * 100:g}%"
    if best := curve.recommended:
        return (
            f"For {wanted}, use a confidence threshold of {best.confidence:g}: it accepts {percent(best.coverage)} "
            f"of the fields, and {best.accuracy} of those are right."
        )
    may_reach = any(point.accuracy.rate >= target for point in curve.points)
    return f"No confidence threshold is shown to give {wanted}{', but more cases may show one' * may_reach}."


def _warnings(result: EvalResult) -> Iterator[str]:
    yield from filter(None, [result.origin.notice, *result.label_warnings])
    for mode, score in result.scores.items():
        name, total = _NAMES[mode], score.valid.total
        if score.failed:
            first = next(entry.outcomes[mode].fault for entry in result.trials if entry.outcomes[mode].failed)
            yield f"{name}: {score.failed} of {total} cases ended in an error, and count as wrong. The first: {first}"
        if score.truncated:
            yield f"{name}: {score.truncated} of {total} answers reached the token limit (--max-tokens)."
    if Mode.THINK not in result.scores:
        if Mode.THINK in result.settings.ways:
            yield "think first was not run: the server accepts no request field that turns thinking on."
    elif not any(entry.outcomes[Mode.THINK].reasoning for entry in result.trials):
        yield "think first: the server returned no thinking, so the model may not have thought."


def _overview(scores: dict[str, Score]) -> Table:
    rows = [
        [name, str(score.valid), str(score.right), figure(score.mean_attempts)]
        + [figure(score.mean_prompt_tokens), figure(score.mean_tokens)]
        + ([duration(score.latency.p50), duration(score.latency.p95)] if score.latency else ["-", "-"])
        for name, score in scores.items()
    ]
    columns = ["mode", "valid", "wholly right", "attempts", "tokens in", "tokens out", "latency p50", "p95"]
    caption = "95% intervals are in brackets. Attempts and tokens are means per case. All figures include retries."
    return Table("Answers", columns, rows, caption)


def _by_field(scores: dict[str, Score], fields: list[str], effects: dict[str, Effect]) -> Table:
    rows = [[field, *(str(score.fields[field]) for score in scores.values())] for field in fields]
    caption = "Fields are scored in every answer that contains JSON, even an invalid one."
    if not effects:
        return Table("Accuracy by field", ["field", *scores], rows, caption)
    for row, effect in zip(rows, effects.values(), strict=True):
        row.append(f"{'WORSE ' if effect.worse else ''}-{effect.lost} +{effect.gained}")
    caption += " The effect counts the cases that the constraint made wrong (-) and right (+), against prompt only."
    return Table("Accuracy by field", ["field", *scores, "effect"], rows, caption)


def _by_item(scores: dict[str, Score], fields: list[str]) -> Table:
    rows = [[field, *(str(score.items.get(field, "-")) for score in scores.values())] for field in fields]
    caption = "Each item is compared with the label that it is most like. A missed or an invented item counts as wrong."
    return Table("Accuracy of lists, item by item", ["field", *scores], rows, caption)


def _mistakes(scores: dict[str, Score], fields: list[str]) -> Table:
    rows = [
        [field, *(" / ".join(map(str, score.mistakes.get(field, {}).values())) for score in scores.values())]
        for field in fields
    ]
    caption = "A missed field has no value although one is expected, and an invented one has a value although none is."
    return Table("Mistakes: missed / invented / wrong", ["field", *scores], rows, caption)


def _overrides(score: Score) -> Table:
    rows = [
        [field or "(the answer)", str(each.share.count), str(each.share), str(each.right or "-")]
        for field, each in list(score.overrides.items())[:MAX_OVERRIDDEN_FIELDS_SHOWN]
    ]
    caption = "The model wanted a value that the schema forbids. Loosen the field, or say in the prompt what it needs."
    return Table("Fields that were overridden most", ["field", "answers", "share", "right in those"], rows, caption)


def _coverage(curve: ConfidenceCurve) -> Table:
    rows = [[percent(point.coverage), f"{point.confidence:g}", str(point.accuracy)] for point in curve.points]
    caption = "Coverage is the share of fields whose confidence reaches the threshold. Absent fields are left out."
    if curve.auroc is not None:
        caption += f" AUROC is {curve.auroc:.2f}, where 0.5 is chance and 1 separates right from wrong perfectly."
    return Table("Accuracy by confidence", ["coverage", "threshold", "accuracy"], rows, caption)


def _thresholds(result: EvalResult) -> Table:
    rows = [
        [field, f"{best.confidence:g}", percent(best.coverage), str(best.accuracy)]
        if (best := curve.recommended)
        else [field, "none", "0%", "-"]
        for field, curve in result.field_confidence.items()
    ]
    target = result.settings.target_accuracy
    caption = (
        f"Each threshold is the lowest that is shown to give {target * 100:g}%. With none, a person checks every "
        "value. --thresholds FILE writes them for `truecast batch`."
    )
    return Table("A threshold for each field", ["field", "threshold", "accepted", "right in those"], rows, caption)


def _coverage_plot(curve: ConfidenceCurve) -> Lines:
    points = [(point.coverage * 100, point.accuracy.rate * 100) for point in curve.points]
    return Lines("Accuracy of the most confident fields, in %", "coverage, in %", {"accuracy": points})


def _all_right(entry: CaseResult) -> bool:
    return all(outcome.right for outcome in entry.outcomes.values())


def _case_details(number: int, entry: CaseResult) -> Details:
    case = entry.case
    texts = [("prompt", case.prompt), ("expected", json.dumps(case.expected, ensure_ascii=False))]
    for mode, outcome in entry.outcomes.items():
        if outcome.reasoning:
            texts.append((f"{_NAMES[mode]}: thinking", outcome.reasoning))
        overridden = f" (overridden: {', '.join(outcome.overridden_fields)})" * bool(outcome.overridden_fields)
        texts.append((f"{_NAMES[mode]}: {_verdict(outcome)}{overridden}", outcome.text))
    right = [_NAMES[mode] for mode, outcome in entry.outcomes.items() if outcome.right]
    verdict = f"right ({', '.join(right)})" if right else "never right"
    return Details(f"Case {number if case.id is None else case.id}: {verdict}", texts)


def _verdict(outcome: Outcome) -> str:
    return outcome.fault or ", ".join(f"{kind} in {field}" for field, kind in outcome.mistakes.items()) or "right"
