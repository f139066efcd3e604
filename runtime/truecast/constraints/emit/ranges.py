"""Describes the numbers in a range as an expression, in plain decimal notation and with an exponent."""

import math
from collections.abc import Iterator
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from truecast.constraints.automata.charset import DIGITS, between, chars
from truecast.constraints.automata.expressions import (
    NOTHING,
    Expression,
    alternation,
    character_of,
    concatenation,
    optional,
    repetition,
)
from truecast.constraints.limits import (
    MAX_EXPONENT,
    MAX_FRACTION_DIGITS,
    MAX_INTEGER_DIGITS,
    MAX_MANTISSA_DECIMALS,
    MIN_EXPONENT,
)
from truecast.constraints.schema.cases import Bound, Numbers


class Widths(NamedTuple):
    """How many digits may follow those that the bounds dictate, before the point and after it."""

    whole: int
    fraction: int


class _Magnitudes(NamedTuple):
    """The absolute values of the numbers that have one sign. Both ends are included."""

    sign: str
    low: Fraction
    high: Fraction | None


_NONZERO = between("1", "9")
_DIGITS_OF_A_DOUBLE = 15
_PLAIN = Widths(MAX_INTEGER_DIGITS, MAX_FRACTION_DIGITS)
_ABOVE_ZERO = Fraction(1, 10**MAX_FRACTION_DIGITS)
# Next to a bound, each exponent has its own range of mantissas. So a mantissa there must be from 0.1 to below 1,000.
_MANTISSA = Widths(3, MAX_MANTISSA_DECIMALS)
_LEAST_MANTISSA = Fraction(1, 10)


@lru_cache(maxsize=512)
def number_expression(low: Bound | None, high: Bound | None, integer: bool) -> Expression:
    """An integer has no fraction and no exponent here: see `exponents`."""
    case = Numbers(low, high, integer)
    if integer:
        return decimal_expression(case, _PLAIN)
    return _with_signs({each.sign: _in_any_notation(each.low, each.high) for each in by_sign(case)})


def decimal_expression(case: Numbers, widths: Widths) -> Expression:
    """Return the expression for the numbers within the case's bounds, without an exponent."""
    widths = widths._replace(fraction=0) if case.integer else widths
    return _with_signs({each.sign: _decimal(each.low, each.high, widths) for each in by_sign(case)})


def _with_signs(magnitudes: dict[str, Expression]) -> Expression:
    return alternation(concatenation(sign, magnitude) for sign, magnitude in magnitudes.items())


def by_sign(case: Numbers) -> Iterator[_Magnitudes]:
    low, high = _inclusive(case)
    if low is not None and high is not None and low > high:
        return
    if high is None or high >= 0:
        yield _Magnitudes("", max(low or Fraction(0), Fraction(0)), high)
    if low is None or low < 0:
        nearest = -high if high is not None and high < 0 else Fraction(case.integer)
        yield _Magnitudes("-", nearest, None if low is None else -low)


def _inclusive(case: Numbers) -> tuple[Fraction | None, Fraction | None]:
    """Return inclusive bounds. An exclusive bound moves inward far enough to hold after rounding to a double."""
    span = case.high.value - case.low.value if case.low and case.high else None

    def inward(bound: Bound | None) -> Fraction | None:
        if bound is None:
            return None
        if case.integer:
            return Fraction(math.floor(bound.value) + 1 if bound.exclusive else math.ceil(bound.value))
        if not bound.exclusive:
            return bound.value
        if case.steps:  # only the multiples matter
            exponent = min(decade(step.size) - 7 for step in case.steps)
        else:
            exponent = decade(abs(bound.value)) - _DIGITS_OF_A_DOUBLE + 1 if bound.value else decade(_ABOVE_ZERO)
        return bound.value + Fraction(10) ** min(exponent, decade(span) - 3 if span else 0, 0)

    high = inward(case.high and Bound(-case.high.value, case.high.exclusive))
    return inward(case.low), None if high is None else -high


def decade(value: Fraction) -> int:
    """The exponent of the greatest power of ten that is not above `value`."""
    guess = len(str(value.numerator)) - len(str(value.denominator))
    return guess if Fraction(10) ** guess <= value else guess - 1


@lru_cache(maxsize=512)
def _in_any_notation(low: Fraction, high: Fraction | None) -> Expression:
    plain = _decimal(low, high, _PLAIN)
    if not low and high is None:
        return concatenation(plain, optional(exponent_between(MIN_EXPONENT, MAX_EXPONENT)))
    return plain if high == 0 else alternation((plain, *_scientific(low, high)))


def _scientific(low: Fraction, high: Fraction | None) -> Iterator[Expression]:
    """Yield the exponents for which every mantissa gives a number in the range, and then each one next to a bound."""
    floor = _LEAST_MANTISSA if low else Fraction(0)
    has_low = low not in (0, _ABOVE_ZERO)
    first = decade(low) + 2 if has_low else MIN_EXPONENT + 2 * bool(low)  # 0.1e-323 would round to zero
    last = MAX_EXPONENT if high is None else decade(high) - _MANTISSA.whole
    yield concatenation(_decimal(floor, None, _MANTISSA), exponent_between(first, last))
    near_low = range(first - _MANTISSA.whole - 1, first) if has_low else ()
    near_high = range(last + 1, last + _MANTISSA.whole + 2) if high is not None else ()
    for exponent in sorted({*near_low, *near_high}):
        scale = Fraction(10) ** exponent
        least = max(low / scale, floor) if has_low else floor
        most = None if high is None or high / scale >= 10**_MANTISSA.whole else high / scale
        if most is None or least <= most:
            yield concatenation(_decimal(least, most, _MANTISSA), exponent_between(exponent, exponent))


def exponent_between(low: int, high: int) -> Expression:
    def padded(low: int, high: int) -> Expression:
        return concatenation(repetition("0", 0, 2), _integers(low, high))

    low, high = max(low, MIN_EXPONENT), min(high, MAX_EXPONENT)
    below = concatenation("-", padded(max(0, -high), -low))
    above = concatenation(optional("+"), padded(max(0, low), high))
    return concatenation(chars("eE"), alternation((below, above)))


def _decimal(low: Fraction, high: Fraction | None, widths: Widths) -> Expression:
    first = math.floor(low)
    whole = widths.whole if first < 10**widths.whole else len(str(first)) + 1
    last = 10**whole - 1 if high is None else math.floor(high)
    if not widths.fraction:
        return _integers(first, last)
    if first == last and high is not None:
        return _with_fraction(first, _decimals(low), _decimals(high), widths.fraction)
    lowest = _with_fraction(first, _decimals(low), None, widths.fraction) if low != first else NOTHING
    middle = _integers(math.ceil(low), last - (high is not None))
    highest = NOTHING if high is None else _with_fraction(last, "", _decimals(high), widths.fraction)
    return alternation((lowest, concatenation(middle, optional(".", _digits(1, widths.fraction))), highest))


def _digits(least: int, most: int) -> Expression:
    return repetition(DIGITS, least, most)


def _decimals(value: Fraction) -> str:
    """Return the digits after the point. Bounds come from decimal text, so there are finitely many."""
    places = max(_multiplicity(value.denominator, 2), _multiplicity(value.denominator, 5))
    return f"{value.numerator % value.denominator * 10**places // value.denominator:0{places}}".rstrip("0")


def _multiplicity(number: int, factor: int) -> int:
    return next(power for power in range(number.bit_length() + 1) if number % factor ** (power + 1))


def _with_fraction(whole: int, low: str, high: str | None, width: int) -> Expression:
    return concatenation(
        str(whole), alternation((NOTHING if low else "", concatenation(".", _fractions(low, high, width))))
    )


def _fractions(low: str, high: str | None, width: int) -> Expression:
    """Return the expression for fraction digits from `low` to `high`. If `high` is None, there is no upper bound."""
    if not low and high is None:
        return _digits(1, width)
    if high == "":
        return repetition("0", 1, width)
    if high is None and (zeros := len(low) - len(low.lstrip("0"))) > 1:
        earlier = concatenation(repetition("0", 0, zeros - 1), _NONZERO, _digits(0, width - 1))
        return alternation((earlier, concatenation("0" * zeros, _fractions(low[zeros:], None, width))))
    first, last = int(low[:1] or 0), 9 if high is None else int(high[0])
    tight: dict[int, tuple[str, str | None]] = {first: (low[1:], None)} if low[1:] else {}
    if high is not None:
        tight[last] = (low[1:] if first == last else "", high[1:])
    options = [
        concatenation(str(digit), alternation((NOTHING if inner[0] else "", _fractions(*inner, width))))
        for digit, inner in tight.items()
    ]
    free = chars("".join(str(digit) for digit in range(first, last + 1) if digit not in tight))
    return alternation((*options, concatenation(character_of(free), _digits(0, width - 1))))


@lru_cache(maxsize=512)
def _integers(low: int, high: int) -> Expression:
    if low == 0 <= high:
        return alternation(("0", _integers(1, high)))
    if low > high:
        return NOTHING
    start, end = str(low), str(high)
    if len(start) == len(end):
        return _same_length(start, end)
    options = []
    shortest, longest = len(start), len(end)
    if start.rstrip("0") != "1":
        options.append(_same_length(start, "9" * shortest))
        shortest += 1
    if end.strip("9"):
        options.append(_same_length("1".ljust(longest, "0"), end))
        longest -= 1
    if shortest <= longest:
        options.append(concatenation(_NONZERO, _digits(shortest - 1, longest - 1)))
    return alternation(options)


def _same_length(low: str, high: str) -> Expression:
    if low == high:
        return low
    shared = next(index for index, digit in enumerate(low) if digit != high[index])
    prefix, low, high = low[:shared], low[shared:], high[shared:]
    first, last, rest = int(low[0]), int(high[0]), len(low) - 1
    options = []
    if low[1:].strip("0"):
        options.append(concatenation(low[0], _same_length(low[1:], "9" * rest)))
        first += 1
    if high[1:].strip("9"):
        options.append(concatenation(high[0], _same_length("0" * rest, high[1:])))
        last -= 1
    if first <= last:
        options.append(concatenation(character_of(between(str(first), str(last))), _digits(rest, rest)))
    return concatenation(prefix, alternation(options))
