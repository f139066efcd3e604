"""What an engine tells the server about each mask, so that the server can see where the grammar overruled the model."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

REPORTED_TOKENS = 8


class MaskReport(NamedTuple):
    """What the model wanted at one token of an answer.

    Every figure is a log probability of the model alone: before the mask, the temperature and any penalty.
    """

    log_kept: float
    """Of all the tokens that the mask allows."""

    logprob: float
    """Of the sampled token."""

    favourites: Mapping[int, float]
    """The likeliest tokens, allowed or not, in falling order."""

    allowed: Mapping[int, float]
    """The likeliest tokens that the mask allows, in falling order. If there is one only, the grammar forced it."""

    @property
    def kept(self) -> float:
        """The share of the model's probability that the mask kept."""
        return math.exp(self.log_kept)

    @property
    def refused(self) -> dict[int, float]:
        """The favourites that the mask forbids."""
        # An allowed favourite can miss its place among the allowed only by a tie with the last of them.
        last = min(self.allowed.values()) if len(self.allowed) == REPORTED_TOKENS else None
        return {token: score for token, score in self.favourites.items() if token not in self.allowed and score != last}

    @classmethod
    def from_row(cls, row: Sequence[float], logit: float) -> Self:
        """Reads a row of `mask_scores.after_mask`, given the sampled token's logit."""
        before, after = row[: len(row) // 2], row[len(row) // 2 :]
        total = before[0]
        return cls(min(after[0] - total, 0.0), logit - total, _likeliest(before, total), _likeliest(after, total))


def _likeliest(summary: Sequence[float], total: float) -> dict[int, float]:
    tokens, logits = summary[1 : 1 + REPORTED_TOKENS], summary[1 + REPORTED_TOKENS :]
    return {int(token): logit - total for token, logit in zip(tokens, logits, strict=True) if logit > -math.inf}
