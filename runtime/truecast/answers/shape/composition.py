"""Putting a grammar together from constraints, free text and literals."""

from collections.abc import Sequence

from cachetools import LRUCache, cached

from truecast.answers.limits import WORKER_CACHE_BYTES
from truecast.answers.shape.parts import ANY_OBJECT
from truecast.constraints import Constraint, text_through, text_without
from truecast.constraints.ebnf import combine, literal
from truecast.constraints.source import Source


class Composition:
    """Each method gives an EBNF expression for use in `rule` or `ebnf`."""

    literal = staticmethod(literal)

    def __init__(self) -> None:
        self.checked: list[str] = []
        self._names: dict[str, str] = {}
        self._rules: list[str] = []

    def constraint(self, source: Source, *, thorough: bool = False, label: str = "") -> str:
        """`label` goes before the pointer of each keyword that is left to the validator."""
        ebnf, checked, _ = _compiled(source, thorough)
        self.checked += [label + pointer for pointer in checked]
        return self._part(ebnf)

    def any_object(self, label: str) -> str:
        """In place of a schema that is left to the validator as a whole."""
        self.checked.append(label)
        return self.constraint(ANY_OBJECT)

    def text_without(self, delimiters: Sequence[str]) -> str:
        return self._part(text_without(delimiters))

    def text_through(self, delimiter: str) -> str:
        return self._part(text_through(delimiter))

    def rule(self, expression: str) -> str:
        name = f"rule{len(self._rules)}"
        self._rules.append(f"{name} ::= {expression}")
        return name

    def ebnf(self, root: str) -> str:
        parts = {name: ebnf for ebnf, name in self._names.items()}
        if root in parts:  # a lone constraint keeps the very grammar that `truecast check` shows
            return parts[root]
        return combine("\n".join([f"root ::= {root}", *self._rules]), parts)

    def _part(self, ebnf: str) -> str:
        return self._names.setdefault(ebnf, f"part{len(self._names)}")


def grammar_size(source: Source) -> int:
    return len(_compiled(source, False)[0])


# An agent sends the same tools again and again, in changing company.
@cached(LRUCache(WORKER_CACHE_BYTES, getsizeof=lambda entry: entry[2]))
def _compiled(source: Source, thorough: bool) -> tuple[str, tuple[str, ...], int]:
    constraint = Constraint.from_source(source, thorough=thorough)
    return constraint.ebnf, tuple(constraint.checked), 1024 + len(source.text) + len(constraint.ebnf)
