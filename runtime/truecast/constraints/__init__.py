"""Constraints on an answer: compiled to EBNF for the engine, and validated independently of it.

A JSON Schema passes through `schema.resolve`, `schema.simplify`, `emit` and `ebnf`, in that order.
"""

from truecast.constraints.constraint import Constraint
from truecast.constraints.errors import ConstraintError
from truecast.constraints.text import text_through, text_without

__all__ = ["Constraint", "ConstraintError", "text_through", "text_without"]
