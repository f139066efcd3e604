"""What runs in a compiler process. Only that process imports XGrammar, which brings torch with it."""

import re
from typing import Any

import zstandard

from truecast.grammars import limits
from truecast.grammars.compiled import Vocabulary
from truecast.grammars.errors import GrammarError, TooCostlyError
from truecast.grammars.rehearsal import rehearse
from truecast.grammars.slimming import slim

_SOURCE_LOCATION = re.compile(r"\[[\d:]+\] \S+:\d+: (Check failed: \(.*?\) is false: )?")
_MAX_MESSAGE_LENGTH = 300

_compiler: "Compiler"


class Compiler:
    def __init__(self, vocabulary: Vocabulary) -> None:
        import xgrammar

        info = xgrammar.TokenizerInfo.deserialize_json(vocabulary.serialized)
        self._xgrammar = xgrammar.GrammarCompiler(info, max_threads=1, cache_limit_bytes=limits.COMPILER_CACHE_BYTES)
        self._max_bytes = limits.MAX_SERIALIZED_BYTES * max(1, info.vocab_size / limits.REFERENCE_VOCABULARY)

    def compile(self, ebnf: str) -> bytes:
        grammar = self._compile(ebnf)
        serialized = slim(grammar.serialize_json())
        if len(serialized) > self._max_bytes:
            raise TooCostlyError(
                f"the grammar compiles to {len(serialized) / limits.MIB:.1f} MiB, "
                f"and loading more than {self._max_bytes / limits.MIB:.1f} MiB would stall other requests"
            )
        rehearse(grammar)
        return zstandard.compress(serialized)

    def _compile(self, ebnf: str) -> Any:
        try:
            ebnf.encode()
            return self._xgrammar.compile_grammar(ebnf)
        except UnicodeEncodeError:
            raise GrammarError("the grammar holds a lone surrogate, which is not text") from None
        except RuntimeError as error:
            cause = _SOURCE_LOCATION.sub("", str(error)).strip()[:_MAX_MESSAGE_LENGTH]
            raise GrammarError(f"the grammar does not compile: {cause}") from None


def initialize(vocabulary: Vocabulary) -> None:
    global _compiler
    _compiler = Compiler(vocabulary)


def compile_grammar(ebnf: str) -> bytes:
    """XGrammar's serialized form, compressed. Raises GrammarError."""
    return _compiler.compile(ebnf)
