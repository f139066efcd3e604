"""Finds the parts of a user's grammar that are regular, and gives each as one expression."""

from typing import NamedTuple

from truecast.constraints.automata.equations import END, solve
from truecast.constraints.automata.expressions import (
    Concatenation,
    Expression,
    alternation,
    character_of,
    concatenation,
    repetition,
)
from truecast.constraints.cfg.analysis import components
from truecast.constraints.cfg.rules import Builder, Grammar, Star, Symbol, Symbols
from truecast.constraints.limits import MAX_AUTOMATON_STEPS, MAX_EXPRESSION_DEPTH, Budget, TooComplexError

_MAX_PARTS = 1_000


class Repeat(NamedTuple):
    item: Symbols
    least: int
    most: int | None


class CountingRepeater:
    """Gives each repetition a rule that holds only its item, and keeps its counts apart for `regular_rules`."""

    def __init__(self) -> None:
        self.repeats: dict[int, Repeat] = {}

    def __call__(self, builder: Builder, item: Symbols, least: int, most: int | None) -> Symbols:
        if (least, most) == (0, 1):
            return (builder.choice("optional", (), item),)
        repeat = Repeat(item, least, most)
        number = builder.rule("repeat", repeat, lambda: [item])
        self.repeats[number] = repeat
        return (number,)


def regular_rules(grammar: Grammar, repeats: dict[int, Repeat]) -> dict[int, Expression]:
    """Map each rule that needs no stack to its expression. It may recurse at the end of an alternative."""
    regular: dict[int, Expression] = {}
    depths: dict[int, int] = {}
    for group in components(grammar):
        used = [symbol for number in group for each in grammar.rules[number] for symbol in each if type(symbol) is int]
        depth = 1 + max((depths.get(number, 0) for number in used), default=0)
        depths.update(dict.fromkeys(group, depth))
        if depth > MAX_EXPRESSION_DEPTH:
            continue
        if (first := group[0]) in grammar.terminals:
            regular[first] = grammar.terminals[first]
        elif not repeats.keys().isdisjoint(group):
            if len(group) == 1 and (item := _joined(repeats[first].item, regular)) is not None:
                regular[first] = repetition(item, *repeats[first][1:])
        elif equations := _equations(grammar, group, regular):
            try:
                budget = Budget(MAX_AUTOMATON_STEPS)
                regular |= {number: solve(equations, number, budget) for number in group}
            except TooComplexError:
                continue
    return regular


def _equations(grammar: Grammar, group: list[int], regular: dict[int, Expression]) -> dict[int, dict[int, Expression]]:
    paths: dict[int, dict[int, list[Expression]]] = {number: {} for number in group}
    for number in group:
        for sequence in grammar.rules[number]:
            target = sequence[-1] if sequence and isinstance(sequence[-1], int) and sequence[-1] in paths else END
            if (path := _joined(sequence if target == END else sequence[:-1], regular)) is None:
                return {}
            paths[number].setdefault(target, []).append(path)
    return {number: {target: alternation(each) for target, each in row.items()} for number, row in paths.items()}


def expression_for(symbol: Symbol, regular: dict[int, Expression]) -> Expression | None:
    if isinstance(symbol, int):
        return regular.get(symbol)
    if isinstance(symbol, Star):
        return repetition(character_of(symbol.members))
    return symbol if isinstance(symbol, str) else character_of(symbol)


def _joined(sequence: Symbols, regular: dict[int, Expression]) -> Expression | None:
    parts = [part for symbol in sequence if (part := expression_for(symbol, regular)) is not None]
    joined = concatenation(*parts) if len(parts) == len(sequence) else None
    return None if isinstance(joined, Concatenation) and len(joined.parts) > _MAX_PARTS else joined
