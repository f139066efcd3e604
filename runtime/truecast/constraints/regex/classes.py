"""The named sets of characters: `\\d`, `\\p{L}` and their like."""

import re
from array import array
from functools import cache, lru_cache

import regex

from truecast.constraints.automata.charset import (
    DIGITS,
    LAST_CODE_POINT,
    WORD,
    CharSet,
    between,
    chars,
)

LINE_ENDS = chars("\n\r\u2028\u2029")
SPACE = LINE_ENDS | chars("\t\v\f \xa0\u1680\u202f\u205f\u3000\ufeff") | between("\u2000", "\u200a")
SHORTHANDS = {"d": DIGITS, "D": ~DIGITS, "w": WORD, "W": ~WORD, "s": SPACE, "S": ~SPACE}

POSIX_CLASSES = {
    name: CharSet((ord(ends[0]), ord(ends[-1])) for ends in ranges.split(","))
    for name, ranges in {
        "alnum": "09,AZ,az",
        "alpha": "AZ,az",
        "ascii": "\x00\x7f",
        "blank": " ,\t",
        "cntrl": "\x00\x1f,\x7f",
        "digit": "09",
        "graph": "!~",
        "lower": "az",
        "print": " ~",
        "punct": "!/,:@,[`,{~",
        "space": " ,\t\r",
        "upper": "AZ",
        "word": "09,AZ,az,_",
        "xdigit": "09,AF,af",
    }.items()
}
_LAST_CASED_LETTER = 0x1E943


@lru_cache(maxsize=256)
def unicode_property(name: str) -> CharSet | None:
    """The characters of a general category, a script or a binary property, or None for an unknown name."""
    if not regex.fullmatch(r"[A-Za-z][\w =&-]*", name):
        return None
    try:
        runs = regex.finditer(rf"\p{{{name}}}+", _every_character())
    except regex.error:
        return None
    return CharSet((run.start(), run.end() - 1) for run in runs)


@cache
def python_shorthand(letter: str, *, only_ascii: bool) -> CharSet:
    """What `\\d`, `\\w`, `\\s` or their opposite matches in Python."""
    runs = re.finditer(rf"\{letter}+", _every_character(), re.ASCII if only_ascii else re.UNICODE)
    return CharSet((run.start(), run.end() - 1) for run in runs)


def in_either_case(members: CharSet) -> CharSet:
    if single := members and members.single():
        return members | chars(_other_cases().get(single, ""))
    return members | chars("".join(others for letter, others in _other_cases().items() if letter in members))


def _every_character() -> str:
    return array("I", range(LAST_CODE_POINT + 1)).tobytes().decode("utf-32", "surrogatepass")


@cache
def _other_cases() -> dict[str, str]:
    letters = (letter for letter in map(chr, range(_LAST_CASED_LETTER + 1)) if letter.swapcase() != letter)
    return {
        letter: letter.swapcase()
        for letter in letters
        if letter.swapcase().swapcase() == letter and len(letter.swapcase()) == 1
    }
