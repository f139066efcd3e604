"""Emits the rules for numbers: exact bounds, a limited number of digits, and `multipleOf` if it fits the budget."""

from truecast.constraints.automata.expressions import NOTHING
from truecast.constraints.cfg.expansion import expand
from truecast.constraints.cfg.rules import Builder, Rule, Symbols, at_most
from truecast.constraints.emit.context import EmitContext
from truecast.constraints.emit.exponents import other_notations
from truecast.constraints.emit.multiples import multiples_automaton, steps_to_enforce
from truecast.constraints.emit.ranges import number_expression
from truecast.constraints.schema.cases import Numbers
from truecast.constraints.xgrammar.from_dfa import DfaWriter, Spelling

# Each place has its own rule up to here. Later places share one, so their tokens are tested at each decoding step.
_PLACES_WITH_A_MASK = 9


def write_number(context: EmitContext, case: Numbers) -> Rule:
    builder, (suffix, others) = context.builder, other_notations(context, case)
    plain = [(*each, *expand(builder, suffix, _digits)) for each in _plain_number(context, case)]
    return plain if others is NOTHING else [*plain, expand(builder, others, _digits)]


def _plain_number(context: EmitContext, case: Numbers) -> Rule:
    builder = context.builder
    if steps := steps_to_enforce(case):
        dfa = multiples_automaton(case, context.languages.budget)
        if dfa and not context.budget.choose(dfa, [{dfa: context.languages.cost(dfa, Spelling())}]):
            return [(builder.rule("multiple", dfa, lambda: [(DfaWriter(dfa, Spelling()).write(builder),)]),)]
        context.checked.update(step.pointer for step in steps)
    expression = number_expression(case.low, case.high, case.integer)
    return [(builder.rule("number", expression, lambda: [expand(builder, expression, _digits)]),)]


def _digits(builder: Builder, item: Symbols, least: int, most: int | None) -> Symbols:
    assert most is not None

    def rest(places: int, left: int) -> Symbols:
        if not left:
            return ()
        if not places:
            return (builder.choice("digits", at_most(builder, (builder.choice("digit", item),), left)),)
        return (builder.rule("digits", (item, places, left), lambda: [(), item + rest(places - 1, left - 1)]),)

    fixed = item * min(least, _PLACES_WITH_A_MASK) + (builder.choice("digit", item),) * (least - _PLACES_WITH_A_MASK)
    return fixed + rest(min(most - least, _PLACES_WITH_A_MASK), most - least)
