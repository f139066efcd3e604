"""All that the compiler, the validator and `truecast check` need to know about a keyword of ours."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar, NamedTuple

from truecast.constraints.schema.cases import ANY_OF_KIND, Case, Conjunction, with_checked
from truecast.constraints.schema.nodes import Node
from truecast.constraints.source import Source


class Weakening(NamedTuple):
    """How a new version of a schema may have stopped keeping the promise of an old version's keyword."""

    description: str
    promise: Node
    """A value that breaks this schema is an example."""

    validator_confirms: bool = True
    """Whether the old version's validator can be expected to reject that example."""

    suspects: Iterable[Node] = ()
    """Schemas whose values may be examples. They help where a grammar cannot express what breaks the promise."""


class Extension(ABC):
    """With only `check` and `validate`, a keyword is enforced by the validator, and listed as checked."""

    name: ClassVar[str]
    kinds: ClassVar[tuple[str, ...]] = tuple(ANY_OF_KIND)
    """The JSON types that it says something about. Values of other types always satisfy it."""

    instruction: ClassVar[str] = ""
    """What the prompt tells the model about it."""

    @classmethod
    def may_be_in(cls, source: Source) -> bool:
        """A quick test, which is true for every schema that has the keyword."""
        return source.kind == "json_schema" and f'"{cls.name}"' in source.text

    def resembles(self, value: Any) -> bool:
        """Whether a keyword with a similar name and this value was meant as this one, and is not someone else's."""
        return True

    def check_size(self, values: list[Any]) -> None:  # noqa: B027
        """Raise ConstraintError if the keyword's values, all over one schema, are too much to check."""

    @abstractmethod
    def check(self, value: Any, node: Node) -> Any:
        """Return the keyword's value in the form that the other methods want, or None if it asks for nothing.

        The rest of the schema is resolved by now. Raises ConstraintError, to which the caller adds the pointer.
        """

    def compile(self, case: Case, node: Node) -> Case:
        """Narrow one of the node's cases to the values that satisfy the keyword, as far as a grammar can."""
        return with_checked(case, node.at(self.name))

    def compile_negated(self, anything: Case, node: Node, cause: str) -> Case:
        """Narrow the case for all values of a type to those that break it. `cause` points to the `not` or `oneOf`."""
        return with_checked(anything, cause)

    @abstractmethod
    def validate(self, value: Any, instance: Any) -> str | None:
        """Return what is wrong with a part of the answer, as the rest of a sentence about it, or None."""

    def cost(self, value: Any) -> float:
        """The most steps that `validate` takes for each character. Without a bound, it runs in a worker process."""
        return math.inf

    def advise(self, node: Node) -> Iterable[tuple[str, str]]:
        """Return a code and a message for each use that is legal, but likely to give worse answers."""
        return ()

    def compare(self, old: Node, new: Conjunction, cases: list[Case]) -> Weakening | None:
        """Return None if `new`, whose cases are given, is sure to keep what the keyword promised in `old`."""
        value = old.keywords[self.name]
        if any(each.node.keywords.get(self.name) == value for each in new if not each.negated_by):
            return None
        return Weakening(f"an answer may now break `{self.name}`", Node(old.pointer, {self.name: value}))
