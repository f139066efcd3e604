"""The automaton for `multipleOf`: it keeps the remainder of the digits so far."""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from truecast.constraints.automata.charset import DIGITS, CharSet, chars
from truecast.constraints.automata.dfa import Dfa, explore, intersect
from truecast.constraints.emit.ranges import Digits, Shape, Widths, decimal_shapes
from truecast.constraints.limits import MAX_AUTOMATON_STEPS, MAX_DIGITS_OF_A_MULTIPLE, Budget, TooComplexError
from truecast.constraints.regex.automaton import search_automaton
from truecast.constraints.regex.syntax import Concat, Either, Regex, Repeat, whole
from truecast.constraints.schema.cases import Numbers, Step

_DECIMALS_OF_A_NON_MULTIPLE = 6


class _Reading(NamedTuple):
    remainder: int | None
    """None once a digit is finer than the step."""
    decimals: int | None
    """None before the point."""


def multiples_automaton(case: Numbers, budget: Budget) -> Dfa | None:
    """The numbers of the case, written without an exponent. None if there is no such automaton within the limits."""
    if budget.left <= 0:
        return None
    steps = tuple(step._replace(pointer="") for step in case.steps)
    dfa, spent = _automaton(replace(case, steps=steps, checked=frozenset()))
    budget.left -= spent
    return dfa


@lru_cache(maxsize=64)
def _automaton(case: Numbers) -> tuple[Dfa | None, int]:
    budget = Budget(MAX_AUTOMATON_STEPS)
    decimals = max(_decimals(step.size) + (_DECIMALS_OF_A_NON_MULTIPLE if step.denied else 1) for step in case.steps)
    signs = decimal_shapes(case, Widths(MAX_DIGITS_OF_A_MULTIPLE, decimals))
    regex = Either(tuple(_as_regex((sign, *shape)) for sign, shapes in signs for shape in shapes))
    dfa = search_automaton(whole(regex), budget)
    try:
        for step in case.steps:
            dfa = dfa and intersect(dfa, _of_step(step, budget), budget)
    except TooComplexError:
        dfa = None
    return dfa, MAX_AUTOMATON_STEPS - budget.left


def _decimals(size: Fraction) -> int:
    places = 0
    while (size * 10**places).denominator > 1:
        places += 1
    return places


def _as_regex(shape: Shape) -> Regex:
    parts: list[Regex] = []
    for part in shape:
        if isinstance(part, str):
            parts += map(chars, part)
        else:
            parts.append(Repeat(DIGITS, *part) if isinstance(part, Digits) else part)
    return Concat(tuple(parts))


def _of_step(step: Step, budget: Budget) -> Dfa:
    places = _decimals(step.size)
    modulus = int(step.size * 10**places)

    def moves(reading: _Reading) -> Iterator[tuple[CharSet, _Reading]]:
        remainder, decimals = reading
        if decimals is None:
            yield chars("-"), reading
            yield chars("."), _Reading(remainder, 0)
        for digit in range(10):
            if remainder is None or decimals == places:
                yield chars(str(digit)), _Reading(None, places) if digit else reading
            else:
                yield (
                    chars(str(digit)),
                    _Reading((remainder * 10 + digit) % modulus, None if decimals is None else decimals + 1),
                )

    def accepts(reading: _Reading) -> bool:
        remainder, decimals = reading
        return (remainder is not None and remainder * 10 ** (places - (decimals or 0)) % modulus == 0) != step.denied

    return explore(_Reading(0, None), moves, accepts, budget)
