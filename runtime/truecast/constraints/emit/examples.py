"""Finds a value that satisfies a conjunction, as the shortest text of its grammar."""

from truecast.constraints.cfg.analysis import prune
from truecast.constraints.cfg.recognizer import Recognizer
from truecast.constraints.cfg.rules import ROOT, Grammar
from truecast.constraints.emit.budget import CostBudget
from truecast.constraints.emit.context import EmitContext
from truecast.constraints.emit.languages import Languages
from truecast.constraints.emit.terminals.values import TerminalValues
from truecast.constraints.limits import UNLIMITED, TooComplexError
from truecast.constraints.options import JsonStyle
from truecast.constraints.schema.cases import Conjunction
from truecast.constraints.schema.simplify import Simplifier


def example_of(conjunction: Conjunction, simplifier: Simplifier) -> str | None:
    """None if there is no such value. The text may break a keyword that grammars leave to the validator.

    Raises TooComplexError.
    """
    grammar = grammar_of(conjunction, simplifier)
    return shortest_text_of(grammar) if grammar else None


def grammar_of(conjunction: Conjunction, simplifier: Simplifier) -> Grammar | None:
    """None if no value satisfies the conjunction. Raises TooComplexError."""
    for extra_keys in (False, True):
        style = JsonStyle("schema", indentation=False)
        context = EmitContext(simplifier, Languages(), CostBudget(UNLIMITED), UNLIMITED, style, extra_keys, True)
        grammar = prune(context.builder.finish((TerminalValues(context).rule(conjunction),)))
        if grammar.rules[ROOT]:
            return grammar
    return None


def shortest_text_of(grammar: Grammar) -> str:
    recognizer = Recognizer(grammar)
    if (text := recognizer.shortest_ending(recognizer.start)) is None:
        raise TooComplexError
    return text
