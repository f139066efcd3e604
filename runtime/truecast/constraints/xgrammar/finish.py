"""The last stage of every constraint: refuse its grammar if XGrammar cannot serve it."""

from truecast.constraints.cfg.rules import Grammar
from truecast.constraints.errors import ConstraintError
from truecast.constraints.limits import (
    MAX_COMPILE_MS,
    MAX_COPIES,
    MAX_GRAMMAR_STATES,
    MAX_STATES_OF_A_CHOICE,
)
from truecast.constraints.translation import Translation, require_an_answer
from truecast.constraints.xgrammar.cost import Cost, estimate
from truecast.constraints.xgrammar.large_rules import has_oversized_rule


def finish(grammar: Grammar, checked: tuple[str, ...] = (), cost: Cost | None = None) -> Translation:
    """Check a grammar against the limits. It must already be simplified."""
    cost = cost or estimate(grammar)
    if cost.edges > MAX_GRAMMAR_STATES:
        raise ConstraintError(f"the grammar has more than {MAX_GRAMMAR_STATES:,} states", hint="Split the constraint.")
    if cost.edges > MAX_STATES_OF_A_CHOICE and has_oversized_rule(grammar):
        raise ConstraintError(
            f"an enum or a list of choices needs more than {MAX_STATES_OF_A_CHOICE:,} grammar states",
            hint="Use fewer or shorter values, or ask for a group first and then for a member of it.",
        )
    if cost.copies > MAX_COPIES:
        raise ConstraintError(
            f"the grammar is too large, with {cost.rules:,.0f} rules and {cost.edges:,.0f} states",
            hint=f"Their product may be {MAX_COPIES:,} at most. Split the constraint.",
        )
    if cost.compile_ms > MAX_COMPILE_MS:
        raise ConstraintError(
            f"the grammar would take about {cost.compile_ms / 1000:.0f} s to compile",
            hint="Each position that accepts most characters is slow to compile. Use fewer such positions.",
        )
    require_an_answer(grammar)
    return Translation("xgrammar", grammar, checked, cost)
