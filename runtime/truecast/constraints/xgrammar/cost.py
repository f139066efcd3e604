"""Estimates what a grammar costs XGrammar 0.1.32 on a vocabulary of 128,000 tokens, without loading either.

Compiling walks the vocabulary once for each state, as far as tokens fit, and then serializes. Loading reads a mask for
each state. docs/benchmarks/speed.md compares the estimates with measurements.
"""

from collections.abc import Iterable
from dataclasses import astuple, dataclass
from functools import lru_cache

from truecast.constraints.automata.charset import ASCII, DIGITS, LOWERCASE, CharSet
from truecast.constraints.cfg.rules import Grammar, Star, Symbol, shared_length
from truecast.constraints.limits import CostCeiling
from truecast.constraints.xgrammar.utf8 import byte_aligned

_WHOLE_VOCABULARY_MS = 30.0
_WIDE_MS = 2.0
_LOOP_DISCOUNT = 0.4  # a state that loops on itself accepts most tokens without parsing them
_COMPILE_MS_PER_EDGE = 0.03
_COMPILE_MS_PER_COPY = 0.0002
_LOAD_MS_PER_EDGE = 0.006
_LOAD_MS_PER_LARGE_MASK = 0.3


@dataclass(frozen=True, slots=True)
class Cost:
    rules: float = 0
    edges: float = 0
    large_masks: float = 0
    """States that accept a thousand tokens or more."""
    walk_ms: float = 0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            self.rules + other.rules,
            self.edges + other.edges,
            self.large_masks + other.large_masks,
            self.walk_ms + other.walk_ms,
        )

    def __sub__(self, other: "Cost") -> "Cost":
        return Cost(*(max(0, ours - theirs) for ours, theirs in zip(astuple(self), astuple(other), strict=True)))

    def share_of(self, ceiling: CostCeiling) -> float:
        """Return the largest ratio of a cost to its ceiling. Above 1, the ceiling is exceeded."""
        return max(self.compile_ms / ceiling.compile_ms, self.load_ms / ceiling.load_ms, self.copies / ceiling.copies)

    @property
    def copies(self) -> float:
        """Edges in XGrammar's serialized form, which repeats the whole automaton for each rule."""
        return self.rules * self.edges

    @property
    def compile_ms(self) -> float:
        return self.walk_ms + self.edges * _COMPILE_MS_PER_EDGE + self.copies * _COMPILE_MS_PER_COPY

    @property
    def load_ms(self) -> float:
        return self.edges * _LOAD_MS_PER_EDGE + self.large_masks * _LOAD_MS_PER_LARGE_MASK


@lru_cache(maxsize=2048)
def set_cost(members: CharSet) -> Cost:
    """Return the cost of a state that reads one of `members`, assuming that more such characters may follow."""
    letters = (len(members & LOWERCASE) / len(LOWERCASE)) ** 2
    other_scripts = min(1.0, len(members - ASCII) / 20_000)
    share = letters * (0.3 + 0.5 * (" " in members)) + 0.2 * other_scripts + 0.01 * len(members & DIGITS) / len(DIGITS)
    edges = sum(1 if low < 0x80 else 2 for low, _ in byte_aligned(members))
    return Cost(0, edges, share >= 0.008, share * _WHOLE_VOCABULARY_MS)


def is_wide(members: CharSet) -> bool:
    """Whether a large part of the vocabulary is made of these characters."""
    return set_cost(members).walk_ms >= _WIDE_MS


def total(costs: Iterable[Cost]) -> Cost:
    return sum(costs, Cost())


def estimate(grammar: Grammar) -> Cost:
    edges = 0
    sets = []
    for rule in grammar.rules:
        # Alternatives that begin alike share states. The compiler writes such alternatives next to each other.
        for previous, sequence in zip([(), *rule], rule, strict=False):
            shared = shared_length(previous, sequence)
            if shared < min(len(previous), len(sequence)):
                edges -= _shared_bytes(previous[shared], sequence[shared])
            for symbol in sequence[shared:]:
                if isinstance(symbol, str):
                    edges += len(symbol.encode())
                elif isinstance(symbol, int):
                    edges += 1
                else:
                    sets.append(_loop_cost(symbol) if isinstance(symbol, Star) else set_cost(symbol))
    return Cost(len(grammar.rules), edges) + total(sets)


def _shared_bytes(left: Symbol, right: Symbol) -> int:
    return shared_length(left, right) if isinstance(left, str) and isinstance(right, str) else 0


def _loop_cost(star: Star) -> Cost:
    cost = set_cost(star.members)
    return Cost(0, cost.edges, cost.large_masks, cost.walk_ms * _LOOP_DISCOUNT)
