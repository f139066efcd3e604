"""Grammars: reading, simplifying, combining, recognizing, and writing them in the shapes that suit XGrammar."""

from truecast.constraints.ebnf.composition import combine
from truecast.constraints.ebnf.endings import shortest_ending
from truecast.constraints.ebnf.writer import literal

__all__ = ["combine", "literal", "shortest_ending"]
