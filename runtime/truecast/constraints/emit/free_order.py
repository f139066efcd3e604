"""Emits the rule for an object whose keys may move, as a selection of its members."""

from collections.abc import Iterator
from dataclasses import replace

from truecast.constraints.cfg.rules import Rule, Symbols
from truecast.constraints.cfg.selection import Selection
from truecast.constraints.emit.context import EmitContext, ValueWriter
from truecast.constraints.emit.other_keys import KeyClass
from truecast.constraints.emit.undeclared import undeclared_members
from truecast.constraints.limits import (
    MAX_COUNTING_STATES,
    MAX_MEMBER_REQUIREMENTS,
    MAX_REPEAT_COUNT,
    MAX_UNDECLARED_MEMBERS,
)
from truecast.constraints.schema.cases import Conjunction, Objects


def has_one_order(names: list[str], ordered: set[str], others: list[KeyClass]) -> bool:
    """Whether a free order would allow nothing that the schema's order does not."""
    return not names or (not others and (len(names) == 1 or ordered.issuperset(names)))


def write_in_free_order(
    context: EmitContext, case: Objects, names: list[str], ordered: set[str], others: list[KeyClass], value: ValueWriter
) -> Rule:
    """The keys in `ordered` keep their order, and every other key may come anywhere."""
    builder = context.builder

    def member(key: Symbols, conjunction: Conjunction) -> int:
        return builder.choice("member", key + value.value_after(":", conjunction))

    named = {name: member(value.key(name), case.members[name]) for name in names}
    unnamed = {member((each.rule,), each.conjunction): each.matched for each in others}
    required = frozenset(case.required)
    opening, comma, closing = value.spaced("{", '"'), value.next_key(), value.spaced("", "}")
    first, _, one = undeclared_members(context, case, value)
    exact = Selection(
        separator=builder.choice("comma", comma),
        ending=builder.choice("brace", closing),
        ordered=tuple(named[name] for name in names if name in ordered),
        required=tuple(named[name] for name in names if name in required and name not in ordered),
        optional=tuple(named[name] for name in names if name not in required),
        repeated=tuple(unnamed),
        aside=builder.choice("undeclared", comma + one) if one else None,
        most_asides=MAX_UNDECLARED_MEMBERS if one else 0,
    )
    exact = _with_requirements(context, case, _with_counts(context, case, exact), named, unnamed)
    may_be_empty = not (required or case.size.least or case.requirements)
    empty = [value.spaced("{", "}"), *_around(opening, first, closing)] if may_be_empty else []
    if exact.restricted_to(frozenset(exact.items)) is None:
        return empty
    for selection in _within(exact, list(named.values()), value.tracked_items):
        if (rule := value.selection(selection)) is not None:
            context.checked.update(_left_out(case, exact, selection))
            return [*empty, *((*each, rule) for each in (opening, *_around(opening, first, comma)))]
    raise AssertionError("a selection that tracks nothing always fits")


def _around(before: Symbols, undeclared: Symbols, after: Symbols) -> Rule:
    return [before + undeclared + after] if undeclared else []


def _with_counts(context: EmitContext, case: Objects, selection: Selection) -> Selection:
    size, mandatory = case.size, len(selection.ordered) + len(selection.required)
    least = size.least - mandatory if size.least > max(mandatory, 1) else 0
    if selection.repeated and least > 1:  # a key that is written twice counts once
        context.checked.add(size.least_at)
        least = min(least, MAX_COUNTING_STATES)
    most = None if size.most is None else size.most - mandatory
    if most == 0:
        return replace(selection, optional=(), repeated=())
    if most is not None and most > MAX_REPEAT_COUNT:
        context.checked.update([size.most_at] if selection.repeated else [])
        most = None
    is_reachable = selection.repeated or (most or 0) < len(selection.optional)
    return replace(selection, least_extras=least, most_extras=most if is_reachable else None)


def _with_requirements(
    context: EmitContext, case: Objects, selection: Selection, named: dict[str, int], unnamed: dict[int, frozenset[str]]
) -> Selection:
    """Add what negated subschemas require: that some key of a certain kind is present."""
    needs = []
    for index, requirement in enumerate(case.requirements):
        possible = {item for name, item in named.items() if requirement.allows_key(name, case.matched_by(name))}
        possible |= {item for item, matched in unnamed.items() if requirement.allows_key(None, matched)}
        possible.intersection_update(selection.items)
        # A requirement on the value too, or one next to a maximum, could leave the model with no way to end the object.
        is_too_hard = requirement.conjunction or selection.most_extras is not None or index >= MAX_MEMBER_REQUIREMENTS
        if possible and is_too_hard:
            context.checked.add(requirement.pointer)
        elif possible.isdisjoint(selection.ordered + selection.required):
            needs.append(frozenset(possible))
    if needs and selection.most_extras is not None:  # only an impossible requirement gets here
        return replace(selection, most_extras=None, needs=(frozenset(),))
    return replace(selection, needs=tuple(dict.fromkeys(needs)))


def _within(exact: Selection, in_order: list[int], capacity: int) -> Iterator[Selection]:
    """Yield selections whose state has at most `capacity` bits. The last one has none but its position."""
    if exact.bits <= capacity:
        yield exact
    if exact.aside is not None:  # it enforces no keyword, so it is the first to go
        yield from _within(replace(exact, aside=None, most_asides=0), in_order, capacity)
        return
    for room in (capacity, 0):
        fixed = {*exact.ordered, *exact.required[room // 2 :]}
        selection = replace(
            exact,
            ordered=tuple(item for item in in_order if item in fixed),
            required=exact.required[: room // 2],
            optional=(),
            repeated=exact.optional + exact.repeated,
            needs=(),
            least_extras=0,
            most_extras=None,
        )
        kept = max(room - selection.bits, 0)
        yield replace(selection, optional=exact.optional[:kept], repeated=exact.optional[kept:] + exact.repeated)


def _left_out(case: Objects, exact: Selection, chosen: Selection) -> Iterator[str]:
    """Yield the pointers of the keywords that `chosen` leaves to the validator."""
    if chosen.optional != exact.optional and case.declared_at:
        yield case.declared_at
    if chosen.least_extras != exact.least_extras:
        yield case.size.least_at
    if chosen.most_extras != exact.most_extras:
        yield case.size.most_at
    if chosen.needs != exact.needs:
        yield from (requirement.pointer for requirement in case.requirements)
