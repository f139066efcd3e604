"""The simplified form of a schema: a union of cases, each of one JSON type and without combinators.

The schemas of items and members stay unsimplified, as conjunctions of nodes, so a recursive schema has finitely many
cases. Together, the cases admit every value that the schema does. If a case also admits invalid values, its `checked`
names the keywords that it omits.
"""

from dataclasses import dataclass, field, replace
from decimal import Decimal
from fractions import Fraction
from typing import ClassVar, NamedTuple, TypeVar

from truecast.constraints.regex.engine import matcher
from truecast.constraints.schema.formats import format_test
from truecast.constraints.schema.nodes import NEVER, Node

Scalar = str | int | Decimal | bool | None


class Conjunct(NamedTuple):
    """A node that a value must match or, if `negated_by` is set, must fail. That is the negating keyword's pointer."""

    node: Node
    negated_by: str | None = None


Conjunction = tuple[Conjunct, ...]
IMPOSSIBLE: Conjunction = (Conjunct(NEVER),)


def conjunction_of(node: Node, negated_by: str | None = None) -> Conjunction:
    """Return the conjunction that requires `node` to match, or to fail if `negated_by` is set."""
    while len(node.keywords) == 1 and "$ref" in node.keywords:
        node = node.keywords["$ref"]
    if not node.keywords:
        return () if negated_by is None else IMPOSSIBLE
    if node.written is False:
        return IMPOSSIBLE if negated_by is None else ()
    return (Conjunct(node, negated_by),)


def conjoin(left: Conjunction, right: Conjunction) -> Conjunction:
    if IMPOSSIBLE in (left, right):
        return IMPOSSIBLE
    return tuple(dict.fromkeys(left + right)) if left and right else left or right


class Count(NamedTuple):
    """A range of lengths or counts, with the pointers of the keywords that set its two ends."""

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
    """A `multipleOf` keyword. If it is negated, the number must not be a multiple."""

    size: Fraction
    pointer: str
    negated: bool = False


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
            and all((value % step.size != 0) == step.negated for step in self.steps)
        )


QUOTE = "x-quote"


class Form(NamedTuple):
    """A `pattern`, `format` or `x-quote` keyword. If it is negated, the string must not match."""

    keyword: str
    text: str
    pointer: str
    negated: bool = False

    def admits(self, value: str) -> bool:
        if self.keyword == QUOTE:  # only a request can tell
            return True
        return (matcher if self.keyword == "pattern" else format_test)(self.text)(value) != self.negated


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

    @property
    def quotes(self) -> tuple[Form, ...]:
        return tuple(form for form in self.forms if form.keyword == QUOTE)


class Containing(NamedTuple):
    """Requires that `number` of the items from `start` on satisfy `matching`. `not_matching` is its negation."""

    matching: Conjunction
    not_matching: Conjunction
    number: Count
    pointer: str
    start: int = 0


@dataclass(frozen=True, slots=True)
class Arrays(_Case):
    kind: ClassVar[str] = "array"
    prefix: tuple[Conjunction, ...] = ()
    rest: Conjunction = ()
    length: Count = ANY_COUNT
    containing: tuple[Containing, ...] = ()
    unique_at: str | None = None
    evaluated: float = 0
    """The number of leading items that count as evaluated, to which `unevaluatedItems` does not apply."""

    def item(self, index: int) -> Conjunction:
        return self.prefix[index] if index < len(self.prefix) else self.rest


class OtherKeys(NamedTuple):
    """The `patternProperties` and `additionalProperties` of one subschema."""

    pointer: str
    patterns: tuple[tuple[str, Conjunction], ...] = ()
    additional: Conjunction = ()

    def conjunction(self, matched: frozenset[str]) -> Conjunction:
        """Return the conjunction for the value of a key that matches exactly these patterns."""
        applying = [conjunction for pattern, conjunction in self.patterns if pattern in matched] or [self.additional]
        result: Conjunction = ()
        for conjunction in applying:
            result = conjoin(result, conjunction)
        return result


class MemberRequirement(NamedTuple):
    """Requires at least one member whose value satisfies `conjunction` and whose key matches `pattern`.

    The key must match none of the exceptions. This results from negating a keyword such as `additionalProperties`.
    """

    conjunction: Conjunction
    pointer: str
    pattern: str | None = None
    except_names: frozenset[str] = frozenset()
    except_patterns: tuple[str, ...] = ()

    def allows_key(self, name: str | None, matched: frozenset[str]) -> bool:
        is_match = self.pattern is None or self.pattern in matched
        return is_match and name not in self.except_names and matched.isdisjoint(self.except_patterns)


class Evaluated(NamedTuple):
    """The keys that count as evaluated, to which `unevaluatedProperties` does not apply."""

    names: frozenset[str] = frozenset()
    patterns: tuple[str, ...] = ()
    everything: bool = False


@dataclass(frozen=True, slots=True, eq=False)
class Objects(_Case):
    kind: ClassVar[str] = "object"
    members: dict[str, Conjunction] = field(default_factory=dict)
    """The complete conjunction for the value of each named key. `others` does not apply to these keys."""
    declared: tuple[str, ...] = ()
    """The keys of `properties`, in the schema's order."""
    required: tuple[str, ...] = ()
    negation_keys: frozenset[str] = frozenset()
    """Keys that are required only to make another subschema fail."""
    others: tuple[OtherKeys, ...] = ()
    writes_other_keys: bool = False
    names: Conjunction = ()
    size: Count = ANY_COUNT
    requirements: tuple[MemberRequirement, ...] = ()
    evaluated: Evaluated = Evaluated()  # noqa: RUF009
    declared_at: str = ""

    def patterns(self) -> list[str]:
        patterns = [pattern for others in self.others for pattern, _ in others.patterns]
        for requirement in self.requirements:
            patterns += requirement.except_patterns if requirement.pattern is None else [requirement.pattern]
        return list(dict.fromkeys(patterns))

    def matched_by(self, name: str) -> frozenset[str]:
        return frozenset(pattern for pattern in self.patterns() if matcher(pattern)(name))

    def member(self, name: str) -> Conjunction:
        if name in self.members:
            return self.members[name]
        return self.other_member(self.matched_by(name)) if self.others else ()

    def other_member(self, matched: frozenset[str]) -> Conjunction:
        result: Conjunction = ()
        for others in self.others:
            result = conjoin(result, others.conjunction(matched))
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


def with_checked(case: SomeCase, *pointers: str) -> SomeCase:
    """Return the case with these keywords left to the validator."""
    return replace(case, checked=case.checked.union(pointers))
