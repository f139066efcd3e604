"""Describes the other ways to write an integer or a multiple: `1e6`, `5.0` and `5e-2`.

A grammar has them only if the server rewrites them, since a client with a type for integers could not read them.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from truecast.constraints.automata.charset import DIGITS, between
from truecast.constraints.automata.expressions import (
    NOTHING,
    Expression,
    alternation,
    character_of,
    concatenation,
    optional,
    repetition,
)
from truecast.constraints.emit.context import EmitContext
from truecast.constraints.emit.ranges import by_sign, decade, exponent_between
from truecast.constraints.limits import MAX_DECIMALS_BEFORE_AN_EXPONENT, MAX_DIGITS_OF_A_MULTIPLE, MAX_EXPONENT
from truecast.constraints.schema.cases import Numbers

_ZERO_FRACTION = optional(".", repetition("0", 1, MAX_DECIMALS_BEFORE_AN_EXPONENT))
_WHOLE_DIGITS = 3
_SPARE_ZEROS = repetition("0", 0, 2)


class OtherNotations(NamedTuple):
    suffix: Expression = ""
    """What may follow the plain form."""

    others: Expression = NOTHING


def other_notations(context: EmitContext, case: Numbers) -> OtherNotations:
    if context.shaping is None:
        return OtherNotations()
    case = replace(case, steps=tuple(step._replace(pointer="") for step in case.steps), checked=frozenset())
    if not case.integer:
        return OtherNotations("", _with_exponent(case))
    # Without this, a model that has written the minus would have to go on to -1.
    zero = (
        concatenation("-0", _ZERO_FRACTION)
        if case.admits(Fraction(0)) and (not case.low or case.low.value < 0)
        else NOTHING
    )
    return OtherNotations(_ZERO_FRACTION, alternation((_with_exponent(case), zero)))


@lru_cache(maxsize=512)
def _with_exponent(case: Numbers) -> Expression:
    """Return the expression for the case's numbers in scientific notation, if it has a step."""
    sizes = [step.size for step in case.steps if not step.negated] + [Fraction(1)] * case.integer
    if not sizes:
        return NOTHING
    step = Fraction(math.lcm(*(each.numerator for each in sizes)), math.gcd(*(each.denominator for each in sizes)))
    is_decimal_place = step == Fraction(10) ** decade(step) and not any(each.negated for each in case.steps)
    options = []
    for sign, low, high in by_sign(case):
        if high is None or high >= step:
            low = max(low, step)
            parts = _to_a_place(low, high, decade(step)) if is_decimal_place else _enumerated(case, sign, low, high)
            options.append(concatenation(sign, alternation(parts)))
    return alternation(options)


def _to_a_place(low: Fraction, high: Fraction | None, place: int) -> Iterator[Expression]:
    """Yield the multiples of 10**place: the exponents that allow every mantissa, and then each one next to a bound."""
    first = decade(low) + (low != Fraction(10) ** decade(low))
    last = MAX_EXPONENT if high is None else decade(high) - 1
    whole = concatenation(between("1", "9"), repetition(DIGITS, 0, _WHOLE_DIGITS - 1) if high is None else "")

    def after(decimals: int) -> Expression:
        """Each further decimal needs a greater exponent."""
        if decimals > MAX_DECIMALS_BEFORE_AN_EXPONENT or decimals + place > last:
            return NOTHING
        ending = concatenation(_SPARE_ZEROS, exponent_between(max(first, decimals + place), last))
        return concatenation(DIGITS, alternation((ending, after(decimals + 1))))

    if first <= last:
        yield concatenation(whole, _ZERO_FRACTION, exponent_between(first, last))
        yield concatenation(whole, ".", after(1))
    for exponent in sorted({decade(low), *([] if high is None else [decade(high)])}):
        if not first <= exponent <= last:
            decimals = min(exponent - place, MAX_DECIMALS_BEFORE_AN_EXPONENT)
            unit, largest = Fraction(10) ** (exponent - decimals), 10 ** (decimals + 1) - 1
            least = max(math.ceil(low / unit), 10**decimals)
            most = largest if high is None else min(math.floor(high / unit), largest)
            if least <= most:
                yield concatenation(_mantissas(str(least), str(most), "."), exponent_between(exponent, exponent))


def _mantissas(low: str, high: str, point: str) -> Expression:
    """The digits from `low` to `high`, which are equally many. Zeros at the end may be left out, and some added."""
    rests: dict[tuple[str, str], list[str]] = {}
    for digit in map(str, range(int(low[0]), int(high[0]) + 1)):
        least = low[1:] if digit == low[0] else "0" * (len(low) - 1)
        most = high[1:] if digit == high[0] else "9" * (len(high) - 1)
        rests.setdefault((least, most), []).append(digit)
    options = []
    for (least, most), digits in rests.items():
        more = concatenation(point, _mantissas(least, most, "")) if least else _ZERO_FRACTION if point else _SPARE_ZEROS
        rest = more if least.strip("0") else optional(more)
        options.append(concatenation(character_of(between(digits[0], digits[-1])), rest))
    return alternation(options)


def _enumerated(case: Numbers, sign: str, low: Fraction, high: Fraction | None) -> Iterator[Expression]:
    """Yield the numbers that have one or two significant digits. For any other step, there is no shorter rule."""
    first = decade(low)
    last = first + MAX_DIGITS_OF_A_MULTIPLE if high is None else min(decade(high), first + MAX_DIGITS_OF_A_MULTIPLE)
    runs: list[tuple[list[int], int, int]] = []
    for exponent in range(first, last + 1):
        unit = Fraction(f"{sign}1") * Fraction(10) ** (exponent - 1)
        allowed = [digits for digits in range(10, 100) if case.admits(digits * unit)]
        since = runs.pop()[1] if runs and runs[-1][0] == allowed else exponent
        runs.append((allowed, since, exponent))
    for allowed, since, until in runs:
        spans = [(10, 99)] if len(allowed) == len(range(10, 100)) else [(digits, digits) for digits in allowed]
        mantissas = (_mantissas(str(least), str(most), ".") for least, most in spans)
        yield concatenation(alternation(mantissas), exponent_between(since, until))
