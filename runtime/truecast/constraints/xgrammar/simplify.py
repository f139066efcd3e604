"""Makes a grammar cheaper without changing its language.

XGrammar serializes the whole automaton once for each rule. So the aim is to have few rules, without duplicating a state
that accepts many tokens.
"""

from collections import Counter

from truecast.constraints.automata.charset import CharSet
from truecast.constraints.cfg.analysis import components, prune, share_identical
from truecast.constraints.cfg.rules import (
    ROOT,
    Grammar,
    Rule,
    Star,
    Symbol,
    Symbols,
    one_of,
    references,
    renumbered,
)
from truecast.constraints.xgrammar.cost import set_cost
from truecast.constraints.xgrammar.merge_guard import is_merged_safely

# Sizes are in edges. XGrammar's passes over one rule take time that grows with the square of its size.
_RULE_OVERHEAD = 40
_MAX_CHOICE_SIZE = 300
_MAX_SEQUENCE_SYMBOLS = 1_000
_EDGES_PER_WALK_MS = 30


def simplify(grammar: Grammar) -> Grammar:
    """Return the grammar without unproductive or duplicate rules. Its root is empty if the language is empty."""
    grammar = _join_sequences(share_identical(prune(grammar)))
    _Inliner(grammar).run()
    return _compact(grammar)


def _join_sequences(grammar: Grammar) -> Grammar:
    """Inline each rule that has one alternative and one use. Unlike _Inliner, this takes linear time."""
    uses = Counter(number for rule in grammar.rules for number in references(rule))

    def joined(sequence: Symbols) -> Symbols:
        symbols: list[Symbol] = []
        pending = list(reversed(sequence))
        while pending:
            symbol = pending.pop()
            is_plain = isinstance(symbol, int) and uses[symbol] == 1 and len(grammar.rules[symbol]) == 1
            if isinstance(symbol, int) and is_plain and len(symbols) < _MAX_SEQUENCE_SYMBOLS:
                pending += reversed(grammar.rules[symbol][0])
            else:
                symbols.append(symbol)
        return tuple(symbols)

    rules: list[Rule] = [[] for _ in grammar.rules]
    reached, seen = [ROOT], {ROOT}
    for number in reached:
        rules[number] = [joined(sequence) for sequence in grammar.rules[number]]
        fresh = [callee for callee in dict.fromkeys(references(rules[number])) if callee not in seen]
        seen.update(fresh)
        reached += fresh
    return Grammar(rules, grammar.names)


class _Inliner:
    """Replaces each rule by its alternatives wherever that adds less than the rule costs."""

    def __init__(self, grammar: Grammar) -> None:
        self.rules = grammar.rules
        self.order = [number for group in components(grammar) for number in reversed(group) if number != ROOT]
        self.sizes = [sum(map(_size, rule)) for rule in self.rules]
        self.users: list[set[int]] = [set() for _ in self.rules]
        for number, rule in enumerate(self.rules):
            for callee in references(rule):
                self.users[callee].add(number)

    def run(self) -> None:
        for number in self.order:
            if number not in self.users[number] and (growth := self._growth(number)) is not None:
                self._inline(number, growth)

    def _growth(self, number: int) -> dict[int, int] | None:
        """Return how much each rule that uses this one would grow by inlining it, or None if that is too much."""
        choices, size = len(self.rules[number]), self.sizes[number]
        growth = {}
        budget = _RULE_OVERHEAD + size
        for user in self.users[number]:
            growth[user] = 0
            if choices > 1 and self.sizes[user] > _MAX_CHOICE_SIZE:
                return None
            for sequence in self.rules[user]:
                if count := sequence.count(number):
                    if choices > 1 and count > 1:
                        return None
                    copied = (choices - 1) * (_size(sequence) - 1) if choices > 1 else 0
                    growth[user] += count * (size - 1) + copied
            budget -= growth[user]
            if budget < 0 or (size > 1 and self.sizes[user] + growth[user] > _MAX_CHOICE_SIZE):
                return None
        return growth

    def _inline(self, number: int, growth: dict[int, int]) -> None:
        body = self.rules[number]
        rewritten = {
            user: [new for old in self.rules[user] for new in _substitute(old, number, body)] for user in growth
        }
        if self.sizes[number] > 1 and not all(map(is_merged_safely, rewritten.values())):
            return
        for user, added in growth.items():
            self.rules[user] = rewritten[user]
            self.sizes[user] += added
        for callee in set(references(body)):
            self.users[callee].discard(number)
            self.users[callee].update(growth)


def _substitute(sequence: Symbols, number: int, body: Rule) -> Rule:
    if number not in sequence:
        return [sequence]
    return [tuple(new for old in sequence for new in (choice if old == number else (old,))) for choice in body]


def _size(sequence: Symbols) -> int:
    size = 0
    for symbol in sequence:
        if isinstance(symbol, str):
            size += len(symbol)
        elif isinstance(symbol, int):
            size += 1
        else:
            cost = set_cost(symbol.members if isinstance(symbol, Star) else symbol)
            size += int(cost.edges + cost.walk_ms * _EDGES_PER_WALK_MS)
    return size


def _compact(grammar: Grammar) -> Grammar:
    """Number the rules in the order of first use, and fuse neighbouring literals."""
    reached, numbers = [ROOT], {ROOT: ROOT}
    for number in reached:
        for callee in references(grammar.rules[number]):
            if callee not in numbers:
                numbers[callee] = len(reached)
                reached.append(callee)
    rules = [list(dict.fromkeys(map(_fused, renumbered(grammar.rules[old], numbers.__getitem__)))) for old in reached]
    return Grammar(rules, [grammar.names[old] for old in reached])


def _fused(sequence: Symbols) -> Symbols:
    symbols: list[Symbol] = []
    for symbol in sequence:
        if isinstance(symbol, CharSet):
            symbol = one_of(symbol)
        if isinstance(symbol, str) and symbols and isinstance(symbols[-1], str):
            symbols[-1] += symbol
        elif symbol != "" and not (isinstance(symbol, Star) and not symbol.members):
            symbols.append(symbol)
    return tuple(symbols)
