"""How characters and constants may be written in JSON text."""

import json
import re
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache

from truecast.constraints.automata.charset import ANY, ASCII, DIGITS, CharSet, Range, between, chars
from truecast.constraints.automata.expressions import (
    Expression,
    alternation,
    character_of,
    concatenation,
    rebuilt,
)
from truecast.constraints.schema.cases import Scalar

CONTROL = between("\x00", "\x1f")
MUST_ESCAPE = CONTROL | chars('"\\')
_HTML_ESCAPES = ("&<>", "&'<=>", "&'+<>`")
"""The characters that Go, Gson and .NET write as `\\u0026` and the like, so that their JSON is safe in HTML."""
CODED_PUNCTUATION = chars("".join(_HTML_ESCAPES) + '"\\/')
ESCAPABLE = MUST_ESCAPE | CODED_PUNCTUATION | ~ASCII
"""The characters that writers of JSON escape. Only in a string without a pattern may all the others be escaped too."""
SHORT_ESCAPES = dict(zip('"\\/\b\f\n\r\t', '"\\/bfnrt', strict=True))
HEX = DIGITS | chars("abcdefABCDEF")

_LONGEST_PLAIN_NUMBER = 21  # digits; JavaScript also switches to an exponent here
_TRAILING_ZEROS = 2
_HAS_ONE_SPELLING = re.compile(r"[ !#-%(-*,-.0-;?-\[\]-_a-~]*")
_ESCAPE = re.compile(r"\\(?:u([0-9a-f]{4})|.)")
_FIRST_ASTRAL = 0x10000


def spellings(value: Scalar) -> list[str]:
    """Return the usual ways to write a constant, the plainest first."""
    if isinstance(value, str):
        return ['"' + text for text in key_spellings(value)]
    if isinstance(value, bool | None):
        return [json.dumps(value)]
    number = Decimal(value)
    forms = [format(number, "f") if abs(number.adjusted()) < _LONGEST_PLAIN_NUMBER else str(value)]
    if number == number.to_integral_value():
        forms.append(str(int(number)))
    if isinstance(value, Decimal) and Decimal(shortest := repr(float(value))) == value:
        forms.append(shortest)
    if isinstance(value, Decimal) and forms[0].lstrip("-").replace(".", "").isdigit():
        plain = forms[0].rstrip("0") if "." in forms[0] else forms[0] + "."
        forms += (plain + "0" * zeros for zeros in range(plain.endswith("."), _TRAILING_ZEROS + 1))
    return list(dict.fromkeys(forms))


def rewritten_spellings(value: Scalar) -> list[str]:
    """Return the ways to write a round or a small number with an exponent, which the server makes plain."""
    if isinstance(value, str | bool | None) or not value:
        return []
    mantissa, exponent = format(Decimal(value), "e").split("e")
    mantissa, power = mantissa.rstrip("0").rstrip(".") if "." in mantissa else mantissa, int(exponent)
    if power >= 0 and not (power > 1 and value == int(value) and int(value) % 100 == 0):
        return []
    mantissas = [mantissa] if "." in mantissa else [mantissa, mantissa + ".0"]
    exponents = dict.fromkeys((f"{power}", f"{power:+}", f"{power:+03}"))
    return [f"{first}{letter}{last}" for first in mantissas for letter in "eE" for last in exponents]


def in_one_notation(values: tuple[Scalar, ...]) -> tuple[Scalar, ...]:
    """Among numbers with fractions, a model writes 1 as 1.0. If it could not, it would have to go on to 1.5."""
    has_fraction = any(isinstance(value, Decimal) for value in values)
    return tuple(Decimal(value) if type(value) is int else value for value in values) if has_fraction else values


def key_spellings(text: str) -> tuple[str, ...]:
    """Return the usual ways to write the text of a string and its closing quote, the plainest first."""
    if _HAS_ONE_SPELLING.fullmatch(text):
        return (text + '"',)
    forms = [json.dumps(text, ensure_ascii=False)[1:], json.dumps(text)[1:]]
    codes = [{ord(each): f"\\u{ord(each):04x}" for each in characters} for characters in _HTML_ESCAPES]
    forms += [form.translate(each) for form in forms for each in codes]
    forms += [_ESCAPE.sub(lambda found: f"\\u{found[1].upper()}" if found[1] else found[0], form) for form in forms]
    return tuple(dict.fromkeys(forms + [form.replace("/", "\\/") for form in forms]))


def inside_quotes(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


@lru_cache(maxsize=4096)
def spelt(expression: Expression) -> Expression:
    """Return the expression for the JSON text, without quotes, of the strings that `expression` matches."""
    if isinstance(expression, str):
        is_plain = _HAS_ONE_SPELLING.fullmatch(expression)
        return expression if is_plain else concatenation(*(spelt(chars(character)) for character in expression))
    if isinstance(expression, CharSet):
        return _character(expression, expression & ESCAPABLE)
    return rebuilt(expression, spelt)


def escapes_of(members: CharSet) -> Expression:
    """Return the expression for what follows the backslash in the escapes of these characters."""
    short = chars("".join(letter for character, letter in SHORT_ESCAPES.items() if character in members))
    coded = members if members == ANY else members & ESCAPABLE
    basic = [(low, min(high, 0xFFFF)) for low, high in coded.ranges if low < _FIRST_ASTRAL]
    astral = [
        (max(low, _FIRST_ASTRAL) - _FIRST_ASTRAL, high - _FIRST_ASTRAL)
        for low, high in coded.ranges
        if high >= _FIRST_ASTRAL
    ]
    pairs = (
        concatenation(
            _hex([(0xD800 + each,) * 2 for each in firsts], 4),
            "\\u",
            _hex([(0xDC00 + low, 0xDC00 + high) for low, high in seconds], 4),
        )
        for seconds, firsts in _blocks(astral, 1024).items()
    )
    return alternation((character_of(short), concatenation("u", alternation((_hex(basic, 4), *pairs)))))


def _character(members: CharSet, escapable: CharSet) -> Expression:
    return alternation((character_of(members - MUST_ESCAPE), concatenation("\\", escapes_of(escapable))))


def _hex(ranges: Iterable[Range], digits: int) -> Expression:
    """Return the expression for the numbers in these ranges, as this many hexadecimal digits in either case."""
    if not digits:
        return ""
    return alternation(
        concatenation(character_of(chars("".join(f"{first:x}{first:X}" for first in firsts))), _hex(rest, digits - 1))
        for rest, firsts in _blocks(ranges, 16 ** (digits - 1)).items()
    )


def _blocks(ranges: Iterable[Range], size: int) -> dict[tuple[Range, ...], list[int]]:
    """Cut the ranges into blocks of `size` numbers. Map each content to the indices of the blocks that have it."""
    contents: dict[int, list[Range]] = {}
    for low, high in ranges:
        for index in range(low // size, high // size + 1):
            pieces, piece = (
                contents.setdefault(index, []),
                (max(low - index * size, 0), min(high - index * size, size - 1)),
            )
            if pieces and pieces[-1][1] + 1 == piece[0]:
                piece = (pieces.pop()[0], piece[1])
            pieces.append(piece)
    indices: dict[tuple[Range, ...], list[int]] = {}
    for index, pieces in contents.items():
        indices.setdefault(tuple(pieces), []).append(index)
    return indices


ANY_CHARACTER = _character(ANY, ANY)
"""One character of a string that has no pattern, with every escape."""
