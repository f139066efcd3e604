"""Regular expressions with intersection and difference. A grammar's terminals are written in them.

Unlike a parsed pattern, an expression has no anchors or groups, and must match a whole text. Equal expressions are one
object, so that comparing and hashing them is cheap however much they share.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, Self
from weakref import WeakValueDictionary

from truecast.constraints.automata.charset import ANY, NONE, CharSet
from truecast.constraints.limits import MAX_EXPRESSION_PARTS, MAX_SOURCE_CHARACTERS, TooComplexError

_MAX_MERGED_COUNT = 1 << 31
_INSTANCES: "WeakValueDictionary[tuple[object, ...], Any]" = WeakValueDictionary()


class _Node:
    __slots__ = ("__weakref__", "_arguments", "least_length", "most_length")
    _arguments: tuple[Any, ...]
    least_length: int
    """No text that matches is shorter than this. It is 0 exactly when the empty text matches."""
    most_length: int | None

    def __new__(cls, *arguments: Any) -> Self:
        node: Self | None = _INSTANCES.get((cls, arguments))
        if node is None:
            node = _INSTANCES[cls, arguments] = super().__new__(cls)
            node._arguments = arguments
            node._initialize(*arguments)
        return node

    def _initialize(self, *arguments: Any) -> None:
        raise NotImplementedError

    def __reduce__(self) -> tuple[type[Self], tuple[Any, ...]]:
        return type(self), self._arguments


class Concatenation(_Node):
    __slots__ = __match_args__ = ("parts",)
    parts: tuple["Expression", ...]

    def _initialize(self, *arguments: Any) -> None:
        self.parts = arguments
        longest = list(map(most_length, arguments))
        self.least_length = sum(map(least_length, arguments))
        self.most_length = None if None in longest else sum(filter(None, longest))


class Alternation(_Node):
    __slots__ = __match_args__ = ("options",)
    options: tuple["Expression", ...]

    def _initialize(self, *arguments: Any) -> None:
        self.options = arguments
        longest = list(map(most_length, arguments))
        self.least_length = min(map(least_length, arguments))
        self.most_length = None if None in longest else max(filter(None, longest))


class Repetition(_Node):
    __slots__ = ("body", "least", "most")
    __match_args__ = ("body", "least", "most")
    body: "Expression"
    least: int
    most: int | None

    def _initialize(self, *arguments: Any) -> None:
        self.body, self.least, self.most = arguments
        longest = most_length(self.body)
        self.least_length = self.least * least_length(self.body)
        self.most_length = None if self.most is None or longest is None else self.most * longest


class Quotation(Repetition):
    """Any text, in whose place llguidance gets the spans of each request's own text."""

    __slots__ = ()


class UnpaddedQuotation(Quotation):
    """One in which the model may not write more whitespace than the text has."""

    __slots__ = ()


class ExactQuotation(Quotation):
    """One in which the model must write the text's own whitespace and quotation marks."""

    __slots__ = ()


class Intersection(_Node):
    """Matches what all of `parts` match and `excluded` does not. That may be nothing."""

    __slots__ = ("excluded", "parts")
    __match_args__ = ("parts", "excluded")
    parts: tuple["Expression", ...]
    excluded: "Expression"

    def _initialize(self, *arguments: Any) -> None:
        self.parts, self.excluded = arguments
        self.least_length = max(*map(least_length, self.parts), int(matches_empty(self.excluded)))
        self.most_length = min((each for each in map(most_length, self.parts) if each is not None), default=None)


Expression = str | CharSet | Concatenation | Alternation | Repetition | Intersection
"""Literal text, one character of a set, or a combination. NOTHING is the only empty set that may be used."""

NOTHING: Expression = NONE


def least_length(expression: Expression) -> int:
    return len(expression) if type(expression) is str else getattr(expression, "least_length", 1)


def most_length(expression: Expression) -> int | None:
    return len(expression) if type(expression) is str else getattr(expression, "most_length", 1)


def matches_empty(expression: Expression) -> bool:
    return not least_length(expression)


def character_of(members: CharSet) -> Expression:
    return (members.single() or members) if members else NOTHING


def concatenation(*parts: Expression) -> Expression:
    """Raises TooComplexError, because a few rules that each use the next one twice make a vast expression."""
    joined: list[Expression] = []
    for part in parts:
        if part is NOTHING:
            return NOTHING
        for inner in part.parts if type(part) is Concatenation else (part,):
            if type(inner) is str and joined and type(last := joined[-1]) is str:
                joined[-1] = last + inner
            elif type(inner) is not str or inner:
                joined.append(inner)
    if len(joined) > MAX_EXPRESSION_PARTS or any(
        type(each) is str and len(each) > MAX_SOURCE_CHARACTERS for each in joined
    ):
        raise TooComplexError
    return Concatenation(*joined) if len(joined) > 1 else joined[0] if joined else ""


def alternation(options: Iterable[Expression]) -> Expression:
    distinct: dict[Expression, None] = {}
    for option in options:
        if type(option) is Alternation:
            distinct.update(dict.fromkeys(option.options))
        elif option is not NOTHING:
            distinct[option] = None
    return Alternation(*distinct) if len(distinct) > 1 else next(iter(distinct), NOTHING)


def repetition(body: Expression, least: int = 0, most: int | None = None) -> Expression:
    if body is NOTHING:
        return NOTHING if least else ""
    if most == 0 or body == "":
        return ""
    if least == most == 1:
        return body
    if type(body) is Repetition and body.least <= 1 and (body.most or 0) * (most or 0) < _MAX_MERGED_COUNT:
        # Nested counts could match one text in very many ways.
        return repetition(body.body, body.least * least, body.most and most and body.most * most)
    return Repetition(body, 0 if matches_empty(body) else least, most)


def optional(*parts: Expression) -> Expression:
    return alternation(("", concatenation(*parts)))


def intersection(parts: Iterable[Expression], excluded: Expression = NOTHING) -> Expression:
    distinct = tuple(dict.fromkeys(parts))
    if any(part is NOTHING or part == excluded for part in distinct):
        return NOTHING
    if len(distinct) == 1 and excluded is NOTHING:
        return distinct[0]
    found = Intersection(distinct, excluded)
    if found.most_length == 0:
        return NOTHING if found.least_length else ""
    return NOTHING if found.most_length is not None and found.most_length < found.least_length else found


def rebuilt(
    expression: Concatenation | Alternation | Repetition | Intersection, change: Callable[[Expression], Expression]
) -> Expression:
    """Apply `change` to each of the expression's direct parts."""
    match expression:
        case Concatenation(parts):
            return concatenation(*map(change, parts))
        case Alternation(options):
            return alternation(map(change, options))
        case Repetition(body, least, most):
            return repetition(change(body), least, most)
        case Intersection(parts, excluded):
            return intersection(map(change, parts), change(excluded))


ANY_TEXT = repetition(ANY)


@lru_cache(maxsize=4096)
def largest_count(expression: Expression) -> int:
    match expression:
        case Repetition(body, least, most):
            return max(least, most or 0, 1) * largest_count(body)
        case Concatenation(parts) | Alternation(parts) | Intersection(parts):
            return max(map(largest_count, parts))
    return 1
