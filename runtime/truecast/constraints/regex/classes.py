"""The named sets of characters: `\\d`, `\\p{L}` and their like."""

import unicodedata
from functools import cache
from itertools import groupby

from truecast.constraints.automata.charset import (
    ANY,
    ASCII,
    DIGITS,
    LAST_CODE_POINT,
    WORD,
    CharSet,
    Range,
    between,
    chars,
)

LINE_ENDS = chars("\n\r\u2028\u2029")
SPACE = LINE_ENDS | chars("\t\v\f \xa0\u1680\u202f\u205f\u3000\ufeff") | between("\u2000", "\u200a")
SHORTHANDS = {"d": DIGITS, "D": ~DIGITS, "w": WORD, "W": ~WORD, "s": SPACE, "S": ~SPACE}

_CATEGORY_NAMES = {
    "Letter": "L",
    "Lowercase_Letter": "Ll",
    "Uppercase_Letter": "Lu",
    "Mark": "M",
    "Number": "N",
    "Decimal_Number": "Nd",
    "digit": "Nd",
    "Punctuation": "P",
    "Symbol": "S",
    "Separator": "Z",
    "Control": "Cc",
}
_LAST_CASED_LETTER = 0x1E943


def unicode_property(name: str) -> CharSet | None:
    """The characters of a general category, or None for any other name."""
    if name in ("Any", "ASCII"):
        return ANY if name == "Any" else ASCII
    name = name.removeprefix("General_Category=").removeprefix("gc=")
    return _categories().get(_CATEGORY_NAMES.get(name, name))


def in_either_case(members: CharSet) -> CharSet:
    if single := members and members.single():
        return members | chars(_other_cases().get(single, ""))
    return members | chars("".join(others for letter, others in _other_cases().items() if letter in members))


@cache
def _categories() -> dict[str, CharSet]:
    ranges: dict[str, list[Range]] = {}
    start = 0
    for category, run in groupby(map(unicodedata.category, map(chr, range(LAST_CODE_POINT + 1)))):
        end = start + len(list(run))
        for name in (category, category[0]):
            ranges.setdefault(name, []).append((start, end - 1))
        start = end
    return {name: CharSet(found) for name, found in ranges.items()}


@cache
def _other_cases() -> dict[str, str]:
    letters = (letter for letter in map(chr, range(_LAST_CASED_LETTER + 1)) if letter.swapcase() != letter)
    return {
        letter: letter.swapcase()
        for letter in letters
        if letter.swapcase().swapcase() == letter and len(letter.swapcase()) == 1
    }
