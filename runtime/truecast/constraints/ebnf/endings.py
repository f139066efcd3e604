"""Closing an answer that is about to run out of tokens."""

from collections import deque
from functools import lru_cache

from truecast.constraints.ebnf.parser import parse_ebnf
from truecast.constraints.ebnf.recognizer import Progress, Recognizer
from truecast.constraints.ebnf.simplify import simplify
from truecast.constraints.limits import TooComplexError

_REMEMBERED_GRAMMARS = 32
_REMEMBERED_PREFIXES = 64  # for each grammar: enough for a batch of answers that grow side by side


def shortest_ending(ebnf: str, prefix: str) -> str | None:
    """The fewest bytes that complete `prefix` to a sentence of the grammar.

    None if no sentence begins so, or if the grammar is too ambiguous to tell. A call that extends a recent prefix
    reads only the new text.
    """
    recognizer, recent = _reader(ebnf)
    known, progress = max(
        (entry for entry in [("", recognizer.start), *recent] if prefix.startswith(entry[0])),
        key=lambda entry: len(entry[0]),
    )
    try:
        progress = recognizer.read(progress, prefix[len(known) :])
    except TooComplexError:
        return None
    if progress and prefix != known:
        recent.append((prefix, progress))
    return recognizer.shortest_ending(progress)


@lru_cache(maxsize=_REMEMBERED_GRAMMARS)
def _reader(ebnf: str) -> tuple[Recognizer, deque[tuple[str, Progress]]]:
    return Recognizer(simplify(parse_ebnf(ebnf))), deque(maxlen=_REMEMBERED_PREFIXES)
