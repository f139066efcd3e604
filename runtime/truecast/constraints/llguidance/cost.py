"""Finds the expressions whose masks would be too slow in llguidance.

If a text can be divided among the counts of an expression in many ways, as in `(.{1,80} ?){1,40}`, the lexer keeps them
all, and works through them for each token.
"""

from functools import lru_cache

from truecast.constraints.automata.derivatives import moves
from truecast.constraints.automata.expressions import (
    Alternation,
    Concatenation,
    Expression,
    Intersection,
    Repetition,
)
from truecast.constraints.limits import Budget
from truecast.constraints.regex.expression import Approximation, search_expression
from truecast.constraints.regex.syntax import Regex, loosen

_MAX_WAYS = 200
_PROBED_CHARACTERS = 100
_WAYS_THAT_SHOW_GROWTH = 24


def affordable_expression(regex: Regex, budget: Budget) -> Approximation:
    """Like `search_expression`, but counts that would be too slow are left out."""
    approximation = search_expression(regex, budget)
    if is_too_ambiguous(approximation.expression):
        return Approximation(search_expression(loosen(regex, 1), budget).expression, exact=False)
    return approximation


@lru_cache(maxsize=512)
def is_too_ambiguous(expression: Expression) -> bool:
    """If the counts are large, feed it the characters that leave the most ways open, and see whether those pile up."""
    if _largest_count(expression) <= _MAX_WAYS:
        return False
    limit = _ways(expression) + _WAYS_THAT_SHOW_GROWTH
    for _ in range(_PROBED_CHARACTERS):
        best = max(moves(expression), key=lambda move: (_ways(move[1]), len(move[0])), default=None)
        if best is None:
            return False
        if _ways(expression := best[1]) > limit:
            return True
    return False


@lru_cache(maxsize=4096)
def _largest_count(expression: Expression) -> int:
    """Nested counts multiply."""
    match expression:
        case Repetition(body, least, most):
            return max(most or least, 1) * _largest_count(body)
        case Concatenation(parts) | Alternation(parts):
            return max(map(_largest_count, parts))
        case Intersection(parts, excluded):
            return max(map(_largest_count, (*parts, excluded)))
    return 1


@lru_cache(maxsize=4096)
def _ways(expression: Expression) -> int:
    """The number of counts that are under way."""
    match expression:
        case Alternation(options):
            return sum(map(_ways, options))
        case Concatenation(parts):
            return _ways(parts[0]) or any(isinstance(part, Repetition) for part in parts)
        case Intersection(parts, excluded):
            return max(map(_ways, (*parts, excluded)))
    return int(isinstance(expression, Repetition))
