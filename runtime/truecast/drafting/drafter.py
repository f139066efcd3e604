"""Drafts one answer. Several guessers each name a next token, and a small learnt model weighs them.

A guess is a token with features, such as which guesser made it and on how much evidence. A token's log odds are the sum
of the weights of its features, which are learnt from every token that the model writes. The grammar strikes out what it
does not allow. This runs between the steps of an engine, so it is written for speed.
"""

from collections.abc import Sequence
from math import exp

from truecast.drafting.budget import BestLength
from truecast.drafting.guessers import Guessers, Guesses, State
from truecast.drafting.memory import Memory
from truecast.grammars.matcher import Matcher

_LEARNING_RATE = 0.3
_SMALLEST_CHANGE = 0.01
# The log odds of a guess before anything has been learnt: these for each guess, and these for each of its features.
_BASE, _PRIOR = -1.5, 0.45
_MAX_LOG_ODDS = 30.0
_SURE = 0.97

_BUSY_ODDS = 0.5
_PATIENCE = 12
# A step with any draft takes an engine's slower path. So each step that has gained nothing raises the bar for the next.
_DOUBT_PER_DRY_STEP, _MAX_DOUBT = 0.07, 0.45

_Position = tuple[State, Guesses, dict[int, float], float]
"""What was guessed at one position, with each token's odds and their total. It is learnt from once it is written."""


class Drafter:
    def __init__(self, guessers: Guessers, memory: Memory, matcher: Matcher | None, end_tokens: frozenset[int]) -> None:
        self._guessers = guessers
        self._memory = memory
        self._matcher = matcher
        self._end_tokens = end_tokens
        self._state = guessers.start
        self._positions: list[_Position] = []
        self._draft: list[int] = []
        self._dry_steps = 0

    def extend(self, tokens: Sequence[int]) -> None:
        guessers, positions, draft, state = self._guessers, self._positions, self._draft, self._state
        self._dry_steps = 0 if len(tokens) > 1 else self._dry_steps + 1
        for index, token in enumerate(tokens):
            if index >= len(positions):
                state = guessers.after(state, token, None)
                continue
            _, guesses, odds, total = positions[index]
            if odds.get(token, 0.0) < _SURE * total:
                self._reweigh(guesses, odds, total, token)
            if index < len(draft) and draft[index] == token:
                following = positions[index + 1][0]
            else:
                positions, following = [], guessers.after(state, token, guesses)
            guessers.learn(state, token, following, guesses)
            state = following
        self._state, self._positions = state, []
        self._memory.trim()

    def draft(self, least_odds: float, limit: int, best_length: BestLength = len) -> list[int]:
        """The next tokens, for as long as the odds that the model accepts them all are at least `least_odds`."""
        if least_odds > _BUSY_ODDS and self._dry_steps % (4 * _PATIENCE) > _PATIENCE:
            return []  # in a full batch, text that has long been unpredictable is not worth the guessing
        least_odds = max(least_odds, min(self._dry_steps * _DOUBT_PER_DRY_STEP, _MAX_DOUBT))
        guessers, matcher, end_tokens = self._guessers, self._matcher, self._end_tokens
        state, all_accepted, advanced = self._state, 1.0, 0
        positions = self._positions = []
        draft = self._draft = []
        chances: list[float] = []
        try:
            while True:
                guesses = guessers.guess(state)
                token, odds = self._choose(guesses)
                if token is None and len(guesses[2]) == 1:
                    guesses = guessers.guess(state, trusts_habit=False)
                    token, odds = self._choose(guesses)
                total = 1 + sum(odds.values())
                positions.append((state, guesses, odds, total))
                if token is None or token in end_tokens:
                    break
                advanced += 1
                all_accepted *= odds[token] / total
                if all_accepted < least_odds or len(draft) >= limit:
                    break
                draft.append(token)
                chances.append(all_accepted)
                state = guessers.after(state, token, guesses)
        finally:
            if matcher:
                matcher.rollback(advanced)
        return draft[: best_length(chances)]

    def _choose(self, guesses: Guesses) -> tuple[int | None, dict[int, float]]:
        """The likeliest guess that the grammar allows, by which the matcher advances, and the odds of those left."""
        weight, odds = self._memory.weights.__getitem__, {}
        for token, features in guesses[0].items():
            log_odds = sum(map(weight, features), _BASE + _PRIOR * len(features))
            odds[token] = exp(log_odds if log_odds < _MAX_LOG_ODDS else _MAX_LOG_ODDS)
        while odds:
            token = max(odds, key=odds.__getitem__)
            if self._matcher is None or token in self._end_tokens or self._matcher.accept((token,)):
                return token, odds
            del odds[token]
        return None, odds

    def _reweigh(self, guesses: Guesses, odds: dict[int, float], total: float, written: int) -> None:
        """One step of gradient descent on the log loss."""
        weights = self._memory.weights
        for token, each in odds.items():
            change = _LEARNING_RATE * ((token == written) - each / total)
            if not -_SMALLEST_CHANGE < change < _SMALLEST_CHANGE:
                for feature in guesses[0][token]:
                    weights[feature] += change
