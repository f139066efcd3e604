"""A short random walk through a new grammar, in the compiler process, before any engine has to take one.

An engine fills masks one request after another, so a slow mask slows the whole batch, and a state with no legal token
ends TensorRT-LLM. One walk cannot prove a grammar free of either, but it meets those that most answers would.
"""

import random
import time
from typing import Any

from truecast.grammars.errors import GrammarError, TooCostlyError
from truecast.grammars.limits import MAX_MASK_SECONDS, REHEARSED_TOKENS


def rehearse(grammar: Any) -> None:
    """Takes an xgrammar.CompiledGrammar. Raises GrammarError."""
    import xgrammar

    matcher = xgrammar.GrammarMatcher(grammar)
    bitmask = xgrammar.allocate_token_bitmask(1, grammar.tokenizer_info.vocab_size)
    words = bitmask.numpy()[0]
    choices = random.Random(0)
    deadline = time.thread_time() + REHEARSED_TOKENS * MAX_MASK_SECONDS
    for _ in range(REHEARSED_TOKENS):
        matcher.fill_next_token_bitmask(bitmask)
        if time.thread_time() > deadline:
            raise TooCostlyError(f"the grammar takes more than {MAX_MASK_SECONDS * 1000:g} ms for each token")
        if not words.any():
            raise GrammarError("the grammar leads to a point from which none of this model's tokens goes on")
        word = int(choices.choice(words.nonzero()[0]))
        bit = choices.choice([bit for bit in range(32) if int(words[word]) >> bit & 1])
        if not matcher.accept_token(32 * word + bit) or matcher.is_terminated():
            return
