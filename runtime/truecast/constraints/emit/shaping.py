"""Works out a schema's Shapes, and with them the objects in which the model may write keys that will be dropped.

The server does not follow which branch of a union the model takes. So this is a subset construction: a place stands
for all the conjunctions that may apply there, and a key is undeclared only if none of them has it.
"""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from truecast.constraints.limits import MAX_SHAPE_STEPS, Budget
from truecast.constraints.schema.cases import IMPOSSIBLE, Arrays, Case, Conjunction, Constants, Numbers, Objects
from truecast.constraints.schema.simplify import Simplifier
from truecast.constraints.shapes import Notation, Shape, Shapes


class Declared(NamedTuple):
    names: tuple[str, ...]
    """The keys that are declared at any of the places of one object case."""

    omissible: tuple[str, ...]
    """Those of its own that may be absent or null."""

    large_values: tuple[Conjunction, ...]
    """The conjunctions of those that may be a string other than a constant, an array or an object."""


class Shaping(NamedTuple):
    shapes: Shapes
    declared: dict[Objects, Declared]
    """It has only the cases with an omissible key, whose undeclared keys are dropped wherever they come."""

    unquoted: frozenset[Conjunction]
    """Those whose numbers and booleans may be written as strings, since none of their places allows a string."""


def shaping_of(root: Conjunction, simplifier: Simplifier) -> Shaping:
    """Raises TooComplexError."""
    return _Shaper(simplifier).run(root)


class _Shaper:
    def __init__(self, simplifier: Simplifier) -> None:
        self._simplifier = simplifier
        self._budget = Budget(MAX_SHAPE_STEPS)
        self._indices: dict[frozenset[Conjunction] | tuple[Notation, bool], int] = {}
        self._pending: list[list[Case]] = []
        self._declared: dict[Objects, Declared] = {}
        self._kept_whole: set[Objects] = set()
        self._unquoted: dict[Conjunction, bool] = {}

    def run(self, root: Conjunction) -> Shaping:
        self._place([root])
        places = tuple(self._shape(cases) for cases in self._pending)  # the list grows meanwhile
        declared = {case: each for case, each in self._declared.items() if case not in self._kept_whole}
        unquoted = frozenset(each for each, everywhere in self._unquoted.items() if everywhere)
        return Shaping(Shapes(places or (Shape(),)), declared, unquoted)

    def _cases(self, conjunctions: Iterable[Conjunction]) -> list[Case]:
        cases = [case for each in conjunctions if each is not IMPOSSIBLE for case in self._simplifier.cases(each)]
        self._budget.spend(1 + len(cases))
        return cases

    def _place(self, conjunctions: Iterable[Conjunction]) -> int | None:
        distinct = dict.fromkeys(conjunctions)
        cases = self._cases(distinct)
        notation, unquotes = _notation(cases), _unquotes(cases)
        self._unquoted |= {each: unquotes and self._unquoted.get(each, True) for each in distinct}
        key = frozenset(distinct) if any(isinstance(case, Arrays | Objects) for case in cases) else (notation, unquotes)
        if key == ("as written", False):
            return None
        if key not in self._indices:
            self._indices[key] = len(self._pending)
            self._pending.append(cases)
        return self._indices[key]

    def _shape(self, cases: list[Case]) -> Shape:
        arrays = [case for case in cases if isinstance(case, Arrays)]
        objects = [case for case in cases if isinstance(case, Objects)]
        *prefix, other_items = (
            self._place(chain.from_iterable(_items(case, index) for case in arrays))
            for index in range(1 + max((len(case.prefix) for case in arrays), default=0))
        )
        open_objects = list(filter(_is_open, objects))
        values: dict[str, list[Conjunction]] = {}
        for case in objects:
            for name in _names(case):
                values.setdefault(name, []).append(case.members[name])
        for name, conjunctions in values.items():
            conjunctions += chain.from_iterable(_members(case, name) for case in open_objects)
        shape = Shape(
            _notation(cases),
            _unquotes(cases),
            members={name: self._place(conjunctions) for name, conjunctions in values.items()},
            other_members=self._place(chain.from_iterable(_members(case, None) for case in open_objects)),
            prefix=tuple(prefix),
            other_items=other_items,
        )
        self._kept_whole.update(objects if open_objects else ())
        if objects and not open_objects:
            self._declare(shape, objects, values)
        return shape

    def _declare(self, shape: Shape, objects: list[Objects], values: dict[str, list[Conjunction]]) -> None:
        self._budget.spend(len(objects) * len(values))
        shape.drops_other_keys = True
        for case in objects:
            kinds = {name: set(map(_kind, self._cases([case.members[name]]))) for name in _names(case)}
            required = frozenset(case.required)
            if omissible := tuple(name for name in kinds if name not in required or "null" in kinds[name]):
                shape.omissible = tuple(dict.fromkeys(shape.omissible + omissible))
                names = {*values, *(self._declared[case].names if case in self._declared else ())}
                large = (case.members[name] for name in omissible if kinds[name] & {"string", "array", "object"})
                self._declared[case] = Declared(tuple(sorted(names)), omissible, tuple(large))


def _kind(case: Case) -> str:
    return "constant" if isinstance(case, Constants) and case.kind != "null" else case.kind


def _names(case: Objects) -> list[str]:
    return [name for name, conjunction in case.members.items() if conjunction is not IMPOSSIBLE]


def _is_open(case: Objects) -> bool:
    """Whether the schema may ask for keys that it does not name."""
    has_rules_for_keys = case.writes_other_keys or case.patterns() or case.names or case.requirements
    return bool(has_rules_for_keys) or len(_names(case)) < max(case.size.least, 1)


def _members(case: Objects, name: str | None) -> Iterator[Conjunction]:
    """Yield the conjunctions of which a member's is made. Where there are several, `()` keeps their objects whole."""
    patterns = case.patterns()
    if name is not None:
        yield case.member(name)
    else:
        yield from (case.other_member(frozenset(each)) for each in ((), *((pattern,) for pattern in patterns)))
    yield from (requirement.conjunction for requirement in case.requirements)
    if case.requirements or (name is None and len(patterns) > 1):
        yield ()


def _items(case: Arrays, index: int) -> Iterator[Conjunction]:
    yield case.item(index)
    for containing in case.containing:
        yield from (containing.matching, ())


def _unquotes(cases: list[Case]) -> bool:
    """A lone constant is left out: the model has no say in it, and the grammar can draft it whole."""
    kinds = {case.kind for case in cases}
    is_fixed = len(cases) == 1 and isinstance(cases[0], Constants) and len(cases[0].values) == 1
    return "string" not in kinds and not kinds.isdisjoint({"number", "boolean"}) and not is_fixed


def _notation(cases: list[Case]) -> Notation:
    ranges = [case for case in cases if isinstance(case, Numbers)]
    constants = [case.values for case in cases if isinstance(case, Constants) and case.kind == "number"]
    if any(case.integer for case in ranges) or any(all(type(each) is int for each in values) for values in constants):
        return "integer"
    return "decimal" if constants or any(case.steps for case in ranges) else "as written"
