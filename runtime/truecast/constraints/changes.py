"""Finds the changes by which a new version of a constraint allows answers that the old version rejects.

The two schemas are walked together. For each keyword of the old one, the compiler is asked for a whole answer that
matches the new schema and breaks that keyword. The validator confirms every such example.
"""

import contextlib
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import islice
from typing import Any, NamedTuple

from truecast.constraints.constraint import compile_source
from truecast.constraints.emit.examples import example_of, shortest_text_of
from truecast.constraints.errors import ConstraintError
from truecast.constraints.limits import THOROUGH, TooComplexError
from truecast.constraints.options import Options
from truecast.constraints.schema import drafts
from truecast.constraints.schema.cases import (
    Arrays,
    Case,
    Conjunction,
    Constants,
    Form,
    Numbers,
    Objects,
    SomeCase,
    Strings,
    conjoin,
    conjunction_of,
)
from truecast.constraints.schema.extensions import EXTENSIONS
from truecast.constraints.schema.formats import FORMATS
from truecast.constraints.schema.nodes import ALWAYS, NEVER, Node, child_pointer
from truecast.constraints.schema.resolve import resolve
from truecast.constraints.schema.simplify import Simplifier
from truecast.constraints.source import Source, read_choices
from truecast.constraints.validation import validator_for

_READ_TOGETHER = {"if": ("then", "else"), "contains": ("minContains", "maxContains")}
_READ_WITH_ANOTHER = {keyword for keywords in _READ_TOGETHER.values() for keyword in keywords}
_MAX_SUSPECTS = 50
_TOO_COMPLEX = (TooComplexError, RecursionError, ConstraintError)
# Each has the pattern of some format, and is invalid all the same.
_NEAR_MISSES = ("(", "a" * 64, "a" * 65 + "@example.com")


class Change(NamedTuple):
    pointer: str
    """The keyword of the old version that an answer could now break."""

    description: str
    example: str | None = None
    """An answer that only the new version allows. None if it could not be decided whether there is one."""


class DroppedField(NamedTuple):
    """An optional field that only the old version names. Its readers get valid answers, but never that field."""

    pointer: str
    description: str


class Differences(NamedTuple):
    breaking: list[Change]
    dropped: list[DroppedField]


Place = Callable[[Node], Node]
"""Turns a schema for one value of the answer into a schema for the whole answer, in which that value is present."""


def compare(new: Source, old: Source) -> Differences:
    """Raises ConstraintError if either is malformed."""
    accepts = _Acceptance(new, old)
    if new == old:
        return Differences([], [])
    if new.kind == old.kind == "json_schema":
        comparison = _Comparison(resolve(new.text)[0], accepts)
        return Differences(comparison.changes(resolve(old.text)[0]), comparison.dropped_fields())
    return Differences(_other_texts(new, old, accepts), [])


def _other_texts(new: Source, old: Source, accepts: "_Acceptance") -> list[Change]:
    if new.kind == "choices":
        added = filter(accepts.only_by_new, read_choices(new.text))
        return [Change("", "this choice is new", choice) for choice in added]
    with contextlib.suppress(*_TOO_COMPLEX):
        if new.kind == "regex" and old.kind in ("regex", "choices"):
            wider = conjoin(conjunction_of(_as_schema(new)), conjunction_of(_as_schema(old), negated_by=""))
            if (text := example_of(wider, Simplifier(THOROUGH.branches))) is None:
                return []
            example = json.loads(text)
        else:
            example = shortest_text_of(compile_source(new, Options("llguidance")).grammar)
        if accepts.only_by_new(example):
            return [Change("", "the new version allows other texts", example)]
    return [Change("", "the new version allows other texts")]


def _as_schema(source: Source) -> Node:
    keywords = {"pattern": f"^(?:{source.text})$"} if source.kind == "regex" else {"enum": read_choices(source.text)}
    return Node("", {"type": ["string"], **keywords})


class _Acceptance:
    def __init__(self, new: Source, old: Source) -> None:
        self._new, self._old = validator_for(new), validator_for(old)

    def by_new(self, text: str) -> bool:
        return self._new.violation(text) is None

    def only_by_new(self, text: str) -> bool:
        return self.by_new(text) and self._old.violation(text) is not None


class _LooseFormats(Simplifier):
    """Lets a string break a format, such as `hostname`, although it has that format's pattern.

    A grammar negates a format by excluding its pattern. That misses the strings that only the validator rejects.
    """

    def cases(self, conjunction: Conjunction) -> list[Case]:
        return [self._loosened(case) for case in super().cases(conjunction)]

    @staticmethod
    def _loosened(case: Case) -> Case:
        def is_loose(form: Form) -> bool:
            return form.negated and form.keyword == "format" and not FORMATS[form.text].sufficient

        if not isinstance(case, Strings) or not any(map(is_loose, case.forms)):
            return case
        if near_misses := tuple(filter(case.admits, _NEAR_MISSES)):
            return Constants("string", near_misses)
        return replace(case, forms=tuple(form for form in case.forms if not is_loose(form)))


def _example(conjunction: Conjunction) -> str | None:
    """None only if no value satisfies the conjunction."""
    exact = example_of(conjunction, Simplifier(THOROUGH.branches))
    return exact or example_of(conjunction, _LooseFormats(THOROUGH.branches))


class _Comparison:
    def __init__(self, root: Node, accepts: _Acceptance) -> None:
        self._root = conjunction_of(root)
        self._accepts = accepts
        self._unreachable_places = 0
        self._simplifier = Simplifier(THOROUGH.branches)
        self._compared: set[tuple[Conjunction, Node]] = set()
        self._selectors: dict[object, Node] = {}
        self._dropped: dict[str, str] = {}
        self._kept: set[str] = set()

    def changes(self, old: Node) -> list[Change]:
        found: dict[Change, Change] = {}
        try:
            for change in self._compare(self._root, old, lambda node: node):
                key = change._replace(example=None)
                found[key] = found[key] if found.get(key, key).example else change
        except _TOO_COMPLEX:
            return [*found.values(), Change("", "other keywords still hold, since the schemas are too complex")]
        return list(found.values())

    def dropped_fields(self) -> list[DroppedField]:
        """Those that `changes` came across, and that no branch of the new schema has."""
        return [DroppedField(*each) for each in self._dropped.items() if each[0] not in self._kept]

    def _compare(self, new: Conjunction, old: Node, place: Place) -> Iterator[Change]:
        if (new, old) in self._compared or any(_same(each.node, old, set()) for each in new if not each.negated_by):
            return
        self._compared.add((new, old))
        unreachable = self._unreachable_places
        yield from self._keywords(new, old, place)
        if self._unreachable_places > unreachable:  # the same pair may occur again, where an answer can reach it
            self._compared.remove((new, old))

    def _keywords(self, new: Conjunction, old: Node, place: Place) -> Iterator[Change]:
        for keyword, value in old.keywords.items():
            if keyword in ("$ref", "$dynamicRef", "allOf"):
                for inner in value if keyword == "allOf" else [value]:
                    yield from self._compare(new, inner, place)
            elif keyword in ("anyOf", "oneOf"):
                yield from self._branches(new, old, keyword, place)
            elif keyword == "properties":
                self._note_dropped(new, old)
                yield from self._properties(new, value, place)
            elif keyword in ("items", "prefixItems"):
                yield from self._items(new, old, keyword, place)
            elif keyword == "required":
                for name in value:
                    alone = Node(old.pointer, {keyword: [name]})
                    yield from self._broken(new, alone, place, old.at(keyword), f"{_shown(name)} may now be missing")
            elif keyword == "additionalProperties" and "patternProperties" not in old.keywords:
                yield from self._other_members(new, old, place)
            elif keyword in EXTENSIONS:
                if weakening := EXTENSIONS[keyword].compare(old, new, self._simplifier.cases(new)):
                    description, promise, is_rejected, suspects = weakening
                    for change in self._broken(new, promise, place, old.at(keyword), description, is_rejected):
                        yield change._replace(example=change.example or self._example_among(suspects, place))
            elif keyword not in _READ_WITH_ANOTHER:
                yield from self._keyword(new, old, keyword, place)

    def _note_dropped(self, new: Conjunction, old: Node) -> None:
        if not (cases := self._cases(new, Objects)):
            return
        before = old.keywords["properties"]
        now = dict.fromkeys(
            name for case in cases for name in case.members if self._simplifier.cases(case.members[name])
        )
        added = " or ".join(_shown(name) for name in now if name not in before)
        renamed = f"; was it renamed to {added}?" if added else ""
        for name, schema in before.items():
            pointer = child_pointer(old.at("properties"), name)
            if name in now:
                self._kept.add(pointer)
            elif schema.written is not False and name not in old.keywords.get("required", ()):
                self._dropped[pointer] = f"the optional field {_shown(name)} is gone{renamed}"

    def _properties(self, new: Conjunction, properties: dict[str, Node], place: Place) -> Iterator[Change]:
        for case in self._cases(new, Objects):
            for name, old in properties.items():
                if name in case.members or _writes_other_keys(case) or case.matched_by(name):
                    yield from self._compare(case.member(name), old, _in_member(name, self._in_case(case, place)))

    def _other_members(self, new: Conjunction, old: Node, place: Place) -> Iterator[Change]:
        """Each key that is new gets a change of its own."""
        known = dict.fromkeys(old.keywords.get("properties", {}))
        named = {name: None for case in self._cases(new, Objects) for name in case.members if name not in known}
        keyword = "additionalProperties"
        others = old.keywords[keyword]
        for name in named:
            alone = Node(old.pointer, {"properties": {name: others}})
            yield from self._broken(new, alone, place, old.at(keyword), f"the key {_shown(name)} is new")
        # A schema that is no longer closed has dropped a promise, even if the model is not asked for other keys.
        cases = [
            each
            for each in self._cases(new, Objects)
            if others.written is False or _writes_other_keys(each) or each.patterns()
        ]
        if not all(_is_same_for_other_keys(case, others) for case in cases):
            alone = Node(old.pointer, {"properties": dict.fromkeys(known | named, ALWAYS), keyword: others})
            yield from self._broken(
                new, alone, place, old.at(keyword), "keys that it does not name are less restricted"
            )

    def _items(self, new: Conjunction, old: Node, keyword: str, place: Place) -> Iterator[Change]:
        prefix = old.keywords.get("prefixItems", [])
        for case in self._cases(new, Arrays):
            rest = range(len(prefix), max(len(prefix), len(case.prefix)) + 1)
            for index in rest if keyword == "items" else range(len(prefix)):
                inner = old.keywords["items"] if keyword == "items" else prefix[index]
                yield from self._compare(case.item(index), inner, _in_item(index, place))

    def _branches(self, new: Conjunction, old: Node, keyword: str, place: Place) -> Iterator[Change]:
        """Where a case of the new schema can match only one branch, the change is looked for inside that branch."""
        for case in self._simplifier.cases(new):
            selector = conjunction_of(self._selector(case))
            branches = [each for each in old.keywords[keyword] if self._may_match(selector, each)]
            if len(branches) == 1:
                yield from self._compare(conjoin(new, selector), branches[0], self._in_case(case, place))
            else:
                yield from self._keyword(conjoin(new, selector), old, keyword, self._in_case(case, place))

    def _may_match(self, selector: Conjunction, branch: Node) -> bool:
        cases = self._simplifier.cases(conjoin(selector, conjunction_of(branch)))
        return any(not isinstance(case, Objects) or all(self._simplifier.tags_of(case).values()) for case in cases)

    def _selector(self, case: Case) -> Node:
        """A schema for the case's type, and for the constant strings that tell it from other objects."""
        tags = self._simplifier.tags_of(case) if isinstance(case, Objects) else {}
        tags = {name: values for name, values in tags.items() if list(map(type, values)) == [str]}
        key = (case.kind, *tags.items())
        if key not in self._selectors:
            properties = {name: Node("", {"enum": list(values)}) for name, values in tags.items()}
            members = {"properties": properties, "required": list(properties)} if properties else {}
            self._selectors[key] = Node("", {"type": [case.kind], **members})
        return self._selectors[key]

    def _in_case(self, case: Case, place: Place) -> Place:
        return lambda node: place(Node("", {"allOf": [self._selector(case), node]}))

    def _keyword(self, new: Conjunction, old: Node, keyword: str, place: Place) -> Iterator[Change]:
        if all(_holds_for(case, old, keyword) for case in self._simplifier.cases(new)):
            return
        alone = _alone(old, keyword)
        if any(
            _same(_alone(each.node, keyword), alone, set())
            for each in new
            if keyword in each.node.keywords and not each.negated_by
        ):
            return
        yield from self._broken(new, alone, place, old.at(keyword), _description(old, keyword))

    def _broken(
        self, new: Conjunction, old: Node, place: Place, pointer: str, description: str, is_rejected: bool = True
    ) -> Iterator[Change]:
        """Yield the change if a value that `new` allows, in this place of an answer, can break `old`.

        With `is_rejected`, an example counts only if the old version's validator rejects it.
        """
        here = conjoin(new, conjunction_of(old, negated_by=pointer))
        if not self._simplifier.cases(here):
            return
        whole = conjoin(self._root, conjunction_of(place(Node("", {"not": old}))))
        try:
            text = _example(whole)
        except _TOO_COMPLEX:
            yield Change(pointer, description)
            return
        if text is None:
            self._unreachable_places += _example(here) is not None
        else:
            is_confirmed = self._accepts.only_by_new if is_rejected else self._accepts.by_new
            yield Change(pointer, description, text if is_confirmed(text) else None)

    def _example_among(self, suspects: Iterable[Node], place: Place) -> str | None:
        with contextlib.suppress(*_TOO_COMPLEX):
            for suspect in islice(suspects, _MAX_SUSPECTS):
                text = _example(conjoin(self._root, conjunction_of(place(suspect))))
                if text is not None and self._accepts.only_by_new(text):
                    return text
        return None

    def _cases(self, conjunction: Conjunction, kind: type[SomeCase]) -> list[SomeCase]:
        return [case for case in self._simplifier.cases(conjunction) if isinstance(case, kind)]


def _description(old: Node, keyword: str) -> str:
    value = old.keywords[keyword]
    if old.written is False:
        return "a value is now allowed here"
    if keyword in ("enum", "const"):
        return "a value that it does not list is now allowed"
    if keyword == "type":
        return f"the type may now be other than {' or '.join(value)}"
    is_simple = keyword in drafts.COUNTS | drafts.BOUNDS | {"pattern", "format"}
    if keyword in ("anyOf", "oneOf"):
        return "a value may now match none of its branches" + (", or several" if keyword == "oneOf" else "")
    return (
        f"an answer may now break `{keyword}: {_shown(value)}`" if is_simple else f"an answer may now break `{keyword}`"
    )


def _writes_other_keys(case: Objects) -> bool:
    """Otherwise the grammar allows only the keys that the schema names, or matches with a pattern."""
    return bool(case.writes_other_keys or not case.declared or case.size.least or case.requirements)


def _holds_for(case: Case, old: Node, keyword: str) -> bool:
    """The compiler could not prove these by finding no value that breaks them."""
    if keyword == "uniqueItems":
        return not isinstance(case, Arrays) or case.unique_at is not None
    if keyword == "multipleOf" and isinstance(case, Numbers):
        return any(not step.negated and step.size % Fraction(old.keywords[keyword]) == 0 for step in case.steps)
    return False


def _in_member(name: str, place: Place) -> Place:
    return lambda node: place(Node("", {"type": ["object"], "required": [name], "properties": {name: node}}))


def _in_item(index: int, place: Place) -> Place:
    return lambda node: place(
        Node("", {"type": ["array"], "minItems": index + 1, "prefixItems": [*[ALWAYS] * index, node]})
    )


def _is_same_for_other_keys(case: Objects, old: Node) -> bool:
    others = case.other_member(frozenset())
    return not case.patterns() and any(each.node is NEVER or _same(each.node, old, set()) for each in others)


def _alone(node: Node, keyword: str) -> Node:
    """A schema of one keyword, and of what its meaning depends on."""
    if keyword.startswith("unevaluated"):
        return node
    kept = {name: node.keywords[name] for name in (keyword, *_READ_TOGETHER.get(keyword, ())) if name in node.keywords}
    for name in ("properties", "patternProperties") if keyword == "additionalProperties" else ():
        kept[name] = dict.fromkeys(node.keywords.get(name, {}), ALWAYS)
    return Node(node.pointer, kept, older_names=node.older_names)


def _same(left: Any, right: Any, assumed: set[tuple[Node, Node]]) -> bool:
    """Whether two schemas have the same keywords throughout. Pairs in `assumed` are being compared further out."""
    if isinstance(left, Node) and isinstance(right, Node):
        if (left, right) in assumed:
            return True
        assumed.add((left, right))
        return _same(left.keywords, right.keywords, assumed)
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(_same(left[key], right[key], assumed) for key in left)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(
            _same(ours, theirs, assumed) for ours, theirs in zip(left, right, strict=True)
        )
    return bool(left == right) and isinstance(left, bool) == isinstance(right, bool)


def _shown(value: object) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str | list) else str(value)
