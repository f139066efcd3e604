"""Truecast: every successful answer matches its schema."""

from truecast.constraints import Constraint, ConstraintError

__all__ = ["Constraint", "ConstraintError"]
