"""Describes strings as expressions. Lengths are counts in them, so a bound of 10,000 costs no more than one of 10."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from truecast.constraints.automata.charset import ANY, CharSet
from truecast.constraints.automata.derivatives import shortest_match
from truecast.constraints.automata.expressions import (
    ANY_TEXT,
    NOTHING,
    Concatenation,
    ExactQuotation,
    Expression,
    Intersection,
    Quotation,
    Repetition,
    UnpaddedQuotation,
    alternation,
    concatenation,
    intersection,
    largest_count,
    least_length,
    most_length,
    repetition,
)
from truecast.constraints.emit.context import EmitContext
from truecast.constraints.emit.spelling import ANY_CHARACTER, spelt
from truecast.constraints.limits import (
    MAX_COUNTED_LENGTH,
    MAX_COUNTED_RAW_LENGTH,
    MAX_MIN_LENGTH_WITH_A_PATTERN,
    Budget,
    TooComplexError,
)
from truecast.constraints.llguidance.cost import affordable_expression
from truecast.constraints.regex.expression import Approximation, search_expression
from truecast.constraints.regex.parser import parse_regex
from truecast.constraints.regex.syntax import whole
from truecast.constraints.schema.cases import ANY_COUNT, Count, Form, Strings
from truecast.constraints.schema.formats import FORMATS


class Quoting(NamedTuple):
    """How the characters of a string are written, and what ends it."""

    any_character: Expression
    spell: Callable[[Expression], Expression]
    end: str
    forbidden: Expression = NOTHING
    """The texts, with their end, that a reader would misread."""


_JSON = Quoting(ANY_CHARACTER, spelt, '"')


def string_expression(context: EmitContext, case: Strings, quoting: Quoting = _JSON) -> Expression:
    """Return the expression for the text of a string and its closing quote. It is NOTHING if no string is valid."""
    if case.quotes:
        return _quote_expression(context, case, quoting)
    length, (any_character, spell, end, forbidden) = case.length, quoting
    longest = MAX_COUNTED_LENGTH if forbidden is NOTHING else MAX_COUNTED_RAW_LENGTH
    limits = [FORMATS[form.text].longest for form in case.forms if form.keyword == "format" and not form.negated]
    if any(limit <= (length.most or 0) for limit in filter(None, limits)):  # a longer one fails the format's check
        length = length._replace(most=None)
    if (length.most or 0) > longest:
        context.checked.add(length.most_at)
        length = length._replace(most=None)
    if length.least > longest:
        context.checked.add(length.least_at)
        length = length._replace(least=longest)
    if not case.forms and not case.excluded:
        return intersection([concatenation(repetition(any_character, length.least, length.most), end)], forbidden)
    wanted: list[Expression] = []
    excluded: list[Expression] = list(case.excluded)
    for form in case.forms:
        expression, exact = _approximation(form, context.languages.budget)
        if forbidden is not NOTHING and form.keyword == "pattern" and largest_count(expression) > longest:
            expression, exact = ANY_TEXT, False
        if not exact or (form.negated and form.keyword == "format"):
            context.checked.add(form.pointer)
        if not form.negated:
            wanted += expression.parts if isinstance(expression, Intersection) else [expression]
            excluded += [expression.excluded] if isinstance(expression, Intersection) else []
        elif exact or form.keyword == "format":
            excluded.append(expression)
    wanted = _with_length(context, [each for each in wanted if each is not ANY_TEXT] or [ANY_TEXT], length)
    unwanted = alternation(excluded)
    # With the quote inside the intersection, llguidance sees that most tokens are allowed without trying each.
    written = intersection(
        [concatenation(spell(each), end) for each in wanted],
        alternation((concatenation(spell(unwanted), end), forbidden)),
    )
    try:
        # An empty terminal would be a dead end. Any text is sure to include some that are none of the excluded ones.
        strings = intersection(wanted, unwanted) if forbidden is NOTHING else written
        if (case.forms or length.most is not None) and shortest_match(strings) is None:
            return NOTHING
    except TooComplexError:
        context.checked.update(form.pointer for form in case.forms)
        context.checked.update([case.excluded_at] if case.excluded else [])
        return string_expression(context, Strings(length), quoting)
    return written


def _quote_expression(context: EmitContext, case: Strings, quoting: Quoting) -> Expression:
    others = replace(case, forms=tuple(form for form in case.forms if form not in case.quotes))
    written = string_expression(context, others, quoting)
    unenforced = [form for form in case.quotes if form.negated or quoting is not _JSON]
    context.checked.update(form.pointer for form in unenforced)
    if unenforced:
        return written
    context.needs_llguidance = True
    # The reply has the source's characters, and a pattern or a least length must hold for those.
    kind = ExactQuotation if others.forms else UnpaddedQuotation if others.length.least > 1 else Quotation
    quote = concatenation(kind(ANY_CHARACTER, 0, None), quoting.end)
    # Every span is a string, and an intersection makes the first mask several times slower.
    is_plain = not others.forms and not others.excluded and others.length[:2] == ANY_COUNT[:2]
    return quote if is_plain else intersection([quote, written])


def _approximation(form: Form, budget: Budget) -> Approximation:
    return _of_format(form.text) if form.keyword == "format" else affordable_expression(parse_regex(form.text), budget)


@lru_cache(maxsize=len(FORMATS))
def _of_format(name: str) -> Approximation:
    pattern, sufficient, _ = FORMATS[name]
    return Approximation(search_expression(whole(parse_regex(pattern)), Budget(0)).expression, sufficient)


def _with_length(context: EmitContext, wanted: list[Expression], length: Count) -> list[Expression]:
    """An intersection makes llguidance try every token at every step, so the length joins a count if it can."""
    least = length.least if length.least > max(map(least_length, wanted)) else 0
    is_short = any(each is not None and each <= (length.most or 0) for each in map(most_length, wanted))
    most = None if is_short else length.most
    if not least and most is None:
        return wanted
    if (counted := _with_count(wanted[0], least, most)) is not None:
        return [counted, *wanted[1:]]
    if least > MAX_MIN_LENGTH_WITH_A_PATTERN:  # llguidance would search that far for a match before its first mask
        context.checked.add(length.least_at)
        least = 0
    return [*wanted, repetition(ANY, least, most)] if least or most is not None else wanted


def _with_count(expression: Expression, least: int, most: int | None) -> Expression | None:
    """Bound the length of an expression in which only one run of characters varies. Return None for any other."""
    parts = list(expression.parts if isinstance(expression, Concatenation) else [expression])
    varying = [index for index, part in enumerate(parts) if least_length(part) != most_length(part)]
    if len(varying) != 1 or not isinstance(run := parts[varying[0]], Repetition) or not isinstance(run.body, CharSet):
        return None
    fixed = least_length(expression) - run.least
    fewest = max(run.least, least - fixed)
    limits = [limit for limit in (run.most, None if most is None else most - fixed) if limit is not None]
    if limits and min(limits) < fewest:
        return NOTHING
    parts[varying[0]] = repetition(run.body, fewest, min(limits, default=None))
    return concatenation(*parts)
