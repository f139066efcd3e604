"""Compiled grammars: built in isolation, and shared through memory and Redis."""
