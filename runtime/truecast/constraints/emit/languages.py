"""Builds and caches the automata for the strings of one schema. They all share one budget of steps."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from truecast.constraints.automata.dfa import EVERYTHING, Dfa, complement, intersect, of_length, of_words
from truecast.constraints.limits import MAX_AUTOMATON_STEPS, MAX_SCHEMA_AUTOMATON_STEPS, Budget, TooComplexError
from truecast.constraints.regex.automaton import approximations, search_automaton
from truecast.constraints.regex.parser import parse_regex
from truecast.constraints.regex.syntax import whole
from truecast.constraints.schema.cases import QUOTE, Form
from truecast.constraints.schema.formats import FORMATS
from truecast.constraints.xgrammar.cost import Cost
from truecast.constraints.xgrammar.from_dfa import DfaWriter, Spelling


class Language(NamedTuple):
    dfa: Dfa
    exact: bool
    """Whether every string that the automaton accepts is valid."""


_UNKNOWN = Language(EVERYTHING, exact=False)


class Languages:
    def __init__(self) -> None:
        self.budget = Budget(MAX_SCHEMA_AUTOMATON_STEPS)
        self._forms: dict[tuple[str, str, bool, bool], Language] = {}
        self._intersections: dict[tuple[Dfa, Dfa], Dfa | None] = {}
        self._lengths: dict[tuple[int, int | None], Dfa | None] = {}
        self._others: dict[tuple[str, ...], Dfa | None] = {}
        self._costs: dict[Dfa, Cost] = {}

    def of_form(self, form: Form, *, approximate: bool = False) -> Language:
        """With `approximate`, a pattern's counts and lookarounds are dropped, which makes its automaton small."""
        key = (form.keyword, form.text, form.negated, approximate)
        if key not in self._forms:
            self._forms[key] = next(self._candidates(form, approximate), _UNKNOWN)
        return self._forms[key]

    def of_length(self, least: int, most: int | None) -> Dfa | None:
        if (least, most) not in self._lengths:
            self._lengths[least, most] = self.attempt(lambda budget: of_length(least, most, budget))
        return self._lengths[least, most]

    def other_than(self, words: tuple[str, ...]) -> Dfa | None:
        if words not in self._others:
            self._others[words] = self.attempt(lambda budget: complement(of_words(words, budget)))
        return self._others[words]

    def intersection(self, left: Dfa, right: Dfa | None) -> Dfa | None:
        if right is None or left is EVERYTHING:
            return right
        if (left, right) not in self._intersections:
            self._intersections[left, right] = self.attempt(lambda budget: intersect(left, right, budget))
        return self._intersections[left, right]

    def cost(self, dfa: Dfa, spelling: Spelling) -> Cost:
        if dfa not in self._costs:
            self._costs[dfa] = Cost() if dfa.accepts_anything_from(0) else DfaWriter(dfa, spelling).cost()
        return self._costs[dfa]

    def attempt(self, build: Callable[[Budget], Dfa]) -> Dfa | None:
        """Build an automaton within the budget. Return None if it is too large."""
        steps = min(self.budget.left, MAX_AUTOMATON_STEPS // 4)
        budget = Budget(steps)
        try:
            return build(budget)
        except TooComplexError:
            return None
        finally:
            self.budget.left -= steps - budget.left

    def _candidates(self, form: Form, approximate: bool) -> Iterator[Language]:
        if form.keyword == QUOTE:
            return
        if form.keyword == "format":
            pattern, sufficient, _ = FORMATS[form.text]
            # The pattern leaves out a few rare forms of a format, so its complement includes some valid strings.
            if dfa := search_automaton(whole(parse_regex(pattern)), Budget(MAX_AUTOMATON_STEPS)):
                yield Language(complement(dfa), False) if form.negated else Language(dfa, sufficient)
            return
        for dfa, exact in approximations(parse_regex(form.text), self.budget, approximate=approximate):
            if exact or not form.negated:
                yield Language(complement(dfa) if form.negated else dfa, exact)
