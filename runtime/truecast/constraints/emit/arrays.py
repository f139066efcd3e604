"""Emits the rules for arrays: tuples, item counts, `contains`, and `uniqueItems` among constants."""

import math
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import product

from truecast.constraints.cfg.rules import Rule, Symbols
from truecast.constraints.cfg.selection import Selection
from truecast.constraints.emit.context import EmitContext, ValueWriter
from truecast.constraints.emit.spelling import in_one_notation
from truecast.constraints.limits import MAX_COUNTED_ITEMS, MAX_COUNTING_STATES
from truecast.constraints.schema.cases import (
    IMPOSSIBLE,
    Arrays,
    Case,
    Conjunction,
    Constants,
    Containing,
    Numbers,
    Scalar,
    conjoin,
)


def write_array(context: EmitContext, case: Arrays, value: ValueWriter) -> Rule:
    if case.rest is IMPOSSIBLE and case.length.admits(len(case.prefix)):
        case = replace(case, length=case.length._replace(most=len(case.prefix)))
    if case.unique_at is not None and case.length.most not in (0, 1):
        if (unique := _unique(context, case, value)) is not None:
            return unique
        context.checked.add(case.unique_at)
    if case.containing:
        if _counting_states(case) <= MAX_COUNTING_STATES:
            return _containing(context, case, value)
        context.checked.update(each.pointer for each in case.containing)
    return _plain(context, case, value)


def _plain(context: EmitContext, case: Arrays, value: ValueWriter) -> Rule:
    builder, (least, most, _, most_at) = context.builder, case.length
    if most is not None and most > max(MAX_COUNTED_ITEMS, len(case.prefix)):
        context.checked.add(most_at)
        most = None

    bracket = value.spaced("", "]")

    def rest(written: int) -> Symbols:
        if written == most:
            return bracket
        item = value.value_after(",", case.item(written))
        if written < len(case.prefix):
            ending: Rule = [bracket] if written >= least else []
            return (builder.rule("items", (case, written), lambda: [*ending, item + rest(written + 1)]),)
        return value.repeat(item, max(least - written, 0), None if most is None else most - written) + bracket

    empty: Rule = [] if least else [value.spaced("[", "]")]
    if not case.prefix and least <= 1 and most is None:
        return [*empty, value.any_number_of(case.rest)]
    return empty if most == 0 else [*empty, value.value_after("[", case.item(0)) + rest(1)]


def _unique(context: EmitContext, case: Arrays, value: ValueWriter) -> Rule | None:
    """Enforce `uniqueItems` as a selection among the possible items. Return None if that is not feasible."""
    builder, cases = context.builder, context.simplifier.cases(case.rest)
    listed = [_listed(each, value.tracked_items) for each in cases]
    values = list(
        dict.fromkeys((each.kind, one) for each, found in zip(cases, listed, strict=True) for one in found or ())
    )
    if case.prefix or case.containing or None in listed or len(values) > value.tracked_items:
        return None
    least, most = case.length[:2]
    empty: Rule = [] if least else [value.spaced("[", "]")]
    if len(values) < max(least, 1):
        return empty
    selection = Selection(
        separator=builder.choice("comma", value.mark(",")),
        ending=builder.choice("bracket", value.spaced("", "]")),
        optional=tuple(builder.choice("item", *value.constants((one,))) for _, one in values),
        least_extras=least,
        most_extras=most if most is not None and most < len(values) else None,
    )
    if (rule := value.selection(selection)) is None:
        return None
    context.checked.update(*(each.checked for each in cases))
    return [*empty, (*value.mark("["), rule)]


def _listed(case: Case, limit: int) -> tuple[Scalar, ...] | None:
    """Return the values of a case that is a set of constants or a short range of integers."""
    if (
        isinstance(case, Numbers)
        and case.integer
        and case.low
        and case.high
        and case.high.value - case.low.value <= limit
    ):
        candidates = range(math.ceil(case.low.value), math.floor(case.high.value) + 1)
        return tuple(each for each in candidates if case.admits(Fraction(each)))
    return in_one_notation(case.values) if isinstance(case, Constants) else None


def _last_position(case: Arrays) -> int:
    """Return the position after which all items are treated alike."""
    return max(len(case.prefix), case.length.least, case.length.most or 0, 1, *(each.start for each in case.containing))


def _counting_states(case: Arrays) -> int:
    match_counts = math.prod(1 + max(each.number.least, each.number.most or 0) for each in case.containing)
    return _last_position(case) * match_counts * (1 << (len(case.containing) - 1))


def _containing(context: EmitContext, case: Arrays, value: ValueWriter) -> Rule:
    last = _last_position(case)

    def alternatives(position: int, match_counts: tuple[int, ...]) -> Iterator[Symbols]:
        pairs = list(zip(case.containing, match_counts, strict=True))
        if position >= case.length.least and all(each.number.admits(match_count) for each, match_count in pairs):
            yield value.spaced("", "]") if position else value.spaced("[", "]")
        if position == case.length.most:
            return
        for options in product(*(_item_options(each, match_count, position) for each, match_count in pairs)):
            conjunction = case.item(position)
            for extra, _ in options:
                conjunction = conjoin(conjunction, extra)
            item = value.value_after("," if position else "[", conjunction)
            yield (*item, rest(min(position + 1, last), tuple(match_count for _, match_count in options)))

    def rest(position: int, match_counts: tuple[int, ...]) -> int:
        return context.builder.rule(
            "items", (case, position, match_counts), lambda: alternatives(position, match_counts)
        )

    return [(rest(0, (0,) * len(case.containing)),)]


def _item_options(containing: Containing, match_count: int, position: int) -> Iterator[tuple[Conjunction, int]]:
    """Yield each conjunction that the next item may satisfy, with the number of matching items after it."""
    least, most = containing.number[:2]
    if position < containing.start:
        yield (), match_count
        return
    yield () if most is None else containing.not_matching, match_count
    if match_count < (least if most is None else most):
        yield containing.matching, match_count + 1
