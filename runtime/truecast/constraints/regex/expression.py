"""Turns a parsed pattern into an expression. Unlike an automaton, that stays small however large the counts are."""

from functools import lru_cache
from typing import NamedTuple

from truecast.constraints.automata.charset import CharSet
from truecast.constraints.automata.equations import expression_of
from truecast.constraints.automata.expressions import (
    ANY_TEXT,
    NOTHING,
    Expression,
    alternation,
    character_of,
    concatenation,
    intersection,
    repetition,
)
from truecast.constraints.limits import MAX_AUTOMATON_STEPS, MAX_REPEAT_COUNT, Budget, TooComplexError
from truecast.constraints.regex.automaton import search_automaton
from truecast.constraints.regex.syntax import Anchor, Capture, Concat, Either, Look, Regex, Repeat, loosen


class Approximation(NamedTuple):
    expression: Expression
    exact: bool
    """If not, the expression matches more than the pattern does."""


class _NeedsAutomatonError(Exception):
    """The pattern has an anchor or a lookaround in its middle, or a backreference."""


class _Side(NamedTuple):
    """What lies beyond one end of a part of the pattern."""

    is_edge: bool
    """Whether no other part of the pattern does."""
    is_open: bool
    """Whether any text may."""


_INSIDE, _ANCHORED, _OPEN = _Side(False, False), _Side(True, False), _Side(True, True)


def search_expression(regex: Regex, budget: Budget) -> Approximation:
    """Return an expression for the texts in which a search finds `regex`."""
    for candidate in dict.fromkeys([regex, loosen(regex, MAX_REPEAT_COUNT)]):
        if (expression := _direct(candidate)) is None and (dfa := search_automaton(candidate, budget)):
            try:
                expression = expression_of(dfa, Budget(MAX_AUTOMATON_STEPS // 4))
            except TooComplexError:
                continue
        if expression is not None:
            return Approximation(expression, candidate is regex)
    return Approximation(ANY_TEXT, exact=False)


@lru_cache(maxsize=512)
def _direct(regex: Regex) -> Expression | None:
    try:
        return _translate(regex, _OPEN, _OPEN)
    except _NeedsAutomatonError:
        return None


def _translate(regex: Regex, left: _Side, right: _Side) -> Expression:
    match regex:
        case Capture(body):
            return _translate(body, left, right)
        case Either(options):
            return alternation([_translate(option, left, right) for option in options])
        case Concat(parts):
            return _sequence(parts, left, right)
        case Repeat(body, least, most) if left.is_open or right.is_open:
            # The text around the match can take the repetitions beyond the minimum.
            inner = repetition(_translate(body, _INSIDE, _INSIDE), least, least) if least else ""
            return _between(left, inner, right)
        case Repeat(body, 0, 1):
            return alternation(("", _translate(body, left, right)))
        case Repeat(body, least, most):
            return repetition(_translate(body, _INSIDE, _INSIDE), least, most)
        case CharSet():
            return _between(left, character_of(regex), right)
        case Anchor.START if left.is_edge:
            return _between(_ANCHORED, "", right)
        case Anchor.END if right.is_edge:
            return _between(left, "", _ANCHORED)
    raise _NeedsAutomatonError


def _sequence(parts: tuple[Regex, ...], left: _Side, right: _Side) -> Expression:
    match parts:
        case []:
            return _between(left, "", right)
        case [only]:
            return _translate(only, left, right)
        case [Anchor.START, *rest] if left.is_edge:
            return _sequence(tuple(rest), _ANCHORED, right)
        case [*rest, Anchor.END] if right.is_edge:
            return _sequence(tuple(rest), left, _ANCHORED)
        case [Look(body, ahead=True, negated=negated), *rest] if left == _ANCHORED and right.is_edge:
            condition, text = _translate(body, _ANCHORED, _OPEN), _sequence(tuple(rest), left, right)
            return intersection([text], condition) if negated else intersection([text, condition], NOTHING)
    middle = [_translate(part, _INSIDE, _INSIDE) for part in parts[1:-1]]
    return concatenation(_translate(parts[0], left, _INSIDE), *middle, _translate(parts[-1], _INSIDE, right))


def _between(left: _Side, inner: Expression, right: _Side) -> Expression:
    if inner == "" and (left.is_open or right.is_open):
        return ANY_TEXT
    return concatenation(ANY_TEXT if left.is_open else "", inner, ANY_TEXT if right.is_open else "")
