"""A fake model that picks random legal tokens, with a bias towards those that end the answer."""

import math
import os
import random

from tensorrt_llm.executor.messages import Logprob

END_CHANCE = float(os.environ.get("STAND_IN_END_CHANCE", "0.2"))


class Sampler:
    def __init__(self, sampler_type, tokens):
        """The type is None in a release that has one sampler."""
        self.native = sampler_type == "TRTLLMSampler"
        self._seeded = self.native or sampler_type is None
        self._size = len(tokens)
        self._closers = [tokens.index(text) for text in '"]},' if text in tokens]
        self._shared = random.Random(42)

    def generator(self, request):
        """Return the request's random generator. Greedy output depends only on the prompt. Seeds default to 0."""
        p = request.parameters
        unset = p.top_k is None and p.top_p is None and (self.native or p.temperature is None)
        if unset or p.top_k == 1 or p.temperature == 0:
            return random.Random(str(request.prompt))
        return random.Random(str((p.seed or 0, request.prompt))) if self._seeded else self._shared

    def logprobs(self, mask, count):
        """The likeliest tokens, padded with masked ones. The sampled token need not be among them."""
        assert not self.native and count <= 20
        legal = [token for token in range(self._size) if mask is None or mask[token // 32] >> (token % 32) & 1]
        listed = list(dict.fromkeys([*legal, *range(count)]))[:count]
        return {
            token: Logprob(-math.log(len(legal)) if token in legal else -math.inf, rank)
            for rank, token in enumerate(listed, 1)
        }

    def sample(self, generator, mask, end_id):
        """The mask is an array of 32-bit words, or None to allow everything."""
        if generator.random() < END_CHANCE:
            for token in (end_id, *self._closers):
                if mask is None or mask[token // 32] >> (token % 32) & 1:
                    return token
        if mask is None:
            token = generator.randrange(self._size - 1)
            return token + (token >= end_id)
        if self._size % 32:  # XGrammar may set the bits beyond the vocabulary, for which a model has no logits
            mask[self._size // 32] &= (1 << self._size % 32) - 1
        (words,) = mask.nonzero()
        if not len(words):
            raise RuntimeError("no token is legal, which ends every rank")
        word = int(words[generator.randrange(len(words))])
        bits = int(mask[word])
        return 32 * word + generator.choice([bit for bit in range(32) if bits >> bit & 1])
