"""The grammar structure from which every backend's text is written. Each rule is a choice of sequences of symbols."""

import io
import pickle
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from truecast.constraints.automata.charset import CharSet
from truecast.constraints.automata.expressions import NOTHING, Expression
from truecast.constraints.cfg.selection import Selection
from truecast.constraints.errors import ConstraintError
from truecast.constraints.limits import MAX_RULES

_LONGEST_CHAIN = 8
_PACKED_NAMES = {
    "automata.charset": ("CharSet", "NONE"),
    "automata.expressions": (
        "Concatenation",
        "Alternation",
        "Repetition",
        "Quotation",
        "UnpaddedQuotation",
        "ExactQuotation",
        "Intersection",
    ),
    "cfg.rules": ("Star",),
    "cfg.selection": ("Selection",),
}


@dataclass(frozen=True, slots=True)
class Star:
    """Any number of characters of a set: the only loop that needs no rule of its own."""

    members: CharSet


Symbol = str | CharSet | Star | int
"""Literal text, one character of a set, a run of them, or the number of a rule."""
Symbols = tuple[Symbol, ...]
Rule = list[Symbols]

ROOT = 0


@dataclass(slots=True)
class Grammar:
    """Rules, indexed by number. No rule refers to the root, because XGrammar treats its end as the end of the text."""

    rules: list[Rule] = field(default_factory=lambda: [[]])
    names: list[str] = field(default_factory=lambda: ["root"])
    """The names of the rules, which only make the written grammar readable. They need not be unique."""

    terminals: dict[int, Expression] = field(default_factory=dict)
    selections: dict[int, Selection] = field(default_factory=dict)
    """A rule that is in one of these two has no alternatives. XGrammar's grammars have neither kind."""

    def add(self, name: str, alternatives: Iterable[Symbols] = ()) -> int:
        if len(self.rules) >= MAX_RULES:
            raise ConstraintError(f"the grammar needs more than {MAX_RULES:,} rules", hint="Split the constraint.")
        rule = list(alternatives)
        self.rules.append(rule)
        self.names.append(name)
        return len(self.rules) - 1

    def callees(self, number: int) -> Iterator[int]:
        selection = self.selections.get(number)
        return iter(selection.rules) if selection else references(self.rules[number])

    def pack(self) -> bytes:
        """The form in which the server passes it between worker processes, without spending time on decoding it."""
        try:
            return pickle.dumps((self.rules, self.terminals, self.selections))
        except RecursionError:
            raise ConstraintError(
                "a bound or a pattern is too intricate", hint="Give it fewer digits or parts."
            ) from None


class _GrammarUnpickler(pickle.Unpickler):
    """A packed grammar may come from Redis, so it can name only the classes that grammars are made of."""

    def find_class(self, module: str, name: str) -> Any:
        if name not in _PACKED_NAMES.get(module.removeprefix("truecast.constraints."), ()):
            raise pickle.UnpicklingError(f"{module}.{name} is no part of a grammar")
        return super().find_class(module, name)


def unpack(packed: bytes) -> Grammar:
    rules, terminals, selections = _GrammarUnpickler(io.BytesIO(packed)).load()
    return Grammar(rules, ["rule"] * len(rules), terminals, selections)


class Builder:
    """Builds each rule once, and only after the rules that use it, so cycles and deep nesting need no recursion."""

    def __init__(self, grammar: Grammar | None = None) -> None:
        self.grammar = grammar or Grammar()
        self._numbers: dict[Hashable, int] = {}
        self._pending: deque[tuple[int, Callable[[], Iterable[Symbols]]]] = deque()

    def rule(self, name: str, key: Hashable, build: Callable[[], Iterable[Symbols]]) -> int:
        """Return the number of the rule that `name` and `key` identify. If it is new, `build` is called later."""
        number = self._numbers.get((name, key))
        if number is None:
            number = self._numbers[name, key] = self.grammar.add(name)
            self._pending.append((number, build))
        return number

    def choice(self, name: str, *alternatives: Symbols) -> int:
        return self.rule(name, alternatives, lambda: alternatives)

    def terminal(self, name: str, expression: Expression) -> int:
        """Return the rule for the expression. Some text must match it, unless it is NOTHING."""
        number = self._numbers.get((expression,))
        if number is None:
            number = self._numbers[(expression,)] = self.grammar.add(name)
            if expression is not NOTHING:
                self.grammar.terminals[number] = expression
        return number

    def selection(self, name: str, selection: Selection) -> int:
        number = self.rule(name, selection, tuple)
        self.grammar.selections[number] = selection
        return number

    def include(self, other: Grammar) -> int:
        """Copy the rules of another grammar, and return the number of its root."""
        first = len(self.grammar.rules)
        for name, rule in zip(other.names, other.rules, strict=True):
            self.grammar.add(name, renumbered(rule, first.__add__))
        self.grammar.terminals |= {first + number: each for number, each in other.terminals.items()}
        for number, selection in other.selections.items():
            self.grammar.selections[first + number] = selection.renumbered(first.__add__)
        return first + ROOT

    def build_pending(self) -> None:
        while self._pending:
            number, build = self._pending.popleft()
            self.grammar.rules[number] = list(build())

    def finish(self, *root: Symbols) -> Grammar:
        self.grammar.rules[ROOT] = list(root)
        self.build_pending()
        return self.grammar


Repeater = Callable[[Builder, Symbols, int, int | None], Symbols]
"""Returns the symbols for an item that is repeated between a least and a most number of times."""


def references(rule: Rule) -> Iterator[int]:
    return (symbol for sequence in rule for symbol in sequence if type(symbol) is int)


def renumbered(rule: Rule, number: Callable[[int], int]) -> Rule:
    return [tuple([number(symbol) if type(symbol) is int else symbol for symbol in sequence]) for sequence in rule]


def one_of(members: CharSet) -> Symbol:
    return (members.single() if members else None) or members


def shared_length(left: str | Symbols, right: str | Symbols) -> int:
    """Return the length of the common prefix."""
    length = 0
    for ours, theirs in zip(left, right, strict=False):
        if ours != theirs:
            break
        length += 1
    return length


def unrolled(builder: Builder, item: Symbols, least: int, most: int | None) -> Symbols:
    """Repeat `item` with one rule for each count. XGrammar then precomputes all masks, even for tokens across items."""
    return item * least + _chain(builder, item, None if most is None else most - least)


def doubled(builder: Builder, item: Symbols, least: int, most: int | None) -> Symbols:
    """Repeat `item` by doubling, which needs only a few rules for each binary digit of the counts."""
    return _exactly(builder, item, least) + _at_most(builder, item, None if most is None else most - least)


def at_most(builder: Builder, item: Symbols, most: int) -> Symbols:
    """Repeat `item` as optional blocks and then optional items, which needs two rules whatever the count."""
    blocks = max(most - _LONGEST_CHAIN + 1, 0) // _LONGEST_CHAIN
    block = (builder.choice("block", (), item * _LONGEST_CHAIN),) if blocks else ()
    return block * blocks + (builder.choice("optional", (), item),) * (most - blocks * _LONGEST_CHAIN)


def left_recursive(builder: Builder, item: Symbols, least: int, most: int | None) -> Symbols:
    """Like `doubled`, but an endless repetition recurses on the left, which an Earley parser reads in linear time."""
    if most is not None:
        return doubled(builder, item, least, most)

    def loop() -> int:
        return builder.rule("loop", item, lambda: [(), (loop(), *item)])

    return (*_exactly(builder, item, least), loop())


def _chain(builder: Builder, item: Symbols, most: int | None) -> Symbols:
    if most == 0:
        return ()
    fewer = None if most is None else most - 1
    return (builder.rule("repeat", (item, most), lambda: [(), item + _chain(builder, item, fewer)]),)


def _exactly(builder: Builder, item: Symbols, times: int) -> Symbols:
    if times <= _LONGEST_CHAIN:
        return item * times
    half = builder.choice("times", _exactly(builder, item, times // 2))
    return (half, half) + item * (times % 2)


def _at_most(builder: Builder, item: Symbols, most: int | None) -> Symbols:
    if most is None or most <= _LONGEST_CHAIN:
        return _chain(builder, item, most)
    block = 1 << most.bit_length() - 1

    def alternatives() -> list[Symbols]:
        return [
            _at_most(builder, item, block - 1),
            _exactly(builder, item, block) + _at_most(builder, item, most - block),
        ]

    return (builder.rule("repeat", (item, most), alternatives),)
