"""Finds the declared key that a model meant by an undeclared one.

A wrong guess would put a value under another key, so only slips count. `county` is no slip for `country`, nor
`tax_date` for `tax_rate`.
"""

import re
from collections.abc import Iterable
from functools import lru_cache

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+|[^\w\s-]")
_VOWELS = "aeiou"
_SHORTEST_KEY = 6
"""A shorter key is too often one letter away from another word."""
_LONG_WORD = 9
_LONGEST_KEY = 128


def meant_key(written: str, declared: Iterable[str]) -> str | None:
    """None unless exactly one declared key fits."""
    if len(written) > _LONGEST_KEY:
        return None
    words, others = _words(written), {name: _words(name) for name in declared if len(name) <= _LONGEST_KEY}
    found = [name for name, theirs in others.items() if theirs and "".join(theirs) == "".join(words)]
    found = found or [name for name, theirs in others.items() if _differ_by_a_slip(words, theirs)]
    return found[0] if len(found) == 1 else None


@lru_cache(maxsize=1 << 14)
def _words(key: str) -> tuple[str, ...]:
    return tuple(word.casefold() for word in _WORD.findall(key))


def _differ_by_a_slip(ours: tuple[str, ...], theirs: tuple[str, ...]) -> bool:
    if len(ours) != len(theirs) or sum(map(len, theirs)) < _SHORTEST_KEY:
        return False
    pairs = [pair for pair in zip(ours, theirs, strict=True) if pair[0] != pair[1]]
    return len(pairs) == 1 and "".join(pairs[0]).isalpha() and _is_slip(*sorted(pairs[0], key=len))


def _is_slip(short: str, long: str) -> bool:
    at = next((index for index, letter in enumerate(short) if letter != long[index]), len(short))
    if at == 0 or len(long) < 4:
        return False
    if len(short) == len(long):
        return short[at : at + 2] == long[at : at + 2][::-1] and short[at + 2 :] == long[at + 2 :]
    if long[:at] + long[at + 1 :] != short:
        return False
    return long[at] in _VOWELS or long[at] == long[at - 1] or long[at:] == "s" or len(long) >= _LONG_WORD
