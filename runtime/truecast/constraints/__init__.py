"""Constraints on an answer: compiled to EBNF for the engine, and validated independently of it."""
