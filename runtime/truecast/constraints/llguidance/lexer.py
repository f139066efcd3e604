"""Divides a user's grammar into terminals that llguidance's lexer reads correctly.

llguidance is fast where much text lies within one terminal, so each regular part of the grammar becomes one. But its
lexer is greedy and never backs up. If one terminal could end while another that is allowed goes on with the next
character, the first is lost, and with it some valid answers. Such a longer terminal is split, until none is left.
"""

from functools import cache, lru_cache
from typing import NamedTuple

from truecast.constraints.automata.charset import CharSet
from truecast.constraints.automata.derivatives import character_classes, derivative, first_characters
from truecast.constraints.automata.expressions import (
    NOTHING,
    Expression,
    Intersection,
    Repetition,
    intersection,
    matches_empty,
    rebuilt,
    repetition,
)
from truecast.constraints.cfg.analysis import follow_sets, nullable_rules, prune
from truecast.constraints.cfg.expansion import expand_once
from truecast.constraints.cfg.regular import Repeat, expression_for, regular_rules
from truecast.constraints.cfg.rules import ROOT, Builder, Grammar, Rule, Symbol, Symbols, left_recursive
from truecast.constraints.limits import MAX_AUTOMATON_STEPS, Budget, TooComplexError
from truecast.constraints.llguidance.cost import is_too_ambiguous
from truecast.constraints.xgrammar.cost import is_wide

_MAX_ROUNDS = 32
_COMPARED_COUNT = 4


class Divided(NamedTuple):
    grammar: Grammar
    is_fast: bool
    """False if a terminal is too ambiguous, or is one of many characters, so that the parser runs for most tokens."""


def divide_into_terminals(grammar: Grammar, repeats: dict[int, Repeat]) -> Divided:
    """Raises TooComplexError."""
    regular = regular_rules(grammar, repeats)
    split: set[Expression] | None = set()
    budget = Budget(4 * MAX_AUTOMATON_STEPS)
    for round_number in range(_MAX_ROUNDS):
        divided = _Divider(grammar, repeats, regular, split).run()
        if split is None:
            break
        try:
            conflicts = _conflicts(divided, budget)
        except TooComplexError:
            split = None
            continue
        if not conflicts:
            break
        split = split | conflicts if round_number < _MAX_ROUNDS - 2 else None
    terminals = dict.fromkeys(divided.terminals.values())
    return Divided(
        divided, not any(is_wide(each) if isinstance(each, CharSet) else is_too_ambiguous(each) for each in terminals)
    )


class _Divider:
    """Rewrites the grammar with a terminal for each regular symbol, except for the expressions in `split`."""

    def __init__(
        self,
        grammar: Grammar,
        repeats: dict[int, Repeat],
        regular: dict[int, Expression],
        split: set[Expression] | None,
    ) -> None:
        """If `split` is None, every terminal is one character."""
        self._grammar = grammar
        self._repeats = repeats
        self._regular = regular
        self._split = split
        self._builder = Builder()

    def run(self) -> Grammar:
        return prune(self._builder.finish(self._symbols(ROOT)))

    def _symbols(self, symbol: Symbol) -> Symbols:
        if (expression := expression_for(symbol, self._regular)) is not None:
            return self._terminal(expression)
        assert isinstance(symbol, int)
        return (self._builder.rule(self._grammar.names[symbol], symbol, lambda: self._alternatives(symbol)),)

    def _alternatives(self, number: int) -> Rule:
        if repeat := self._repeats.get(number):
            item = self._builder.choice("item", self._sequence(repeat.item))
            return [left_recursive(self._builder, (item,), repeat.least, repeat.most)]
        return list(map(self._sequence, self._grammar.rules[number]))

    def _sequence(self, sequence: Symbols) -> Symbols:
        return tuple(new for symbol in sequence for new in self._symbols(symbol))

    def _terminal(self, expression: Expression) -> Symbols:
        if expression == "":
            return ()
        if not isinstance(expression, CharSet) and (self._split is None or expression in self._split):
            if not isinstance(expression, str):
                return expand_once(self._builder, expression, left_recursive, self._terminal)
            if len(expression) > 1:
                return tuple(symbol for character in expression for symbol in self._terminal(character))
        # Each use gets a rule of its own, so that what follows it can be told apart from what follows the others.
        number = self._builder.grammar.add("text")
        if expression is not NOTHING:
            self._builder.grammar.terminals[number] = expression
        return (number,)


def _conflicts(grammar: Grammar, budget: Budget) -> set[Expression]:
    """Run the lexer on every text, with FOLLOW sets in place of the parser. Return terminals that read too far."""
    terminals = list(grammar.terminals.items())
    bit = {number: 1 << index for index, (number, _) in enumerate(terminals)}
    first, follow = follow_sets(
        grammar, nullable_rules(grammar), lambda symbol: bit.get(symbol, 0) if isinstance(symbol, int) else 0
    )
    starts = [_with_small_counts(expression) for _, expression in terminals]
    initials = list(map(cache(first_characters), starts))

    @cache
    def union(sets: frozenset[CharSet]) -> CharSet:
        return CharSet(each for members in sets for each in members.ranges)

    @cache
    def allowed(bits: int) -> tuple[tuple[tuple[int, Expression], ...], CharSet]:
        indices = [index for index, digit in enumerate(reversed(f"{bits:b}")) if digit == "1"]
        budget.spend(len(indices))
        return tuple((index, starts[index]) for index in indices), union(
            frozenset(initials[index] for index in indices)
        )

    pending = [(allowed(first[ROOT])[0], False)]
    seen = set(pending)
    found: set[Expression] = set()
    for threads, has_begun in pending:
        # A terminal that will be split need not be followed any further. Those are the ones with very many states.
        running, following = [each for each in threads if terminals[each[0]][1] not in found], 0
        for index, rest in running:
            following |= follow[terminals[index][0]] if has_begun and matches_empty(rest) else 0
        next_terminals, next_characters = allowed(following)
        reached = [(next_terminals, False)]
        for members in character_classes(rest for _, rest in running):
            budget.spend(len(running))
            character = members.example()
            moved = [(index, derivative(rest, character)) for index, rest in running]
            alive = tuple(each for each in moved if each[1] is not NOTHING)
            if members & next_characters:
                found.update(terminals[index][1] for index, _ in alive)
            else:
                reached.append((alive, True))
        pending += [state for state in dict.fromkeys(reached) if state not in seen]
        seen.update(reached)
    return found


@lru_cache(maxsize=4096)
def _with_small_counts(expression: Expression) -> Expression:
    """Return an expression that matches at least as much, and has few derivatives."""
    match expression:
        case str() | CharSet():
            return expression
        case Repetition(body, least, most):
            looser = _with_small_counts(body)
            return repetition(looser, min(least, _COMPARED_COUNT), most if (most or 0) <= _COMPARED_COUNT else None)
        case Intersection(parts, excluded):
            return intersection(map(_with_small_counts, parts), excluded)
    return rebuilt(expression, _with_small_counts)
