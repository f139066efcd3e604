"""Emits the rules for objects: in the schema's order here, and in `free_order` if keys may move."""

from collections.abc import Iterator
from itertools import chain, combinations, takewhile
from typing import NamedTuple

from truecast.constraints.cfg.rules import Rule, Symbols
from truecast.constraints.emit.context import EmitContext, ValueWriter
from truecast.constraints.emit.free_order import has_one_order, write_in_free_order
from truecast.constraints.emit.other_keys import KeyClass, key_classes, permits_name
from truecast.constraints.emit.undeclared import undeclared_members
from truecast.constraints.limits import MAX_COUNTING_STATES, MAX_MEMBER_REQUIREMENTS
from truecast.constraints.schema.cases import IMPOSSIBLE, Case, Conjunction, MemberRequirement, Objects, conjoin
from truecast.constraints.xgrammar.cost import Cost

_INTERLEAVING_COST = Cost(rules=2, edges=16)
_INTERLEAVING_COST_WEIGHT = 100  # interleaving enforces no keyword, so it has the lowest priority


def write_object(context: EmitContext, case: Objects, siblings: list[Case], value: ValueWriter) -> Rule:
    """`siblings` are all the cases of the same value."""
    names = [name for name in dict.fromkeys(chain(case.declared, case.members)) if case.members[name] is not IMPOSSIBLE]
    if case.names:
        names = [name for name in names if permits_name(context, case, name)]
    if not set(names).issuperset(case.required):
        return []
    names_none = not names and not any(others.patterns for others in case.others)
    is_open = context.extra_keys or case.writes_other_keys or names_none or case.size.least > len(names)
    others = list(key_classes(context, case, value, unmatched=is_open)) if is_open or case.patterns() else []
    if context.style.key_order != "schema":
        ordered = _ordered_keys(case, siblings) if context.style.key_order == "required" else set()
        if not has_one_order(names, ordered, others):
            context.needs_llguidance = True
            return write_in_free_order(context, case, names, ordered, others, value)
    return _ObjectWriter(context, case, names, others, value).write()


def _ordered_keys(case: Objects, siblings: list[Case]) -> set[str]:
    """A key that only some variants of one object require, as under `dependentRequired`, is optional to its author."""
    variants = (each.required for each in siblings if isinstance(each, Objects) and each.declared == case.declared)
    return set(case.required).intersection(*variants)


def without_negation_only_keys(cases: list[Case]) -> list[Case]:
    """Drop each object that has a key only to fail another branch, if one with the same declared keys needs none."""
    plain_declared = {
        case.declared
        for case in cases
        if isinstance(case, Objects) and not case.negation_keys and not case.requirements
    }
    return [
        case
        for case in cases
        if not (isinstance(case, Objects) and case.negation_keys and case.declared in plain_declared)
    ]


class _State(NamedTuple):
    position: int
    """The index of the first named key that may still come."""
    written: int
    """The number of members so far, counted only as far as a bound needs."""
    unmet: tuple[MemberRequirement, ...]


class _ObjectWriter:
    """Writes the named keys in order, and then any others. With `extra_keys`, the others may be anywhere."""

    def __init__(
        self, context: EmitContext, case: Objects, names: list[str], others: list[KeyClass], value: ValueWriter
    ) -> None:
        self.context = context
        self.case = case
        self.names = names
        self.value = value
        self.required = frozenset(case.required)
        self.last_required = max((i for i, name in enumerate(names) if name in self.required), default=-1)
        self.others = others
        self.least, self.most = self._counts()
        self.interleaves = self._may_interleave()
        self.undeclared = undeclared_members(context, case, value)

    def write(self) -> Rule:
        unmet = self.case.requirements
        if len(unmet) > MAX_MEMBER_REQUIREMENTS:
            self.context.checked.update(requirement.pointer for requirement in unmet)
            unmet = ()
        start = _State(0, 0, unmet)
        brace = self.value.spaced("{", '"')
        openings: Rule = [brace, *([(*brace, self._other_then_comma())] if self.interleaves else [])]
        filled = [(*opening, rule) for rule in self._rest(start, self.undeclared.first) for opening in openings]
        return [*([self.value.spaced("{", "}")] if self._may_close(start) else []), *filled]

    def _may_interleave(self) -> bool:
        """Return whether other keys may come before and between the named ones. They may not if members are counted."""
        is_counted = self.case.requirements or self.least > 1 or self.most is not None
        if is_counted or not (self.context.extra_keys and self.names and self.others):
            return False
        key = ("interleave", *self.names)
        return not self.context.budget.choose(key, [{key: _INTERLEAVING_COST}], _INTERLEAVING_COST_WEIGHT)

    def _other_then_comma(self) -> int:
        comma = self._comma(interleaved=True)
        return self.context.builder.choice(
            "other", *[(key, *self.value.value_after(":", conjunction), *comma) for key, _, conjunction in self.others]
        )

    def _comma(self, *, interleaved: bool) -> Symbols:
        """Return the symbols from a comma through the opening quote of the next named key."""
        plain = self.value.next_key()
        if not interleaved:
            return plain
        return (self.context.builder.rule("comma", self, lambda: [plain, (*plain, self._other_then_comma())]),)

    def _counts(self) -> tuple[int, int | None]:
        """Return the bounds on the number of members that the grammar must count. Those too large become `checked`."""
        size = self.case.size
        least = size.least if size.least > len(self.required) else 0
        most = size.most if self.others or (size.most or 0) < len(self.names) else None
        positions = len(self.names) - len(self.required) + 1
        if most is not None and most * positions > MAX_COUNTING_STATES:
            self.context.checked.add(size.most_at)
            most = None
        if least > 1 and least * positions > MAX_COUNTING_STATES:
            self.context.checked.add(size.least_at)
            least = 1
        if self.others and least > len(self.required) + 1:  # a key that is written twice counts once
            self.context.checked.add(size.least_at)
        return least, most

    def _may_close(self, state: _State) -> bool:
        return state.position > self.last_required and state.written >= self.least and not state.unmet

    def _rest(self, state: _State, undeclared: Symbols) -> list[int]:
        """Like `_members`, but undeclared members may come first, or alone."""
        if not undeclared or not self._may_omit(state):
            return self._members(state)
        members = [(rule,) for rule in self._members(state)]
        after = [self.value.next_key() + each for each in members]
        after += [self.value.spaced("", "}")] if self._may_close(state) else []
        builder = self.context.builder
        return [builder.choice("members", *members, (*undeclared, builder.choice("after", *after)))]

    def _may_omit(self, state: _State) -> bool:
        """Whether the next named key is one that the model might not have meant to give a value."""
        assert self.context.shaping
        return (
            state.position < len(self.names)
            and self.names[state.position] in self.context.shaping.declared[self.case].omissible
        )

    def _members(self, state: _State) -> list[int]:
        """Return the rule for one or more members and the closing brace, or an empty list if no member can follow.

        The rule starts after the opening quote of the first key.
        """
        if state.written == self.most or (state.position == len(self.names) and not self.others):
            return []
        return [self.context.builder.rule("members", (self, state), lambda: self._next_member(state))]

    def _next_member(self, state: _State) -> Iterator[Symbols]:
        written = state.written + 1 if self.most is not None else min(state.written + 1, self.least)
        if len(run := self._run(state)) > 1:
            yield from self._in_any_order(run, state._replace(written=written))
            yield from ((rule,) for rule in self._members(state._replace(position=state.position + len(run))))
            return
        if state.position < len(self.names):
            name = self.names[state.position]
            matched = self.case.matched_by(name) if state.unmet else frozenset()
            for conjunction, unmet, _ in _member_options(state.unmet, name, matched, self.case.members[name]):
                for then, rest in self._after(_State(state.position + 1, written, unmet)):
                    yield self.value.key(name) + self.value.value_after(":", conjunction, then) + rest
            if name not in self.required:
                yield from ((rule,) for rule in self._members(state._replace(position=state.position + 1)))
            return
        for key, matched, own_conjunction in self.others:
            for conjunction, unmet, by_value in _member_options(state.unmet, None, matched, own_conjunction):
                # If this value satisfies a requirement, it must come last: a later duplicate key would replace it.
                for then, rest in self._after(_State(state.position, written, unmet), last=by_value):
                    yield key, *self.value.value_after(":", conjunction, then), *rest

    def _run(self, state: _State) -> list[str]:
        """Return the optional keys that may share the next rule. They could repeat, so counted objects have none."""
        if state.unmet or self.least > 1 or self.most is not None:
            return []
        names = self.names[state.position : state.position + self.context.keys_per_rule]
        return list(takewhile(lambda name: name not in self.required, names))

    def _in_any_order(self, names: list[str], state: _State) -> Iterator[Symbols]:
        after = self.context.builder.choice("after", *(then + rest for then, rest in self._after(state)))
        for name in sorted(names):
            yield *self.value.key(name), *self.value.value_after(":", self.case.members[name]), after

    def _after(self, state: _State, *, last: bool = False) -> Iterator[tuple[Symbols, Symbols]]:
        """Yield each punctuation that may follow a member, with the rest of the object."""
        if self._may_close(state):
            yield self.value.spaced("", "}"), ()
        for rule in () if last else self._rest(state, self.undeclared.in_a_row):
            yield self._comma(interleaved=self.interleaves and state.position < len(self.names)), (rule,)


def _member_options(
    unmet: tuple[MemberRequirement, ...], name: str | None, matched: frozenset[str], conjunction: Conjunction
) -> Iterator[tuple[Conjunction, tuple[MemberRequirement, ...], bool]]:
    """Yield each way in which a member can satisfy some of the unmet requirements.

    Each is the conjunction for its value, the requirements that remain, and whether the value satisfies any.
    """
    possible = [requirement for requirement in unmet if requirement.allows_key(name, matched)]
    by_key = [requirement for requirement in possible if not requirement.conjunction]
    by_value = [requirement for requirement in possible if requirement.conjunction]
    for count in range(len(by_value) + 1):
        for chosen in combinations(by_value, count):
            combined = conjunction
            for requirement in chosen:
                combined = conjoin(combined, requirement.conjunction)
            yield (
                combined,
                tuple(requirement for requirement in unmet if requirement not in (*by_key, *chosen)),
                bool(chosen),
            )
