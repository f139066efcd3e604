"""Emits the rules for strings. Patterns, formats, lengths and excluded values are enforced as the budget allows."""

from collections.abc import Iterator
from typing import NamedTuple

from truecast.constraints.automata.charset import ANY
from truecast.constraints.automata.dfa import EVERYTHING, Dfa, length_range
from truecast.constraints.cfg.rules import Rule
from truecast.constraints.emit.budget import PartCosts
from truecast.constraints.emit.context import EmitContext
from truecast.constraints.emit.languages import Languages
from truecast.constraints.emit.rules.spelling import JsonString, has_every_escape
from truecast.constraints.limits import MAX_UNROLLED_LENGTH
from truecast.constraints.schema.cases import Count, Strings
from truecast.constraints.xgrammar.cost import Cost, set_cost
from truecast.constraints.xgrammar.from_dfa import DfaWriter

_COUNTING_STATE = set_cost(ANY) + Cost(rules=1, edges=4)


class _Option(NamedTuple):
    dfa: Dfa
    checked: frozenset[str]


def string_rule(context: EmitContext, case: Strings) -> int:
    """The rule for what follows the opening quote."""
    if not case.forms and not case.excluded:
        return _of_length(context, case.length)
    spelling = JsonString(context.builder)
    options = list({option.dfa: option for option in reversed(list(_options(context.languages, case)))}.values())
    options.sort(key=lambda option: len(option.checked))
    key = tuple(option.dfa for option in options)
    chosen = context.budget.choose(key, [{dfa: context.languages.cost(dfa, spelling)} for dfa in key])
    if chosen == len(options):
        context.checked.update(form.pointer for form in case.forms)
        context.checked.update([case.excluded_at] if case.excluded else [])
        return _of_length(context, case.length)
    dfa, checked = options[chosen]
    context.checked |= checked
    context.needs_llguidance |= not all(has_every_escape(members) for row in dfa.edges for members, _ in row)
    return context.builder.rule("text", dfa, lambda: [(DfaWriter(dfa, spelling).write(context.builder),)])


def _options(languages: Languages, case: Strings) -> Iterator[_Option]:
    """Yield automata that accept every string of the case, the most exact first."""
    for approximate in (False, True):
        dfa, checked = EVERYTHING, set()
        for form in case.forms:
            language = languages.of_form(form, approximate=approximate)
            narrower = languages.intersection(dfa, language.dfa)
            if narrower is None or not language.exact:
                checked.add(form.pointer)
            dfa = narrower or dfa
        if case.excluded:
            if narrower := languages.intersection(dfa, languages.other_than(case.excluded)):
                yield from _with_length(languages, _Option(narrower, frozenset(checked)), case.length)
            checked.add(case.excluded_at)
        yield from _with_length(languages, _Option(dfa, frozenset(checked)), case.length)


def _with_length(languages: Languages, option: _Option, length: Count) -> Iterator[_Option]:
    shortest, longest = length_range(option.dfa)
    least = length.least if length.least > shortest else 0
    most = None if length.most is None or (longest is not None and longest <= length.most) else length.most
    for kept_least, kept_most in dict.fromkeys([(least, most), (least, None), (0, None)]):
        if max(kept_least, kept_most or 0) <= MAX_UNROLLED_LENGTH:
            counted = languages.of_length(kept_least, kept_most) if kept_least or kept_most is not None else EVERYTHING
            if dfa := languages.intersection(option.dfa, counted):
                left_out = [length.least_at] * (kept_least != least) + [length.most_at] * (kept_most != most)
                yield _Option(dfa, option.checked.union(left_out))


def _of_length(context: EmitContext, length: Count) -> int:
    """Return the rule for any string of this length. It counts down, so that all strings share one chain of rules."""
    spelling = JsonString(context.builder)
    ranges = dict.fromkeys([(length.least, length.most), (length.least, None), (min(length.least, 1), None)])
    options = [each for each in ranges if each != (0, None) and max(each[0], each[1] or 0) <= MAX_UNROLLED_LENGTH]
    chosen = context.budget.choose(("length", *options), [_part_costs(*each) for each in options]) if options else 0
    least, most = [*options, (0, None)][chosen]
    context.checked.update([length.least_at] * (least != length.least) + [length.most_at] * (most != length.most))

    def rest(least: int, most: int | None) -> int:
        def alternatives() -> Rule:
            ending: Rule = [] if least else [spelling.ending]
            return ending if most == 0 else ending + spelling.one(ANY, rest(*_one_fewer(least, most)))

        return (
            spelling.anything()
            if (least, most) == (0, None)
            else context.builder.rule("text", (least, most), alternatives)
        )

    return rest(least, most)


def _one_fewer(least: int, most: int | None) -> tuple[int, int | None]:
    return max(least - 1, 0), None if most is None else most - 1


def _part_costs(least: int, most: int | None) -> PartCosts:
    states = []
    while least or most:
        states.append((least, most))
        least, most = _one_fewer(least, most)
    return dict.fromkeys(states, _COUNTING_STATE)
