"""Scores the saved answers of benchmarks.overrides. Sides are compared only on the cases that all of them answered."""

from benchmarks.override_cases import is_right, values
from benchmarks.stand_in import print_table
from truecast.measure.quality.coverage import confidence_curve

COMPARED = ("Repair", "Keep", "vllm")


def print_figures(sets, saved):
    """`saved(side, set)` gives the choices by the name of their case."""
    answers = {(side, name): saved(side, name) for side in COMPARED for name in sets}

    def common(name, *keys):
        return [case for case in sets.get(name, ()) if all(case.name in answers.get(key, ()) for key in keys)]

    rows = []
    for name in ("dates", "typed", "calls"):
        sides = [side for side in COMPARED if answers.get((side, name))]
        if sides and (cases := common(name, *((side, name) for side in sides))):
            shares = {side: _share(_rights(cases, answers[side, name])) for side in sides}
            rows.append([f"Right fields: {name}, {len(cases)} cases", *(shares.get(side, "") for side in COMPARED)])
    for name in ("dates", "typed"):
        cells = [_unmarked_years(common(name, (side, name)), answers.get((side, name))) for side in COMPARED]
        rows.append([f"Wrong years that carry no mark: {name}", *cells])
    print_table("Answers", ["Measure", "Repair", "Keep", "`vllm serve`"], *rows)

    rows = []
    for name in sets:
        ours, cases = answers["Repair", name], common(name, ("Repair", name))
        marked = [_is_marked(ours[case.name], pointer) for case in cases for pointer in case.expected]
        rows.append([name, len(cases), _share(_rights(cases, ours)), _share(marked), _auroc(cases, ours)])
    header = ["Set", "Cases", "Right fields", "Marked fields", "AUROC"]
    print_table("With Repair", header, *rows)
    if cases := common("quotes", ("Repair", "quotes"), ("Repair", "strings")):
        shares = [_share(_rights(cases, answers["Repair", name])) for name in ("quotes", "strings")]
        print_table("Right fields", ["Receipts", "With quotes", "Without"], [len(cases), *shares])


def _rights(cases, choices):
    found = ((case, values(choices[case.name])) for case in cases)
    return [is_right(at, ours.get(at), right) for case, ours in found for at, right in case.expected.items()]


def _is_marked(choice, pointer):
    """A reply's pointer starts with the call's id, and a case's with the tool's name."""
    return any(each.partition("/")[2] == pointer.partition("/")[2] for each in choice.get("overridden_fields", ()))


def _unmarked_years(cases, choices):
    dates = ((case, values(choices[case.name]).get("/date")) for case in cases)
    wrong = [case for case, date in dates if date and date[:4] != case.expected["/date"][:4]]
    return _share([not _is_marked(choices[case.name], "/date") for case in wrong])


def _auroc(cases, choices):
    fields = [
        (confidence, is_right(at, values(choices[case.name]).get(at), case.expected[at]))
        for case in cases
        for at, confidence in choices[case.name].get("field_confidence", {}).items()
        if at in case.expected
    ]
    curve = confidence_curve(fields, target=1)
    return f"{curve.auroc:.2f}" if curve and curve.auroc else ""


def _share(flags):
    return f"{sum(flags)} of {len(flags)} ({sum(flags) / len(flags):.0%})" if flags else ""
