"""The probability of each value of an answer, given all that the model wrote before it.

At each token, the alternatives that spell the same value count in its favour, and those that say nothing about it are
left out. The tokens that the engine did not list count against it.
"""

import math
from typing import NamedTuple

from truecast.generation.output.fields.bearing import Bearing, bearing
from truecast.generation.output.fields.finder import Field, Kind
from truecast.generation.output.fields.overrides import forcing_tokens, is_overruled
from truecast.generation.output.fields.transcript import Token, Transcript

ALTERNATIVES = 10
"""How many of the likeliest tokens an engine must list if it does not report on its masks."""

_DIGITS = 6


class Weights(NamedTuple):
    """The model's probability at one token."""

    support: float
    at_stake: float
    """All that bears on the value, for it or against it."""

    @property
    def share(self) -> float:
        return self.support / self.at_stake if self.at_stake else 0


def field_confidence(transcript: Transcript) -> dict[str, float]:
    """For a finished answer. A value that the model did not write to its end is left out."""
    found = {}
    for field in transcript.settled:
        if field.is_value and _is_the_models(transcript, field, tokens := transcript.tokens(field)):
            found[field.pointer] = float(f"{_confidence(transcript, field, tokens):.{_DIGITS}g}")
    return found


def weights(transcript: Transcript, field: Field, token: Token, *, is_masked: bool = False) -> Weights:
    """If `is_masked`, the tokens that the mask forbade do not count."""
    if (report := token.report) is None:
        return Weights(1, 1)
    listed = {**({} if is_masked else report.favourites), **report.allowed, token.id: report.logprob}
    sums = dict.fromkeys(Bearing, 0.0)
    for other, logprob in listed.items():
        sums[bearing(transcript, field, token, other)] += math.exp(logprob - (report.log_kept if is_masked else 0))
    return Weights(sums[Bearing.FOR], max(1 - sums[Bearing.NONE], sums[Bearing.FOR] + sums[Bearing.AGAINST]))


def _confidence(transcript: Transcript, field: Field, tokens: list[Token]) -> float:
    """Among what the constraint allows, except where it overruled the model: there, what it forbade counts too."""
    if field.range.is_fixed:
        return 1
    shares = (
        weights(transcript, field, token, is_masked=not is_overruled(transcript, field, token)).share
        for token in tokens
    )
    going_on = (token.report.kept for token in forcing_tokens(transcript, field) if token.report)
    return math.prod(shares) * min(going_on, default=1)


def _is_the_models(transcript: Transcript, field: Field, tokens: list[Token]) -> bool:
    is_open_ended = field.kind is Kind.TEXT or transcript.text[field.end - 1 : field.end].isdigit()
    last = field.end if is_open_ended else field.end - 1
    return all(
        token.report
        for token in tokens
        if token.start <= last and token.start + max(len(token.spelling), 1) > field.start
    )
