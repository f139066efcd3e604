"""A short random walk through a new grammar, in the compiler process, before any engine has to take one.

It meets the slow masks and the dead ends that most answers would. The engines watch for those that it misses.
"""

import random
from typing import Any

from truecast.grammars.errors import GrammarError, TooCostlyError
from truecast.grammars.limits import REHEARSED_TOKENS
from truecast.grammars.mask_watch import DEAD_END, TOO_SLOW, MaskWatch


def rehearse(grammar: Any) -> None:
    """Takes an xgrammar.CompiledGrammar. Raises GrammarError."""
    import xgrammar

    matcher = xgrammar.GrammarMatcher(grammar)
    bitmask = xgrammar.allocate_token_bitmask(1, grammar.tokenizer_info.vocab_size)
    words = bitmask.numpy()[0]
    choices = random.Random(0)
    watch = MaskWatch()
    for _ in range(REHEARSED_TOKENS):
        with watch.timing():
            matcher.fill_next_token_bitmask(bitmask)
        if watch.too_slow:
            raise TooCostlyError(TOO_SLOW)
        if not words.any():
            raise GrammarError(DEAD_END)
        word = int(choices.choice(words.nonzero()[0]))
        bit = choices.choice([bit for bit in range(32) if int(words[word]) >> bit & 1])
        if not matcher.accept_token(32 * word + bit) or matcher.is_terminated():
            return
