"""What the tests of the grammar cache share."""

import functools

import xgrammar

from truecast.grammars.compiled import CompiledGrammar, Vocabulary
from truecast.grammars.compiler import Compiler
from truecast.grammars.keys import GrammarKeys
from truecast.grammars.loading import LoadedGrammars

BYTES = [bytes([byte]) for byte in range(256)]


def tokenizer_info(tokens=BYTES, stop=256):
    return xgrammar.TokenizerInfo([*tokens, b"<end>", b"<other>"], stop_token_ids=[stop])


TOKENIZER_INFO = tokenizer_info()
VOCABULARY = Vocabulary(TOKENIZER_INFO.serialize_json())

_compiler = functools.cache(Compiler)


def compile_here(vocabulary, ebnf):
    return CompiledGrammar(GrammarKeys(vocabulary).of(ebnf), ebnf, _compiler(vocabulary).compile(ebnf))


def accepts(grammar, text):
    matcher = xgrammar.GrammarMatcher(LoadedGrammars(TOKENIZER_INFO).get(grammar))
    return matcher.accept_string(text) and matcher.accept_token(256)
