"""The rule for a value: one or more alternatives for each of its cases."""

from truecast.constraints.ebnf.grammar import Rule, Sequence
from truecast.constraints.emit.arrays import write_array
from truecast.constraints.emit.numbers import write_number
from truecast.constraints.emit.objects import without_contrived, write_object
from truecast.constraints.emit.spelling import spellings
from truecast.constraints.emit.strings import string_rule
from truecast.constraints.emit.workbench import Workbench
from truecast.constraints.schema.cases import ANY_OF_KIND, Arrays, Case, Constants, Demands, Numbers, Objects, Strings

_COMMONEST = [[ANY_OF_KIND["string"]], [ANY_OF_KIND["boolean"]]]


class Values:
    def __init__(self, bench: Workbench) -> None:
        self.bench = bench

    def rule(self, demands: Demands) -> int:
        cases = self.bench.simplifier.cases(demands)
        cases = cases if self.bench.extra_keys else without_contrived(cases)
        name = cases[0].kind if len(cases) == 1 else "value"
        return self.bench.builder.rule(name, tuple(cases), lambda: [way for case in cases for way in self._ways(case)])

    def spaced(self, demands: Demands) -> Sequence:
        """At every step XGrammar tests each token that runs on past the end of a rule, and many run on past a space.
        So the commonest values take the space into a rule of their own. For the others that would be too many rules.
        """
        rule = self.rule(demands)
        if self.bench.simplifier.cases(demands) in _COMMONEST:
            return (self.bench.builder.choice("spaced", (rule,), (" ", rule)),)
        return self.bench.space(), rule

    def _ways(self, case: Case) -> Rule:
        self.bench.checked |= case.checked
        match case:
            case Constants():
                return [(text,) for text in sorted(text for value in case.values for text in spellings(value))]
            case Numbers():
                return write_number(self.bench, case)
            case Strings():
                return [('"', string_rule(self.bench, case))]
            case Arrays():
                return write_array(self.bench, case, self)
            case Objects():
                return write_object(self.bench, case, self)
