"""The third stage: from the cases of a schema to the rules of a grammar."""

from truecast.constraints.emit.planning import compile_schema

__all__ = ["compile_schema"]
