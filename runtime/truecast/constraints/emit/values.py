"""Emits the rule for a JSON value, which has one or more alternatives for each of its cases."""

from abc import abstractmethod

from truecast.constraints.cfg.rules import Rule, Symbols
from truecast.constraints.emit.arrays import write_array
from truecast.constraints.emit.context import EmitContext, ValueWriter
from truecast.constraints.emit.objects import without_negation_only_keys, write_object
from truecast.constraints.emit.spelling import in_one_notation, rewritten_spellings, spellings
from truecast.constraints.schema.cases import (
    Arrays,
    Case,
    Conjunction,
    Constants,
    Form,
    Numbers,
    Objects,
    Scalar,
    Strings,
)


class Values(ValueWriter):
    """A subclass for each backend writes the scalars and the punctuation."""

    def __init__(self, context: EmitContext) -> None:
        self.context = context
        self._rules: dict[Conjunction, int] = {}

    @property
    def quotation_marks(self) -> tuple[str, ...]:
        return ('"',)

    def rule(self, conjunction: Conjunction) -> int:
        if conjunction not in self._rules:
            cases, shaping = self._cases(conjunction), self.context.shaping
            is_unquoted = shaping and conjunction in shaping.unquoted
            self._rules[conjunction] = self._also_in_quotes(cases) if is_unquoted else self._rule_of(cases)
        return self._rules[conjunction]

    def value_after(self, mark: str, conjunction: Conjunction, then: Symbols = ()) -> Symbols:
        return (*self.mark(mark), self.rule(conjunction), *then)

    def any_number_of(self, conjunction: Conjunction) -> Symbols:
        later = self.repeat(self.value_after(",", conjunction), 0, None)
        return self.value_after("[", conjunction) + later + self.spaced("", "]")

    def undeclared_key(self, names: tuple[str, ...], stems: tuple[str, ...] = ("",)) -> int:
        # The length is part of the pattern, since an intersection would make llguidance try every token.
        pattern = rf"^(?:{'|'.join(stems)})[\s\S]{{0,{self.longest_undeclared or ''}}}$"
        excluded = tuple(name for name in names if name.startswith(stems))
        return self.other_key(Strings(forms=(Form("pattern", pattern, ""),), excluded=excluded))

    def spellings(self, value: Scalar) -> list[str]:
        return spellings(value) + (rewritten_spellings(value) if self.context.shaping else [])

    @abstractmethod
    def number(self, case: Numbers) -> Rule: ...

    @abstractmethod
    def string(self, case: Strings) -> Rule: ...

    def _cases(self, conjunction: Conjunction) -> list[Case]:
        cases = self.context.simplifier.cases(conjunction)
        return cases if self.context.extra_keys else without_negation_only_keys(cases)

    def _rule_of(self, cases: list[Case]) -> int:
        return self.context.builder.rule(
            cases[0].kind if len(cases) == 1 else "value",
            (self, *cases),
            lambda: [sequence for case in cases for sequence in self._sequences(case, cases)],
        )

    def _also_in_quotes(self, cases: list[Case]) -> int:
        """If `"7.60"` were forbidden, nothing would show whether the model meant that number or `"N/A"`."""
        if not (words := [case for case in cases if isinstance(case, Constants | Numbers)]):
            return self._rule_of(cases)
        quoted = ((mark, self._rule_of([*words]), mark) for mark in self.quotation_marks)
        return self.context.builder.choice("value", (self._rule_of(cases),), *quoted)

    def _sequences(self, case: Case, siblings: list[Case]) -> Rule:
        self.context.checked |= case.checked
        match case:
            case Constants():
                return self.constants(in_one_notation(case.values))
            case Numbers():
                return self.number(case)
            case Strings():
                return self.string(case)
            case Arrays():
                return write_array(self.context, case, self)
            case Objects():
                return write_object(self.context, case, siblings, self)
