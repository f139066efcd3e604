"""Narrows the quotes of a written grammar to the spans of one request's texts.

llguidance has an automaton for the spans of a text, but its pieces are literal. A loose quote needs classes of
characters, so each piece becomes a terminal that may go on with the next. That costs three times as much to load, and
its masks grow with the text. So a long text is given to the automaton twice: as it is, and in plain characters.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from truecast.constraints import spans
from truecast.constraints.llguidance.writer import ANY_QUOTE, EXACT_QUOTE, LOOSE_QUOTE, QUOTE_DEFINITION, UNPADDED_QUOTE

# The first mask within a quote is slow, since it meets every word of the text. So a narrowed grammar begins with one of
# two letters. The loader goes into the quotes through one, which fills llguidance's caches, and then feeds the other.
WARM_UP_PREFIX, ANSWER_PREFIX = "w", "a"

MAX_CHAINED_PIECES = 2500
"""About 1,000 words, with their spaces and punctuation."""

_LONGEST_GAP = 8
"""How much whitespace the model may write where the text has less. Without a limit, it could write nothing else."""

_CLASSES = {same[0]: (f"QUOTE_CLASS_{at}", same) for at, same in enumerate((spans.WHITESPACE, *spans.QUOTATION_MARKS))}
_encode = json.JSONEncoder(ensure_ascii=False).encode


def with_quotes_from(lark: str, texts: Iterable[str]) -> str:
    """No span reaches from one of the texts into another."""
    rules, _, kinds = lark.rpartition(QUOTE_DEFINITION)
    start = f'\nstart: "{ANSWER_PREFIX}" answer | "{WARM_UP_PREFIX}" {ANY_QUOTE}\nanswer:'
    divided = [spans.pieces(text) for text in dict.fromkeys(texts) if text]
    is_unpadded = f"\n{UNPADDED_QUOTE}:" in kinds  # then all loose quotes are, since they share one definition
    is_loose, is_short = is_unpadded or f"\n{LOOSE_QUOTE}:" in kinds, sum(map(len, divided)) <= MAX_CHAINED_PIECES
    lines = [rules.replace("\nstart:", start, 1)]
    if has_exact_quotes(lark) or not is_short:
        lines.append(_either(EXACT_QUOTE, map(_automaton, divided)))
    if is_loose and is_short:
        lines += _chains(divided, 1 if is_unpadded else _LONGEST_GAP)
    elif is_loose:
        changed = (plain for each in divided if (plain := _plain(each)) != each)
        lines.append(_either(LOOSE_QUOTE, [EXACT_QUOTE, *map(_automaton, changed)]))
    if is_unpadded:
        lines.append(f"{UNPADDED_QUOTE}: {LOOSE_QUOTE}")
    return "\n".join(lines) + "\n"


def has_exact_quotes(lark: str) -> bool:
    return f"\n{EXACT_QUOTE}:" in lark.rpartition(QUOTE_DEFINITION)[2]


def _either(name: str, options: Iterable[str]) -> str:
    return f"{name}: " + ("|".join(options) or '""')


def _automaton(pieces: Sequence[str]) -> str:
    literals = {piece: _literal(piece) for piece in set(pieces)}
    return f'%regex {{"substring_chunks":[{",".join(map(literals.__getitem__, pieces))}]}}'


def _plain(pieces: Sequence[str]) -> list[str]:
    """With one space for each run of whitespace."""
    plain = [*map({piece: spans.plain(piece) for piece in set(pieces)}.__getitem__, pieces)]
    return [piece for before, piece in zip(["", *plain], plain, strict=False) if not before == piece == " "]


def _chains(texts: Sequence[Sequence[str]], longest_gap: int) -> Iterator[str]:
    """Each chain is listed from its end, or llguidance would recurse through all of it at once."""
    links: list[str] = []
    for pieces in texts:
        rest = ""
        for loose in reversed(list(_loose(pieces, longest_gap))):
            links.append(f"Q{len(links)}")
            yield f"{links[-1]}:{loose}{rest}"
            rest = f" {links[-1]}?"
    yield _either(LOOSE_QUOTE, ['""', *links])
    yield from (_either(name, map(_literal, same)) for name, same in _CLASSES.values())


def _loose(pieces: Sequence[str], longest_gap: int) -> Iterator[str]:
    """The Lark for each piece, and for each run of whitespace."""
    for is_gap, run in groupby(map(spans.plain, pieces), " ".__eq__):
        if is_gap:
            yield f"{_CLASSES[' '][0]}{{1,{max(len(list(run)), longest_gap)}}}"
            continue
        for piece in run:
            parts = ((key, "".join(part)) for key, part in groupby(piece, _CLASSES.get))
            yield " ".join(" ".join([key[0]] * len(part)) if key else _literal(part) for key, part in parts)


def _literal(piece: str) -> str:
    """The piece as it is written in a JSON string, quoted once more for Lark."""
    return _encode(_encode(piece)[1:-1]).replace("\x7f", r"\u007f")
