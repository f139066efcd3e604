"""A list whose items may come in more than one order, such as the members of an object.

Written out as rules, it needs one for each set of items that have come so far. So the grammar keeps it in this form,
and its readers compute the states that they reach.
"""

from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple


class State(NamedTuple):
    position: int = 0
    """How many of the ordered items have come."""
    seen: frozenset[int] = frozenset()
    extras: int = 0
    """How many optional and repeated items have come, counted only as far as a bound needs."""
    asides: int = 0


@dataclass(frozen=True, slots=True)
class Selection:
    """One or more items with `separator` between them, and then `ending`. Each of these is the number of a rule."""

    separator: int
    ending: int
    ordered: tuple[int, ...] = ()
    """These all come, in this order, with any of the others between them."""
    required: tuple[int, ...] = ()
    """Each of these comes once."""
    optional: tuple[int, ...] = ()
    """Each of these comes at most once."""
    repeated: tuple[int, ...] = ()
    """These come any number of times."""
    needs: tuple[frozenset[int], ...] = ()
    """At least one item of each of these sets comes. With them, `most_extras` must be None."""
    least_extras: int = 0
    most_extras: int | None = None
    """The bounds on the number of optional and repeated items together."""
    aside: int | None = None
    most_asides: int = 0
    """This rule may come after an item while another item is still possible, so many times in all."""

    @property
    def items(self) -> tuple[int, ...]:
        return self.ordered + self.required + self.optional + self.repeated

    @property
    def rules(self) -> tuple[int, ...]:
        return (*self.items, self.separator, self.ending, *(() if self.aside is None else (self.aside,)))

    @property
    def counted_extras(self) -> int:
        """The number of extras up to which states must count."""
        return self.least_extras if self.most_extras is None else self.most_extras

    @property
    def bits(self) -> int:
        """The size of a state. Without repeated items, the number of extras follows from which items have come."""
        counter = self.counted_extras.bit_length() if self.repeated else 0
        counters = len(self.ordered).bit_length() + counter + self.most_asides.bit_length()
        return len(self.required) + len(self.optional) + len(self.needs) + counters

    def moves(self, state: State) -> Iterator[tuple[int, State]]:
        """Yield each item that may come next, with the state after it."""
        position, seen, extras, asides = state
        if position < len(self.ordered):
            yield self.ordered[position], State(position + 1, seen, extras, asides)
        yield from (
            (item, State(position, seen | {item}, extras, asides)) for item in self.required if item not in seen
        )
        if extras == self.most_extras:
            return
        extras = min(extras + 1, self.counted_extras)
        yield from (
            (item, State(position, seen | {item}, extras, asides)) for item in self.optional if item not in seen
        )
        for item in self.repeated:
            is_needed = any(item in need for need in self.needs)
            yield item, State(position, seen | {item} if is_needed else seen, extras, asides)

    def after_aside(self, state: State) -> Iterator[tuple[int, State]]:
        """Yield the aside and the state after it, if it may come next."""
        if self.aside is not None and state.asides < self.most_asides and next(self.moves(state), None):
            yield self.aside, state._replace(asides=state.asides + 1)

    def may_end(self, state: State) -> bool:
        is_complete = state.position == len(self.ordered) and state.seen.issuperset(self.required)
        return is_complete and state.extras >= self.least_extras and all(need & state.seen for need in self.needs)

    def shortest_rest(self, state: State, length: Callable[[int], int], *, is_after_item: bool) -> list[int]:
        """Return a short list of rules that completes the selection, through its ending."""
        items = [*self.ordered[state.position :], *(item for item in self.required if item not in state.seen)]
        extras: list[int] = []
        for need in self.needs:
            if need.isdisjoint({*state.seen, *extras}):
                extras.append(min(sorted(need), key=length))
        lacking = max(self.least_extras - state.extras - len(extras), not (is_after_item or items or extras))
        if lacking:
            # A second copy of a repeated item comes last, because its shortest text would be the same key again.
            unused = (item for item in self.optional if item not in state.seen and item not in extras)
            copies = sorted(self.repeated, key=length)[:1] * lacking
            extras += [*sorted([*unused, *self.repeated], key=length), *copies][:lacking]
        rules = [rule for item in (*items, *extras) for rule in (self.separator, item)]
        return [*rules[not is_after_item :], self.ending]

    def restricted_to(self, rules: Container[int]) -> "Selection | None":
        """Return the selection without the items that are not in `rules`, or None if it cannot do without them."""
        optional, repeated = (tuple(filter(rules.__contains__, each)) for each in (self.optional, self.repeated))
        needs = tuple(need.intersection(optional + repeated) for need in self.needs)
        kept = replace(self, optional=optional, repeated=repeated, needs=needs)
        has_enough = repeated or len(optional) >= self.least_extras
        can_begin = next(kept.moves(State()), None) is not None
        return kept if can_begin and has_enough and all(needs) and all(map(rules.__contains__, kept.items)) else None

    def renumbered(self, number: Callable[[int], int]) -> "Selection":
        return replace(
            self,
            separator=number(self.separator),
            ending=number(self.ending),
            aside=None if self.aside is None else number(self.aside),
            ordered=tuple(map(number, self.ordered)),
            required=tuple(map(number, self.required)),
            optional=tuple(map(number, self.optional)),
            repeated=tuple(map(number, self.repeated)),
            needs=tuple(frozenset(map(number, need)) for need in self.needs),
        )
