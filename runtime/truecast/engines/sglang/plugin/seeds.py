"""Makes a seed's answer independent of the other requests in its batch.

SGLang draws a seeded number for each token. But if any request of the batch has top_k, top_p or min_p, or is greedy, it
sorts all rows first, and gives those numbers to the places in that order.
"""

from typing import Any

import torch
from sglang.srt.layers import sampler


def install() -> None:
    original = sampler.top_k_top_p_min_p_sampling_from_probs_torch

    def sample(probabilities: torch.Tensor, *arguments: Any, **options: Any) -> Any:
        *limits, seeds, positions = arguments
        if seeds is None:
            return original(probabilities, *arguments, **options)
        ordered, tokens = probabilities.sort(dim=1, descending=True)
        sampler.top_k_top_p_min_p_filter_sorted_probs_torch(ordered, *limits)
        return sampler.sampling_from_probs_torch(
            torch.empty_like(ordered).scatter_(1, tokens, ordered), seeds, positions
        )

    sampler.top_k_top_p_min_p_sampling_from_probs_torch = sample
