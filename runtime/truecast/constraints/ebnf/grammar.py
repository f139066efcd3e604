"""A grammar in the flat form that XGrammar works on: each rule is a choice of sequences."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field

from truecast.constraints.automata.charset import CharSet
from truecast.constraints.errors import ConstraintError
from truecast.constraints.limits import MAX_RULES


@dataclass(frozen=True, slots=True)
class Star:
    """Any number of characters of a set: the only loop that needs no rule of its own."""

    members: CharSet


Symbol = str | CharSet | Star | int
"""Literal text, one character of a set, a run of them, or the number of a rule."""
Sequence = tuple[Symbol, ...]
Rule = list[Sequence]

ROOT = 0


@dataclass(slots=True)
class Grammar:
    """Rules by number. Nothing refers to the root: XGrammar takes its end for the end of the text."""

    rules: list[Rule] = field(default_factory=lambda: [[]])
    names: list[str] = field(default_factory=lambda: ["root"])
    """Hints for whoever reads the text. They need not be unique."""

    def add(self, name: str, alternatives: Iterable[Sequence] = ()) -> int:
        if len(self.rules) >= MAX_RULES:
            raise ConstraintError(f"the grammar needs more than {MAX_RULES:,} rules", hint="Split the constraint.")
        rule = list(alternatives)
        self.rules.append(rule)
        self.names.append(name)
        return len(self.rules) - 1


class Builder:
    """Builds each rule once, and after its callers, so that cycles and deep nesting need no recursion."""

    def __init__(self) -> None:
        self.grammar = Grammar()
        self._numbers: dict[Hashable, int] = {}
        self._pending: deque[tuple[int, Callable[[], Iterable[Sequence]]]] = deque()

    def rule(self, name: str, key: Hashable, build: Callable[[], Iterable[Sequence]]) -> int:
        """The number of the rule that `name` and `key` identify."""
        number = self._numbers.get((name, key))
        if number is None:
            number = self._numbers[name, key] = self.grammar.add(name)
            self._pending.append((number, build))
        return number

    def choice(self, name: str, *alternatives: Sequence) -> int:
        return self.rule(name, alternatives, lambda: alternatives)

    def build_pending(self) -> None:
        while self._pending:
            number, build = self._pending.popleft()
            self.grammar.rules[number] = list(build())

    def finish(self, *root: Sequence) -> Grammar:
        self.grammar.rules[ROOT] = list(root)
        self.build_pending()
        return self.grammar


def references(rule: Rule) -> Iterator[int]:
    return (symbol for sequence in rule for symbol in sequence if type(symbol) is int)


def renumbered(rule: Rule, number: Callable[[int], int]) -> Rule:
    return [tuple([number(symbol) if type(symbol) is int else symbol for symbol in sequence]) for sequence in rule]


def one_of(members: CharSet) -> Symbol:
    return (members.single() if members else None) or members


def shared_length(left: str | Sequence, right: str | Sequence) -> int:
    """Of the beginning that both have."""
    length = 0
    for ours, theirs in zip(left, right, strict=False):
        if ours != theirs:
            break
        length += 1
    return length
