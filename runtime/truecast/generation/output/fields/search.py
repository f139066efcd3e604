"""Decides which other continuation of a value to try next, and which of those tried is best.

It is a best-first search. A token can only make a value less likely, so the probability up to a token that was passed
over bounds every value that goes on from it.
"""

import math
from collections.abc import Iterator, Mapping
from operator import attrgetter
from typing import NamedTuple

from truecast.engines.interface import Finish
from truecast.generation import limits
from truecast.generation.events import Chunk
from truecast.generation.output.fields.bearing import Bearing, bearing, written_from
from truecast.generation.output.fields.confidence import weights
from truecast.generation.output.fields.finder import Field
from truecast.generation.output.fields.transcript import Token, Transcript

_NULLS = (b"null", b"None")


class Candidate(NamedTuple):
    """An answer as far as one value."""

    transcript: Transcript
    field: Field


class Branch(NamedTuple):
    bound: float
    source: Transcript
    position: int
    chunk: Chunk
    """It takes the place of the source's chunk at that position, and of all after it."""

    is_null: bool

    @property
    def chunks(self) -> list[Chunk]:
        return [*self.source.chunks[: self.position], self.chunk]


class Search:
    def __init__(self, first: Candidate, *, is_valid: bool, drops_leading_space: bool) -> None:
        self.best: Candidate | None = None
        self.tried: list[Candidate] = []
        self._likelihood = -1.0
        self._branches: list[Branch] = []
        self._tries = 0
        self._drops_leading_space = drops_leading_space
        self.add(first, None, is_valid=is_valid)

    def next_branch(self) -> Branch | None:
        """None once no branch can beat the best value, or the tries are used up. `null` gets a try even then."""
        has_tries = self._tries < limits.MAX_TRIES_PER_VALUE
        hopeful = [each for each in self._branches if each.bound > self._likelihood and (has_tries or each.is_null)]
        branch = max(hopeful, key=attrgetter("bound"), default=None)
        self._branches = [each for each in hopeful if each is not branch]
        self._tries += 1
        return branch

    def add(self, candidate: Candidate, branch: Branch | None, *, is_valid: bool) -> None:
        """Take in the value that a branch has led to."""
        transcript, field = candidate
        self.tried.append(candidate)
        likelihood = 1.0
        for token in transcript.tokens(field):
            weighed = weights(transcript, field, token)
            if weighed.at_stake and (branch is None or token.chunk > branch.position):
                self._branches += self._passed_over(candidate, token, likelihood / weighed.at_stake)
            likelihood *= weighed.share
        if is_valid and likelihood > self._likelihood:
            self.best, self._likelihood = candidate, likelihood

    def _passed_over(self, candidate: Candidate, token: Token, scale: float) -> Iterator[Branch]:
        transcript, field = candidate
        chunk = transcript.chunks[token.chunk]
        if token.report is None or len(chunk.tokens) > 1:  # it is one of several that spell a character
            return
        for other, logprob in token.report.allowed.items():
            spelling = transcript.spelling(other)
            if bearing(transcript, field, token, other) is not Bearing.AGAINST:
                continue
            try:
                text = spelling.decode().removeprefix(" " if self._drops_leading_space and not token.start else "")
            except UnicodeDecodeError:
                continue
            logprobs = [_with(each, other, logprob - token.report.log_kept) for each in chunk.logprobs[:1]]
            tokens, finish = ((other,), None) if spelling else ((), Finish.END)
            taken = Chunk(text, tokens, finish, logprobs, (token.report._replace(logprob=logprob),))
            written = token.start <= field.start and written_from(transcript.text, field.start, token.start, spelling)
            is_null = bool(written and written.startswith(_NULLS))
            yield Branch(scale * math.exp(logprob), transcript, token.chunk, taken, is_null)


def _with(logprobs: Mapping[int, float], token: int, logprob: float) -> Mapping[int, float]:
    return {token: logprob, **logprobs}
