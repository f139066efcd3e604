"""The second stage: removes the combinators. The cases of each value are computed when they are first needed."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, combinations

from truecast.constraints.limits import MAX_NEGATION_STEPS, MAX_SIMPLIFY_STEPS, Budget
from truecast.constraints.schema.cases import (
    ANY_OF_KIND,
    ANYTHING,
    Arrays,
    Case,
    Conjunct,
    Conjunction,
    Constants,
    Objects,
    Scalar,
    with_checked,
)
from truecast.constraints.schema.keywords import constant_cases, forbidding, own_cases, requiring
from truecast.constraints.schema.nodes import ALWAYS, Node
from truecast.constraints.schema.unevaluated import UNEVALUATED, with_unevaluated
from truecast.constraints.schema.unions import TooManyCasesError, product, require_few, union
from truecast.constraints.schema.violations import own_violations

Tags = dict[str | None, frozenset[Scalar]]
"""The constants that a case allows for each required key, or under None for the value itself."""

# Combinators without negation come first. They narrow the cases, which makes the later negations cheaper.
_WITHOUT_NEGATION = ("enum", "const", "$ref", "$dynamicRef", "allOf", "anyOf")
_COMBINATORS = (*_WITHOUT_NEGATION, "oneOf", "if", "not", "dependentRequired", "dependentSchemas")
_NOT_OBJECTS = [case for case in ANYTHING if case.kind != "object"]
_MAX_PROBE_DEPTH = 6


class Simplifier:
    def __init__(self, branches: int, *, negate: bool = True) -> None:
        """If `negate` is false, every keyword that needs a subschema to fail is left to the validator."""
        self.budget = Budget(MAX_SIMPLIFY_STEPS)
        self.has_split = False
        """Whether a combinator has multiplied cases, so that a lower limit might give a smaller grammar."""
        self.is_minimal = not negate
        self._branches = branches
        self._negation_steps = MAX_NEGATION_STEPS if negate else 0
        self._of_conjunction: dict[Conjunction, list[Case]] = {(): ANYTHING}
        self._of_node: dict[tuple[Node, bool], list[Case]] = {}
        self._failing: dict[tuple[Node, str], list[Case]] = {}
        self._empty: dict[Conjunction, bool] = {}
        self._tags: dict[Case, Tags] = {}
        self._probing: set[Conjunction] = set()
        self._probe_depth = 0

    def cases(self, conjunction: Conjunction) -> list[Case]:
        if conjunction not in self._of_conjunction:
            self.budget.spend()
            cases = ANYTHING
            for node, negated_by in sorted(conjunction, key=lambda conjunct: conjunct.negated_by is not None):
                try:
                    if negated_by is None:
                        cases = self._intersect(cases, self._matching(node))
                    else:
                        cases = [] if Conjunct(node) in conjunction else self._without(cases, node, negated_by)
                except TooManyCasesError:
                    cases = _left_to_validator(cases, node.pointer if negated_by is None else negated_by)
            self._of_conjunction[conjunction] = cases
        return self._of_conjunction[conjunction]

    def _intersect(self, left: list[Case], right: list[Case]) -> list[Case]:
        if left is ANYTHING:
            return right
        cases = product(left, right, self._branches, self.budget)
        self.has_split |= any(sum(isinstance(case, kind) for case in cases) > 1 for kind in (Objects, Arrays))
        return cases

    def _matching(self, node: Node, annotated: bool = False) -> list[Case]:
        """Return the cases that match `node`.

        With `annotated`, each case records all the keys and items that were evaluated. That needs more cases.
        """
        if (node, annotated) not in self._of_node:
            closes = any(keyword in node.keywords for keyword in UNEVALUATED)
            cases = own_cases(node)
            for keyword in filter(node.keywords.__contains__, _COMBINATORS):
                try:
                    cases = self._apply(cases, node, keyword, annotated or closes)
                except TooManyCasesError:
                    cases = _left_to_validator(cases, node.at(keyword), opens=keyword != "not")
            self._of_node[node, annotated] = [with_unevaluated(case, node) for case in cases] if closes else cases
        return self._of_node[node, annotated]

    def _apply(self, cases: list[Case], node: Node, keyword: str, annotated: bool) -> list[Case]:
        value, pointer, order = node.keywords[keyword], node.at(keyword), list(node.keywords)
        comes_first = "properties" in order and order.index(keyword) < order.index("properties")
        join = annotated and keyword == "anyOf"

        def narrowed(cases: list[Case], inner: Node) -> list[Case]:
            theirs = self._matching(inner, annotated)
            met = self._intersect(cases, theirs)
            return [_with_own_keys_last(case, node) for case in met] if comes_first else met

        match keyword:
            case "enum" | "const":
                return self._intersect(cases, constant_cases(value if keyword == "enum" else [value], pointer))
            case "$ref" | "$dynamicRef" | "allOf":
                for inner in value if keyword == "allOf" else [value]:
                    cases = narrowed(cases, inner)
                return cases
            case "anyOf" if join:
                found: list[Case] = []
                for inner in value:
                    found = self._within_limit(
                        [*found, *filter(self._may_hold, narrowed([*cases, *found], inner))], len(value)
                    )
                return found
            case "anyOf":
                options = [narrowed(cases, inner) for inner in value]
                return self._within_limit(union(chain(*options)), sum(len(self._matching(inner)) for inner in value))
            case "oneOf":
                return self._exactly_one([narrowed(cases, inner) for inner in value], value, pointer)
            case "not":
                return self._without(cases, value, pointer)
            case "if":
                return self._conditional(cases, node, narrowed, annotated)
            case _:
                return self._dependent(cases, value, narrowed)

    def _within_limit(self, cases: list[Case], given: int) -> list[Case]:
        require_few(cases, self._branches + given)
        return cases

    def _conditional(
        self, cases: list[Case], node: Node, narrowed: Callable[[list[Case], Node], list[Case]], annotated: bool
    ) -> list[Case]:
        condition, then, otherwise = (node.keywords.get(keyword, ALWAYS) for keyword in ("if", "then", "else"))
        if then is otherwise and not annotated:
            return cases
        met = list(filter(self._may_hold, self._intersect(cases, self._matching(condition, annotated))))
        unmet = self._without(cases, condition, node.at("if"))
        return self._within_limit(union([*narrowed(met, then), *narrowed(unmet, otherwise)]), len(cases))

    def _dependent(
        self,
        cases: list[Case],
        dependencies: dict[str, list[str] | Node],
        narrowed: Callable[[list[Case], Node], list[Case]],
    ) -> list[Case]:
        for name, needed in dependencies.items():
            present = self._intersect(cases, [requiring(name)])
            present = (
                narrowed(present, needed)
                if isinstance(needed, Node)
                else self._intersect(present, [requiring(*needed)])
            )
            cases = self._within_limit(
                [*self._intersect(cases, [forbidding(name), *_NOT_OBJECTS]), *present], len(cases)
            )
        return cases

    def _exactly_one(self, options: list[list[Case]], branches: list[Node], pointer: str) -> list[Case]:
        given = sum(len(self._matching(branch)) for branch in branches)
        self._within_limit(list(chain(*options)), given)
        if self.are_discriminated(options):
            return union(chain(*options))
        result: list[Case] = []
        for index, cases in enumerate(options):
            try:
                alone = cases
                for other in branches[:index] + branches[index + 1 :]:
                    alone = self._without(alone, other, pointer)
                result = self._within_limit(result + alone, given)
            except TooManyCasesError:
                result += _left_to_validator(cases, pointer, opens=False)
        return union(result)

    def are_discriminated(self, options: Sequence[Sequence[Case]]) -> bool:
        """Return whether the branches of a `oneOf` clearly exclude each other. This takes linear time.

        They do if any two differ in JSON type, in their constants, or in the constants of a common required key.
        """
        for kind in ANY_OF_KIND:
            owners = [(index, case) for index, cases in enumerate(options) for case in cases if case.kind == kind]
            if len({index for index, _ in owners}) < 2:
                continue
            tagged = [(index, self.tags_of(case)) for index, case in owners]
            if not any(_discriminates(key, tagged) for key in tagged[0][1]):
                return False
        return True

    def tags_of(self, case: Case) -> Tags:
        if isinstance(case, Constants):
            return {None: frozenset(case.values)}
        if case not in self._tags and isinstance(case, Objects):
            tags: Tags = {}
            for name in case.required:
                inner = self._probe(case.members[name])
                constants = [each.values for each in inner if isinstance(each, Constants)]
                if len(constants) == len(inner):
                    tags[name] = frozenset(chain(*constants))
            self._tags[case] = tags
        return self._tags.get(case, {})

    def _without(self, cases: list[Case], node: Node, cause: str) -> list[Case]:
        """Return the part of `cases` that fails `node`."""
        result: list[Case] = []
        for case in cases:
            if self._negation_steps <= 0:
                raise TooManyCasesError
            before = self.budget.left
            self.budget.spend()
            try:
                if any(map(self._may_hold, self._intersect([case], self._matching(node)))):
                    result += filter(self._may_hold, self._intersect([case], self._violating(node, cause)))
                else:
                    result.append(case)
            finally:
                self._negation_steps -= before - self.budget.left
            self._within_limit(result, len(cases))
        return union(result)

    def _violating(self, node: Node, cause: str) -> list[Case]:
        if (node, cause) not in self._failing:
            cases = union(chain(own_violations(node, cause), *self._failed_combinators(node, cause)))
            self.budget.spend(len(cases))
            self._failing[node, cause] = cases
        return self._failing[node, cause]

    def _failed_combinators(self, node: Node, cause: str) -> Iterator[list[Case]]:
        keywords = node.keywords
        for inner in [*keywords.get("allOf", ()), *filter(None, map(keywords.get, ("$ref", "$dynamicRef")))]:
            yield self._violating(inner, cause)
        for keyword in filter(keywords.__contains__, ("anyOf", "oneOf")):
            cases = ANYTHING
            for inner in keywords[keyword]:
                cases = self._without(cases, inner, cause)
            yield cases
        for first, second in combinations(keywords.get("oneOf", ()), 2):
            self.budget.spend()
            yield _unannotated(filter(self._may_hold, self._intersect(self._matching(first), self._matching(second))))
        if "not" in keywords:
            yield _unannotated(self._matching(keywords["not"]))
        if "if" in keywords:
            yield _unannotated(self._without(self._matching(keywords["if"]), keywords.get("then", ALWAYS), cause))
            yield self._without(self._violating(keywords["if"], cause), keywords.get("else", ALWAYS), cause)
        for name, inner in keywords.get("dependentSchemas", {}).items():
            yield self._without([requiring(name)], inner, cause)

    def _may_hold(self, case: Case) -> bool:
        """Return False only if the case certainly has no value. Other empty cases are pruned from the grammar later."""
        if isinstance(case, Objects):
            return not any(self._is_empty(case.members[name]) for name in case.required)
        if isinstance(case, Arrays):
            needed = min(case.length.least, len(case.prefix) + 1)
            return not any(self._is_empty(case.item(index)) for index in range(needed))
        return True

    def _is_empty(self, conjunction: Conjunction) -> bool:
        if conjunction not in self._empty:
            if self._probe_depth >= _MAX_PROBE_DEPTH:
                return False
            self._empty[conjunction] = False  # a recursive schema reads this before the result is known
            cases = self._probe(conjunction)
            self._probe_depth += 1
            try:
                self._empty[conjunction] = not any(map(self._may_hold, cases))
            finally:
                self._probe_depth -= 1
        return self._empty[conjunction]

    def _probe(self, conjunction: Conjunction) -> list[Case]:
        """Return the cases of an item or member, or ANYTHING if computing them would recurse too deeply."""
        if self._probe_depth >= _MAX_PROBE_DEPTH or conjunction in self._probing:
            return self._of_conjunction.get(conjunction, ANYTHING)
        self._probe_depth += 1
        self._probing.add(conjunction)
        try:
            return self.cases(conjunction)
        finally:
            self._probe_depth -= 1
            self._probing.remove(conjunction)


def _discriminates(key: str | None, tagged: list[tuple[int, Tags]]) -> bool:
    owners: dict[Scalar, int] = {}
    return all(
        key in tags and all(owners.setdefault(value, index) == index for value in tags[key]) for index, tags in tagged
    )


def _left_to_validator(cases: list[Case], pointer: str, *, opens: bool = True) -> list[Case]:
    """Mark a keyword as `checked`. It may name keys, so with `opens` the objects may then have other keys."""
    cases = [with_checked(case, pointer) for case in cases]
    return [replace(case, writes_other_keys=True) if opens and isinstance(case, Objects) else case for case in cases]


def _with_own_keys_last(case: Case, node: Node) -> Case:
    """Move the node's own keys last. This keeps the document's order when a combinator comes before `properties`."""
    if not isinstance(case, Objects):
        return case
    return replace(case, declared=tuple(sorted(case.declared, key=node.keywords["properties"].__contains__)))


def _unannotated(cases: Iterable[Case]) -> list[Case]:
    """Clear what the cases evaluated. A subschema that fails evaluates nothing, even if parts of it match."""
    return [
        replace(case, evaluated=Objects().evaluated)
        if isinstance(case, Objects)
        else replace(case, evaluated=0)
        if isinstance(case, Arrays)
        else case
        for case in cases
    ]
