"""Runs a grammar in the real XGrammar or llguidance, on a vocabulary of every byte and some tokens that span rules."""

import json

import numpy
import xgrammar

from truecast.constraints.llguidance.writer import HEADER
from truecast.grammars.backends import Backends, XGrammarParser, new_masks
from truecast.grammars.vocabulary import Vocabulary

BACKENDS = ("xgrammar", "llguidance")

_SPANNING = (
    """{"|":|":"|": |","|",|"}|"]|"},| "| {"| [|[]|{}|}]|]}|],|},{"|"""
    r""" true|null| null,|false}|10|007|99,|.5|0.| -|e-|1]|\"|\n|\u|00a|"""
    """ab|aa|ba|abc|a"|b":|"a| "b|,"a| a|日本|é"|é"""
)
TOKENS = [*(bytes([byte]) for byte in range(256)), *(token.encode() for token in _SPANNING.split("|"))]
END = len(TOKENS)

_BACKENDS = Backends(Vocabulary((*TOKENS, b""), (END,)))
_COMPILER = xgrammar.GrammarCompiler(_BACKENDS.tokenizer_info, max_threads=1, cache_enabled=False)
_CLOSERS = [TOKENS.index(closer) for closer in (b'"', b"}", b"]", b",")] + [END]


class Enforcer:
    def __init__(self, text):
        self._for_xgrammar = None if text.startswith(HEADER) else _COMPILER.compile_grammar(text)
        if self._for_xgrammar:
            self._new_parser = lambda: XGrammarParser(self._for_xgrammar)
        else:
            self._new_parser = _BACKENDS.load("llguidance", text).new_parser
        self._mask = new_masks(_BACKENDS.vocabulary)

    def writes(self, text):
        if self._for_xgrammar:  # it would not take NUL as a token
            matcher = xgrammar.GrammarMatcher(self._for_xgrammar)
            return matcher.accept_string(text) and matcher.accept_token(END)
        return all(map(self._new_parser().accept, [*(text.encode() if isinstance(text, str) else text), END]))

    def writes_value(self, value):
        """Return whether the grammar accepts `value`. Its compact, spaced and indented JSON must agree on that."""
        styles = ({}, {"separators": (",", ":")}, {"indent": 2})
        results = {self.writes(json.dumps(value, ensure_ascii=False, **style)) for style in styles}
        assert len(results) == 1, value
        return results.pop()

    def walk(self, random, *, prefer=(), steps=400, audit=False, keeps_unfinished=False):
        """Sample tokens from the masks, and return the text, or None if it has not ended after `steps` tokens.

        It fails at a dead end. With `audit`, it also fails if a mask and the parser disagree on any token.
        """
        matcher = self._new_parser()
        written = b""
        for step in range(steps):
            allowed = self._allowed(matcher)
            assert allowed, f"dead end after {written!r}"
            if audit:
                assert allowed == [token for token in range(END + 1) if _would_take(matcher, token)], written
            wanted = [token for token in prefer or _CLOSERS if token in allowed]
            is_eager = prefer or random.random() < 0.15 + step / 100
            ascii_only = [token for token in allowed if not 128 <= token < 256] if random.random() < 0.8 else []
            token = random.choice(wanted if wanted and is_eager else ascii_only or allowed)
            assert matcher.accept(token), f"the mask allows {token} after {written!r}, and the parser does not"
            if token == END:
                return written.decode()
            written += TOKENS[token]
        return written.decode(errors="ignore") if keeps_unfinished else None

    def _allowed(self, matcher):
        matcher.fill_mask(self._mask, 0)
        bits = numpy.unpackbits(self._mask.view(numpy.uint8), bitorder="little")
        return numpy.flatnonzero(bits[: END + 1]).tolist()


def _would_take(matcher, token):
    taken = matcher.accept(token)
    if taken:
        matcher.rollback(1)
    return taken


def repeats_a_key(text):
    """No grammar can prevent that for keys that the schema does not name."""
    repeats = []
    json.loads(text, object_pairs_hook=lambda pairs: repeats.append(len(dict(pairs)) < len(pairs)))
    return any(repeats)
