"""The code that runs in a compiler process.

XGrammar is imported inside functions, so that the server can import this module without importing torch.
"""

import random
import re
from typing import Any

import zstandard

from truecast.constraints.options import Backend
from truecast.grammars import light_import, limits
from truecast.grammars.compaction import compact
from truecast.grammars.compiled import CompiledGrammar, GrammarError, GrammarKeys, TooCostlyError
from truecast.grammars.matcher import MaskFault, Matcher
from truecast.grammars.vocabulary import Vocabulary

_SOURCE_LOCATION = re.compile(r"\[[\d:]+\] \S+:\d+: (Check failed: \(.*?\) is false: )?")

_compiler: "Compiler"


class Compiler:
    def __init__(self, vocabulary: Vocabulary) -> None:
        import xgrammar

        from truecast.grammars.backends import Backends

        self._backends = Backends(vocabulary)
        self._keys = GrammarKeys(vocabulary)
        self._xgrammar = xgrammar.GrammarCompiler(
            self._backends.tokenizer_info, max_threads=1, cache_limit_bytes=limits.COMPILER_CACHE_BYTES
        )
        self._max_bytes = limits.MAX_SERIALIZED_BYTES * max(1, vocabulary.size / limits.REFERENCE_VOCABULARY)

    def compile(self, text: str, backend: Backend = "xgrammar") -> CompiledGrammar:
        """llguidance compiles nothing ahead, so its grammar is only tried out. Raises GrammarError."""
        from truecast.grammars.backends import XGrammarParser, new_masks

        if backend == "llguidance":
            parser, loaded = self._backends.load(backend, text).new_parser(), text.encode()
        else:
            grammar = self._compile(text)
            parser, loaded = XGrammarParser(grammar), compact(grammar.serialize_json())
        if len(loaded) > self._max_bytes:
            raise TooCostlyError(
                f"the grammar compiles to {len(loaded) / limits.MIB:.1f} MiB, "
                f"and loading more than {self._max_bytes / limits.MIB:.1f} MiB would stall other requests"
            )
        vocabulary = self._backends.vocabulary
        _check_by_random_walk(Matcher(parser, vocabulary), new_masks(vocabulary))
        return CompiledGrammar(self._keys.of(backend, text), backend, text, zstandard.compress(loaded))

    def _compile(self, ebnf: str) -> Any:
        try:
            ebnf.encode()
            return self._xgrammar.compile_grammar(ebnf)
        except UnicodeEncodeError:
            raise GrammarError("the grammar holds a lone surrogate, which is not text") from None
        except RuntimeError as error:
            cause = _SOURCE_LOCATION.sub("", str(error)).strip()[: limits.MAX_MESSAGE_LENGTH]
            raise GrammarError(f"the grammar does not compile: {cause}") from None


def initialize(vocabulary: Vocabulary) -> None:
    global _compiler
    light_import.import_xgrammar()
    _compiler = Compiler(vocabulary)


def compile_grammar(text: str, backend: Backend) -> bytes:
    """Return what an engine loads, compressed. Raises GrammarError."""
    return _compiler.compile(text, backend).compressed


def _check_by_random_walk(matcher: Matcher, masks: Any) -> None:
    """Feed a few random legal tokens to a matcher before any engine uses its grammar. Raises GrammarError.

    This finds the slow masks and dead ends that most answers would reach. The engines detect the rest while generating.
    """
    choices = random.Random(0)
    for _ in range(limits.RANDOM_WALK_TOKENS):
        if fault := matcher.fill_mask(masks):
            raise (TooCostlyError if fault is MaskFault.TOO_SLOW else GrammarError)(fault.value)
        word = int(choices.choice(masks[0].nonzero()[0]))
        bit = choices.choice([bit for bit in range(32) if int(masks[0, word]) >> bit & 1])
        if not matcher.accept([32 * word + bit]) or matcher.is_terminated:
            return
