"""The rule for a value: one or more alternatives for each of its cases."""

from functools import partial

from truecast.constraints.ebnf.grammar import Rule
from truecast.constraints.emit.arrays import write_array
from truecast.constraints.emit.numbers import write_number
from truecast.constraints.emit.objects import without_contrived, write_object
from truecast.constraints.emit.spelling import spellings
from truecast.constraints.emit.strings import string_rule
from truecast.constraints.emit.workbench import Workbench
from truecast.constraints.schema.cases import Arrays, Case, Constants, Demands, Numbers, Objects, Strings


def value_rule(bench: Workbench, demands: Demands) -> int:
    cases = bench.simplifier.cases(demands)
    cases = cases if bench.extra_keys else without_contrived(cases)
    name = cases[0].kind if len(cases) == 1 else "value"
    return bench.builder.rule(name, tuple(cases), lambda: [way for case in cases for way in _write(bench, case)])


def _write(bench: Workbench, case: Case) -> Rule:
    bench.checked |= case.checked
    match case:
        case Constants():
            return [(text,) for text in sorted(text for value in case.values for text in spellings(value))]
        case Numbers():
            return write_number(bench, case)
        case Strings():
            return [('"', string_rule(bench, case))]
        case Arrays():
            return write_array(bench, case, partial(value_rule, bench))
        case Objects():
            return write_object(bench, case, partial(value_rule, bench))
