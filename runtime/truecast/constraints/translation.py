"""The compiler's result: a Source, translated into a Grammar that suits one backend."""

from dataclasses import dataclass
from functools import cached_property

from truecast.constraints.cfg.analysis import shortest_derivations
from truecast.constraints.cfg.rules import ROOT, Grammar
from truecast.constraints.errors import ConstraintError
from truecast.constraints.limits import MAX_SHORTEST_ANSWER_BYTES
from truecast.constraints.llguidance.writer import write_lark
from truecast.constraints.options import Backend
from truecast.constraints.shapes import Shapes
from truecast.constraints.xgrammar.cost import Cost
from truecast.constraints.xgrammar.writer import write_ebnf


@dataclass(frozen=True)
class Translation:
    backend: Backend
    grammar: Grammar
    checked: tuple[str, ...]
    """The JSON pointers of the keywords that the grammar leaves to the validator."""

    cost: Cost = Cost()  # noqa: RUF009
    """What compiling it costs XGrammar. llguidance compiles nothing ahead."""

    shapes: Shapes | None = None
    """It is set if the grammar's texts are valid only in their plain form."""

    @cached_property
    def text(self) -> str:
        """The grammar as its backend takes it. Raises ConstraintError if that is too long."""
        return write_ebnf(self.grammar) if self.backend == "xgrammar" else write_lark(self.grammar)


def require_an_answer(grammar: Grammar) -> None:
    """Raise ConstraintError unless the grammar has a text that a model could write."""
    shortest = shortest_derivations(grammar).get(ROOT)
    if shortest is None:
        raise ConstraintError("no text satisfies the constraint", hint="Every recursion needs a base case.")
    if shortest[0] > MAX_SHORTEST_ANSWER_BYTES:
        raise ConstraintError(
            f"the shortest answer is longer than {MAX_SHORTEST_ANSWER_BYTES:,} bytes", hint="Lower the minimum counts."
        )
