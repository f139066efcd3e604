"""A compiled grammar, the key under which it is cached, and the errors of compiling one."""

import hashlib
from dataclasses import dataclass
from enum import StrEnum
from importlib.metadata import version

import zstandard

from truecast.constraints.options import Backend
from truecast.grammars import limits
from truecast.grammars.vocabulary import Vocabulary


class Lifetime(StrEnum):
    SHARED = "shared"
    """Any request may use it, on any server."""

    REQUEST = "request"
    """Its quotes are narrowed to one request's text, so it never goes to Redis."""


@dataclass(frozen=True, slots=True)
class CompiledGrammar:
    """A grammar that an engine can load."""

    key: str
    backend: Backend
    text: str
    """EBNF for XGrammar, or Lark for llguidance."""

    compressed: bytes
    """What an engine loads, compressed with zstd: XGrammar's serialized form, or the Lark text."""

    lifetime: Lifetime = Lifetime.SHARED

    @property
    def load_seconds(self) -> float:
        """An estimate of how long an engine takes to load this grammar."""
        is_shared = self.lifetime is Lifetime.SHARED
        rate = limits.LOAD_BYTES_PER_SECOND[self.backend] if is_shared else limits.QUOTE_BYTES_PER_SECOND
        return zstandard.frame_content_size(self.compressed) / rate


def decompress(compressed: bytes) -> str:
    return zstandard.decompress(compressed).decode()


class GrammarKeys:
    """Names the grammars of one vocabulary. Two servers give a grammar the same key only if they can share it."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.scope = _digest(f"xgrammar {version('xgrammar')}\n{vocabulary.serialize().decode()}")

    def of(self, backend: Backend, text: str) -> str:
        return _digest(f"{self.scope} {backend}\n{text}")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


class GrammarError(ValueError):
    """A grammar is malformed or costs too much. The message is safe to show to the client."""


class TooCostlyError(GrammarError):
    """A grammar would slow other requests down."""

    def __str__(self) -> str:
        return f"{self.args[0]}; use fewer rules and shorter bounded repetitions, or split the schema"
