"""Works out what can follow each rule. XGrammar uses it to rule out tokens at compile time, not at every step."""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

from truecast.constraints.automata.charset import ASCII, CharSet
from truecast.constraints.cfg.analysis import follow_sets, nullable_rules
from truecast.constraints.cfg.rules import ROOT, Grammar, Star, Symbol, Symbols

# Sets of first characters are bit masks here: one bit for each ASCII character, and one for all the others.
_BEYOND_ASCII = 1 << 128
_PLACEHOLDER = 1 << 1  # for a rule that only ends the text: any lookahead is correct there, and having none is slow


def lookaheads(grammar: Grammar) -> dict[int, CharSet | Star]:
    """Map each rule that needs a lookahead to a symbol that matches the start of whatever can follow it."""
    _, follow = follow_sets(grammar, nullable_rules(grammar), _bits)
    inner_uses: Counter[int] = Counter()
    ends_another = set()
    misread: set[int] = set()
    for number, rule in enumerate(grammar.rules):
        for sequence in filter(None, rule):
            inner_uses.update(symbol for symbol in sequence[:-1] if isinstance(symbol, int))
            misread.update(_before_a_set_beyond_ascii(sequence))
            if sequence[-1] != number:
                ends_another.add(sequence[-1])
    result: dict[int, CharSet | Star] = {}
    for number, bits in enumerate(follow):
        # For a rule with a single use, XGrammar takes the rest of that alternative, which is more precise. But in a
        # lookahead, 0.1.32 compares an ASCII character with only the low byte of a set's bounds.
        is_derived = inner_uses[number] == 1 and number not in ends_another and number not in misread
        if number != ROOT and bits < _BEYOND_ASCII and not is_derived:
            result[number] = _as_set(bits or _PLACEHOLDER)
        elif number in misread:
            result[number] = Star(_as_set(_PLACEHOLDER))  # it matches the empty text, and so is always true
    return result


def following_characters(grammar: Grammar) -> list[CharSet]:
    """The ASCII characters that can follow each rule."""
    return list(map(_as_set, follow_sets(grammar, nullable_rules(grammar), _bits)[1]))


def _before_a_set_beyond_ascii(sequence: Symbols) -> Iterator[int]:
    found = False
    for symbol in reversed(sequence):
        if isinstance(symbol, CharSet | Star):
            found = found or _bits(symbol) >= _BEYOND_ASCII
        elif found and isinstance(symbol, int):
            yield symbol


def _bits(symbol: Symbol) -> int:
    if isinstance(symbol, int):
        return 0
    if isinstance(symbol, str):
        return 1 << min(ord(symbol[0]), 128)
    return _set_bits(symbol.members if isinstance(symbol, Star) else symbol)


@lru_cache(maxsize=1024)
def _set_bits(members: CharSet) -> int:
    ascii_bits = sum((2 << high) - (1 << low) for low, high in (members & ASCII).ranges)
    return ascii_bits | (_BEYOND_ASCII if members - ASCII else 0)


@lru_cache(maxsize=1024)
def _as_set(bits: int) -> CharSet:
    return CharSet((point, point) for point in range(128) if bits >> point & 1)
