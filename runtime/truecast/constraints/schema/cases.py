"""What a schema simplifies to: a union of cases, each of one JSON type and with no combinator left.

Inner values stay unsimplified, as demands, so a recursive schema has finitely many cases. A case admits every value
that the schema does. Where it admits more, `checked` names the keywords that it leaves out.
"""

from dataclasses import dataclass, field, replace
from decimal import Decimal
from fractions import Fraction
from typing import ClassVar, NamedTuple, TypeVar

from truecast.constraints.regex.engine import matcher
from truecast.constraints.schema.formats import format_test
from truecast.constraints.schema.nodes import NEVER, Node

Scalar = str | int | Decimal | bool | None


class Demand(NamedTuple):
    """A value must match the node. With `denied_by`, the pointer of the keyword that says so, it must not."""

    node: Node
    denied_by: str | None = None


Demands = tuple[Demand, ...]
IMPOSSIBLE: Demands = (Demand(NEVER),)


def demand(node: Node, denied_by: str | None = None) -> Demands:
    while len(node.keywords) == 1 and "$ref" in node.keywords:
        node = node.keywords["$ref"]
    if not node.keywords:
        return () if denied_by is None else IMPOSSIBLE
    if node.written is False:
        return IMPOSSIBLE if denied_by is None else ()
    return (Demand(node, denied_by),)


def both(left: Demands, right: Demands) -> Demands:
    if IMPOSSIBLE in (left, right):
        return IMPOSSIBLE
    return tuple(dict.fromkeys(left + right)) if left and right else left or right


class Count(NamedTuple):
    """A range of lengths, and the keywords that its ends come from."""

    least: int = 0
    most: int | None = None
    least_at: str = ""
    most_at: str = ""

    def admits(self, count: int) -> bool:
        return self.least <= count and (self.most is None or count <= self.most)


ANY_COUNT = Count()


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class _Case:
    checked: frozenset[str] = frozenset()


@dataclass(frozen=True, slots=True)
class Constants(_Case):
    kind: str
    values: tuple[Scalar, ...]


class Bound(NamedTuple):
    value: Fraction
    exclusive: bool


class Step(NamedTuple):
    size: Fraction
    pointer: str
    denied: bool = False


@dataclass(frozen=True, slots=True)
class Numbers(_Case):
    kind: ClassVar[str] = "number"
    low: Bound | None = None
    high: Bound | None = None
    integer: bool = False
    steps: tuple[Step, ...] = ()

    def admits(self, value: Fraction) -> bool:
        low, high = self.low, self.high
        return (
            (low is None or low.value < value or (low.value == value and not low.exclusive))
            and (high is None or value < high.value or (high.value == value and not high.exclusive))
            and (not self.integer or value.denominator == 1)
            and all((value % step.size != 0) == step.denied for step in self.steps)
        )


class Form(NamedTuple):
    """A `pattern` or a `format`."""

    keyword: str
    text: str
    pointer: str
    denied: bool = False

    def admits(self, value: str) -> bool:
        return (matcher if self.keyword == "pattern" else format_test)(self.text)(value) != self.denied


@dataclass(frozen=True, slots=True)
class Strings(_Case):
    kind: ClassVar[str] = "string"
    length: Count = ANY_COUNT
    forms: tuple[Form, ...] = ()
    excluded: tuple[str, ...] = ()
    excluded_at: str = ""

    def admits(self, value: str) -> bool:
        fits = self.length.admits(len(value)) and value not in self.excluded
        return fits and all(form.admits(value) for form in self.forms)


class Containing(NamedTuple):
    """How many of the items from `start` on must meet `wanted`. `unwanted` is its opposite."""

    wanted: Demands
    unwanted: Demands
    number: Count
    pointer: str
    start: int = 0


@dataclass(frozen=True, slots=True)
class Arrays(_Case):
    kind: ClassVar[str] = "array"
    prefix: tuple[Demands, ...] = ()
    rest: Demands = ()
    length: Count = ANY_COUNT
    containing: tuple[Containing, ...] = ()
    unique_at: str | None = None
    evaluated: float = 0
    """How many leading items `unevaluatedItems` passes over."""

    def item(self, index: int) -> Demands:
        return self.prefix[index] if index < len(self.prefix) else self.rest


class OtherKeys(NamedTuple):
    """What one subschema says of the keys that it does not name."""

    pointer: str
    patterns: tuple[tuple[str, Demands], ...] = ()
    additional: Demands = ()

    def demands(self, matched: frozenset[str]) -> Demands:
        """For a key that matches exactly these patterns."""
        applying = [demands for pattern, demands in self.patterns if pattern in matched] or [self.additional]
        result: Demands = ()
        for demands in applying:
            result = both(result, demands)
        return result


class Witness(NamedTuple):
    """Some member must meet `demands`, with a key that matches `pattern` and none of the exceptions."""

    demands: Demands
    pointer: str
    pattern: str | None = None
    except_names: frozenset[str] = frozenset()
    except_patterns: tuple[str, ...] = ()

    def can_be(self, name: str | None, matched: frozenset[str]) -> bool:
        wanted = self.pattern is None or self.pattern in matched
        return wanted and name not in self.except_names and matched.isdisjoint(self.except_patterns)


class Evaluated(NamedTuple):
    """The keys that `unevaluatedProperties` passes over."""

    names: frozenset[str] = frozenset()
    patterns: tuple[str, ...] = ()
    everything: bool = False


@dataclass(frozen=True, slots=True, eq=False)
class Objects(_Case):
    kind: ClassVar[str] = "object"
    members: dict[str, Demands] = field(default_factory=dict)
    """All that is demanded of these keys. `others` does not apply to them."""
    declared: tuple[str, ...] = ()
    """The keys of `properties`, in the order of writing."""
    required: tuple[str, ...] = ()
    foreign: frozenset[str] = frozenset()
    """Keys that are required only to make another subschema fail."""
    others: tuple[OtherKeys, ...] = ()
    invites_others: bool = False
    names: Demands = ()
    size: Count = ANY_COUNT
    witnesses: tuple[Witness, ...] = ()
    evaluated: Evaluated = Evaluated()  # noqa: RUF009

    def patterns(self) -> list[str]:
        patterns = [pattern for others in self.others for pattern, _ in others.patterns]
        for witness in self.witnesses:
            patterns += witness.except_patterns if witness.pattern is None else [witness.pattern]
        return list(dict.fromkeys(patterns))

    def matched_by(self, name: str) -> frozenset[str]:
        return frozenset(pattern for pattern in self.patterns() if matcher(pattern)(name))

    def member(self, name: str) -> Demands:
        if name in self.members:
            return self.members[name]
        return self.other_member(self.matched_by(name)) if self.others else ()

    def other_member(self, matched: frozenset[str]) -> Demands:
        result: Demands = ()
        for others in self.others:
            result = both(result, others.demands(matched))
        return result


Case = Constants | Numbers | Strings | Arrays | Objects
SomeCase = TypeVar("SomeCase", bound=Case)

ANY_OF_KIND: dict[str, Case] = {
    "object": Objects(),
    "array": Arrays(),
    "string": Strings(),
    "number": Numbers(),
    "boolean": Constants("boolean", (True, False)),
    "null": Constants("null", (None,)),
}
ANYTHING = list(ANY_OF_KIND.values())


def leaving(case: SomeCase, *pointers: str) -> SomeCase:
    """The case, with these keywords left to the validator."""
    return replace(case, checked=case.checked.union(pointers))
