"""Writes terminals and selections out as plain rules."""

from collections.abc import Callable, Iterator
from functools import partial

from truecast.constraints.automata.charset import CharSet
from truecast.constraints.automata.derivatives import automaton_of
from truecast.constraints.automata.dfa import Dfa
from truecast.constraints.automata.expressions import Alternation, Concatenation, Expression, Intersection, Repetition
from truecast.constraints.cfg.rules import Builder, Repeater, Rule, Star, Symbols
from truecast.constraints.cfg.selection import Selection, State
from truecast.constraints.limits import MAX_AUTOMATON_STEPS, Budget


def expand(builder: Builder, expression: Expression, repeat: Repeater) -> Symbols:
    """Raises TooComplexError, perhaps only when the builder builds its pending rules."""
    match expression:
        case str():
            return (expression,) if expression else ()
        case CharSet():
            return (expression,)
        case Repetition(CharSet() as members, least, None):
            return (*repeat(builder, (members,), least, least), Star(members))
    return expand_once(builder, expression, repeat, lambda inner: expand(builder, inner, repeat))


def expand_once(
    builder: Builder,
    expression: Concatenation | Alternation | Repetition | Intersection,
    repeat: Repeater,
    write: Callable[[Expression], Symbols],
) -> Symbols:
    """Write the outermost operation as rules. `write` gives the symbols for its operands."""
    match expression:
        case Concatenation(parts):
            return tuple(symbol for part in parts for symbol in write(part))
        case Alternation(options):
            return (builder.rule("group", expression, lambda: map(write, options)),)
        case Repetition(body, least, most):
            item = write(body)
            return repeat(builder, item if len(item) == 1 else (builder.choice("group", item),), least, most)
        case Intersection():
            return (_state_rule(builder, automaton_of(expression, Budget(MAX_AUTOMATON_STEPS)), 0, write),)


def _state_rule(builder: Builder, dfa: Dfa, state: int, write: Callable[[Expression], Symbols]) -> int:
    def alternatives() -> Rule:
        steps = [(*write(members), _state_rule(builder, dfa, target, write)) for members, target in dfa.edges[state]]
        return [(), *steps] if dfa.accepting[state] else steps

    return builder.rule("text", (dfa, state), alternatives)


def expand_selection(builder: Builder, selection: Selection) -> int:
    """Return a rule for the selection. It leads to one more for each state that the selection can reach."""

    def alternatives(state: State) -> Iterator[Symbols]:
        for item, after in selection.moves(state):
            yield from ((item, *each) for each in rests(after))

    def rests(state: State) -> Iterator[Symbols]:
        if selection.may_end(state):
            yield (selection.ending,)
        if next(selection.moves(state), None):
            yield selection.separator, rule(state)
        for aside, after in selection.after_aside(state):
            yield aside, builder.rule("after", (selection, after), partial(rests, after))

    def rule(state: State) -> int:
        return builder.rule("members", (selection, state), lambda: alternatives(state))

    return rule(State())
