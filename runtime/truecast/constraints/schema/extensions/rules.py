"""`x-rules`: expressions in CEL that must be true of a value, such as that an invoice's lines add up to its total."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import product
from typing import TYPE_CHECKING, Any

from truecast.constraints.automata.charset import require_unicode
from truecast.constraints.errors import ConstraintError
from truecast.constraints.limits import MAX_RULE_CHARACTERS, MAX_RULE_MESSAGE_CHARACTERS, MAX_RULE_STEPS, Budget
from truecast.constraints.schema.cases import ANY_OF_KIND, Case, Conjunction
from truecast.constraints.schema.extensions.extension import Extension, Weakening
from truecast.constraints.schema.nodes import Node

if TYPE_CHECKING:  # The library takes 0.3 s to load, so only a schema with rules imports it.
    from truecast.constraints.cel.evaluator import Failure
    from truecast.constraints.cel.parser import Tree

_EXAMPLE = 'Try [{"rule": "self.end >= self.start", "message": "the end is before the start"}].'
_NUMBER = re.compile(r"\b[0-9]{1,20}(?:\.[0-9]{1,20})?\b")
_NOT_NULL = Node("", {"not": Node("", {"type": ["null"]})})
_SELF = re.compile(r"\bself[ .\[)<>=!]")

_budget: ContextVar[Budget | None] = ContextVar("budget", default=None)


@dataclass(frozen=True)
class Rule:
    """Two rules are equal if they differ only in their message and their whitespace."""

    tree: "Tree"
    message: str = field(compare=False)
    text: str = field(compare=False)
    fields: frozenset[str] = field(compare=False)
    """The names of those that it reads, at any depth."""

    def failure(self, value: Any, budget: Budget, unfinished: Collection[int] = ()) -> "Failure | None":
        from truecast.constraints.cel.evaluator import failure_of

        return failure_of(self.tree, value, budget, unfinished)

    def describe(self, failure: "Failure") -> str:
        return f"{self.message} (the rule cannot be evaluated: {failure.error})" if failure.error else self.message


@contextmanager
def one_budget() -> Iterator[None]:
    """Within this block, all rules share the steps of one answer. If those ran out, its end raises TooComplexError.

    An error in the library's callback would only count as a broken rule, which `not` and `if` can turn into a success.
    """
    token = _budget.set(budget := Budget(MAX_RULE_STEPS))
    try:
        yield
    finally:
        _budget.reset(token)
        budget.spend(0)


class Rules(Extension):
    name = "x-rules"
    kinds = tuple(kind for kind in ANY_OF_KIND if kind != "null")
    instruction = f'Each "rule" in "{name}" must be true, where `self` is the value that its schema describes.'

    def resembles(self, value: Any) -> bool:
        first = value[0] if value and isinstance(value, list) else value
        return "rule" in first if isinstance(first, dict) else isinstance(first, str) and bool(_SELF.search(first))

    def check_size(self, values: list[Any]) -> None:
        entries = [each for value in values if isinstance(value, list) for each in value if isinstance(each, dict)]
        if sum(len(str(each.get("rule"))) for each in entries) > MAX_RULE_CHARACTERS:
            raise ConstraintError(f"the schema's rules have more than {MAX_RULE_CHARACTERS:,} characters in all")

    def check(self, value: Any, node: Node) -> tuple[Rule, ...] | None:
        if not isinstance(value, list):
            raise ConstraintError(f"`{self.name}` must be a list", hint=_EXAMPLE)
        rules = []
        for index, entry in enumerate(value):
            try:
                rules.append(_read(entry, node))
            except ConstraintError as error:
                raise ConstraintError(error.reason, f"{node.at(self.name)}/{index}", error.hint) from None
        return tuple(rules) or None

    def validate(self, value: tuple[Rule, ...], instance: Any) -> str | None:
        budget = _budget.get() or Budget(MAX_RULE_STEPS)
        for rule in value:
            if failure := rule.failure(instance, budget):
                return f"breaks a rule: {rule.describe(failure)}"
        return None

    def compare(self, old: Node, new: Conjunction, cases: list[Case]) -> Weakening | None:
        """A rule is kept only if it is repeated. Whether one rule implies another cannot be decided."""
        by_pointer = dict(self._rules_in([each.node for each in new if not each.negated_by]))
        kept = [
            {rule for pointer in case.checked for rule in by_pointer.get(pointer, ())}
            for case in cases
            if case.kind in self.kinds
        ]
        if not (lost := tuple(rule for rule in old.keywords[self.name] if not all(rule in each for each in kept))):
            return None
        shown = " and ".join(f"`{rule.text}`" for rule in lost)
        return Weakening(
            f"an answer may now break {shown}", Node(old.pointer, {self.name: lost}), suspects=_suspects(lost, old)
        )

    def _rules_in(self, nodes: Collection[Node]) -> Iterator[tuple[str, tuple[Rule, ...]]]:
        for node in nodes:
            yield node.at(self.name), node.keywords.get(self.name, ())
            yield from self._rules_in(list(node.applied_in_place()))


def _suspects(rules: Collection[Rule], node: Node) -> Iterator[Node]:
    """In the shortest value, all numbers are 0 and all dates are equal. Each of these changes one field of it."""
    for rule in rules:
        literals = [Decimal(0), *map(Decimal, _NUMBER.findall(rule.text))]
        numbers = dict.fromkeys(each + step for each in literals for step in (1, 0, -1))
        values = [
            Node("", {"type": ["string"], "pattern": "^[2-9]"}),
            *(Node("", {"const": each}) for each in (*numbers, True)),
        ]
        names = [name for name in node.keywords.get("properties", ()) if name in rule.fields]
        if not names:
            yield from values
        for value, name in product(values, names):
            members = dict.fromkeys(names, _NOT_NULL) | {name: value}
            yield Node("", {"type": ["object"], "required": names, "properties": members})


def _read(entry: Any, node: Node) -> Rule:
    from truecast.constraints.cel.checker import check
    from truecast.constraints.cel.parser import parse

    if not isinstance(entry, dict) or not isinstance(text := entry.get("rule"), str):
        raise ConstraintError("a rule must be an object with the string `rule`", hint=_EXAMPLE)
    if unknown := sorted(entry.keys() - {"rule", "message"}):
        raise ConstraintError(f"a rule has only `rule` and `message`, not `{unknown[0][:64]}`")
    if not isinstance(message := entry.get("message", ""), str) or len(message) > MAX_RULE_MESSAGE_CHARACTERS:
        raise ConstraintError(f"`message` must be a string of at most {MAX_RULE_MESSAGE_CHARACTERS:,} characters")
    require_unicode(text + message)
    tree, on_one_line = parse(text), " ".join(text.split())
    return Rule(tree, message or on_one_line, on_one_line, check(tree, node))
