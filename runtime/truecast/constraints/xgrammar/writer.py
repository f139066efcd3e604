"""Writes a grammar as EBNF text, avoiding the forms that XGrammar enforces incorrectly."""

import re
from functools import lru_cache

from truecast.constraints.automata.charset import CharSet, require_unicode
from truecast.constraints.cfg.rules import ROOT, Grammar, Star, Symbol
from truecast.constraints.xgrammar.large_rules import split_large_rules
from truecast.constraints.xgrammar.lookahead import lookaheads
from truecast.constraints.xgrammar.merge_guard import guard_against_merging
from truecast.constraints.xgrammar.utf8 import byte_aligned

_SHORT_ESCAPES = {'"': r"\"", "\\": r"\\", "\n": r"\n", "\r": r"\r", "\t": r"\t"}
_SPECIAL_IN_LITERAL = re.compile(r'["\\\x00-\x1f\x7f-\x9f\u2028\u2029]')


def literal(text: str) -> str:
    """`text` as a quoted EBNF literal."""
    require_unicode(text)
    return (
        '"' + _SPECIAL_IN_LITERAL.sub(lambda found: _SHORT_ESCAPES.get(found[0]) or _escape(ord(found[0])), text) + '"'
    )


def write_ebnf(grammar: Grammar) -> str:
    """The text of a simplified grammar."""
    grammar = guard_against_merging(split_large_rules(grammar))
    following = lookaheads(grammar)
    names = ["root" if number == ROOT else f"{name}_{number}" for number, name in enumerate(grammar.names)]

    def written(symbol: Symbol) -> str:
        if isinstance(symbol, int):
            return names[symbol]
        if isinstance(symbol, str):
            # XGrammar drops NUL from a literal.
            return r" [\u0000] ".join(map(literal, symbol.split("\0")))
        return _bracket(symbol.members) + "*" if isinstance(symbol, Star) else _bracket(symbol)

    lines = []
    for number, rule in enumerate(grammar.rules):
        body = " | ".join(" ".join(map(written, sequence)) or '""' for sequence in rule)
        if number in following:
            body = f"({body}) (= {written(following[number])})"
        lines.append(f"{names[number]} ::= {body}\n")
    return "".join(lines)


@lru_cache(maxsize=2048)
def _bracket(members: CharSet) -> str:
    """Write a class, never a negated one: XGrammar's negated classes admit every other script, and invalid UTF-8."""
    pieces = (_member(low) if low == high else f"{_member(low)}-{_member(high)}" for low, high in byte_aligned(members))
    return f"[{''.join(pieces)}]"


def _member(point: int) -> str:
    if chr(point) in "\\]^-[":
        return "\\" + chr(point)
    return chr(point) if 0x20 <= point < 0x7F else _escape(point)


def _escape(point: int) -> str:
    return f"\\u{point:04x}" if point <= 0xFFFF else f"\\U{point:08x}"
