"""The state that the emitters of all JSON types share while they build one grammar."""

from dataclasses import dataclass, field
from typing import Protocol

from truecast.constraints.cfg.rules import Builder, Rule, Symbols
from truecast.constraints.cfg.selection import Selection
from truecast.constraints.emit.budget import CostBudget
from truecast.constraints.emit.languages import Languages
from truecast.constraints.emit.shaping import Shaping
from truecast.constraints.limits import CostCeiling
from truecast.constraints.options import JsonStyle
from truecast.constraints.schema.cases import Conjunction, Scalar, Strings
from truecast.constraints.schema.simplify import Simplifier


class ValueWriter(Protocol):
    """What the emitters of arrays and objects need. Each backend has its own implementation."""

    @property
    def tracked_items(self) -> int:
        """How many items of one selection can be kept from coming twice."""

    @property
    def longest_undeclared(self) -> int | None:
        """How many characters the strings of an undeclared member may have, if they can be counted."""

    def rule(self, conjunction: Conjunction) -> int:
        """Return the rule for a value that satisfies the conjunction."""

    def constants(self, values: tuple[Scalar, ...]) -> Rule: ...

    def mark(self, mark: str) -> Symbols:
        """Return the symbols for `[`, `,` or `:` before a value, with the whitespace around it."""

    def value_after(self, mark: str, conjunction: Conjunction, then: Symbols = ()) -> Symbols:
        """Return the symbols for the mark, a value, and the punctuation `then`."""

    def any_number_of(self, conjunction: Conjunction) -> Symbols:
        """Return the symbols for an array of one or more such values."""

    def spaced(self, left: str, right: str) -> Symbols:
        """Return the symbols for a bracket and what follows or precedes it, with optional whitespace between them."""

    def next_key(self) -> Symbols:
        """Return the symbols from the end of a member through the opening quote of the next key."""

    def key(self, name: str) -> Symbols:
        """Return the symbols for the text of a key and its closing quote."""

    def other_key(self, case: Strings) -> int:
        """The same for any key among these strings."""

    def undeclared_key(self, names: tuple[str, ...], stems: tuple[str, ...] = ("",)) -> int:
        """The same for any key that begins with one of the stems, which are letters, and is none of the names."""

    def repeat(self, item: Symbols, least: int, most: int | None) -> Symbols: ...

    def selection(self, selection: Selection) -> int | None:
        """Return the rule for the selection, or None if it would cost too much."""


@dataclass(slots=True)
class EmitContext:
    simplifier: Simplifier
    languages: Languages
    budget: CostBudget
    ceiling: CostCeiling
    style: JsonStyle
    extra_keys: bool
    embedded: bool
    shaping: Shaping | None = None
    """It is set if the server will rewrite the text."""
    keys_per_rule: int = 1
    """Optional keys that share a rule may come in any order. Only a very large schema needs more than 1."""
    builder: Builder = field(default_factory=Builder)
    checked: set[str] = field(default_factory=set)
    needs_llguidance: bool = False
    """Whether the schema has a part that XGrammar would hold only at a great cost, or with fewer spellings."""
