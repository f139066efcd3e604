"""Log probabilities from TensorRT-LLM's Torch sampler, in the form of a Step."""

import heapq
import math
from collections.abc import Mapping, Sequence
from typing import Any

LISTED_TOKENS = 20
"""The most that the engine lists. It is always asked for these, since some releases list no sampled token beyond."""

UNLISTED = -9999.0
"""What OpenAI's API reports for a sampled token that is not among the likeliest twenty."""


def read(rows: Sequence[Mapping[int, Any]], tokens: Sequence[int], alternatives: int) -> list[dict[int, float]]:
    """One for each token, and one for the token that ended the answer if there is a further row."""
    logprobs = []
    for index, row in enumerate(rows):
        listed = {token: each.logprob for token, each in row.items() if each.logprob > -math.inf}
        sampled = {token: listed.get(token, UNLISTED) for token in tokens[index : index + 1]}
        logprobs.append(sampled | dict(heapq.nlargest(alternatives, listed.items(), key=lambda pair: pair[1])))
    return logprobs
