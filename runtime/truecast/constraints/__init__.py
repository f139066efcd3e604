"""Compiles constraints to EBNF for the engine, and validates finished answers.

A JSON Schema passes through `schema.resolve`, `schema.simplify`, `emit` and `xgrammar`, in that order. The `grammar`
package defines the structure that `emit` builds and `xgrammar` writes as text.
"""

from truecast.constraints.constraint import Constraint
from truecast.constraints.errors import ConstraintError

__all__ = ["Constraint", "ConstraintError"]
