"""What the grammar cache and an engine hand each other."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Vocabulary:
    """The engine's exact XGrammar TokenizerInfo, serialized. A grammar compiled for another one masks wrongly."""

    serialized: str


@dataclass(frozen=True, slots=True)
class CompiledGrammar:
    key: str
    """Covers the EBNF, the vocabulary and the XGrammar version."""

    ebnf: str

    compressed: bytes
    """XGrammar's serialized form, compressed with zstd."""
