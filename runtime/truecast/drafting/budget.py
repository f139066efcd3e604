"""How likely a draft must be to be worth its place in a step."""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from itertools import accumulate

MAX_DRAFT_TOKENS = 16

# A step's fixed cost, which is mostly reading the weights, in units of the cost of one more position.
CPU_STEP_COST = 10
GPU_STEP_COST = 100

_TOKENS_PER_STEP = 3
_POSITIONS_PER_STEP = 4
_MIN_ODDS = 0.1
_TIMED_STEPS = 5
_DRAFTS_PER_TRIAL = 32

BestLength = Callable[[Sequence[float]], int]
"""How many tokens of a draft to use, given for each the odds that it and all before it are accepted."""


def least_odds(batch_size: int, step_cost: int) -> float:
    """A position pays if it yields tokens at a higher rate than the rest of its step does."""
    return max(_MIN_ODDS, batch_size * _TOKENS_PER_STEP / (step_cost + batch_size * _POSITIONS_PER_STEP))


class StepTimes:
    """How long the last steps of a lone answer took, by the length of their drafts.

    With quantized weights or experts on a CPU, a step with a short draft can take three times as long as one with none.
    """

    def __init__(self) -> None:
        self._seconds: defaultdict[int, deque[float]] = defaultdict(lambda: deque(maxlen=_TIMED_STEPS))
        self._drafts = 0

    def add(self, draft_length: int, seconds: float) -> None:
        self._seconds[draft_length].append(seconds)

    def best_length(self, odds: Sequence[float]) -> int:
        """The length that yields the most tokens a second.

        A draft whose length has not been timed is tried whole. So is one now and then, in case its time was bad luck.
        """
        self._drafts += bool(odds)
        if not (self._seconds[0] and self._seconds[len(odds)] and self._drafts % _DRAFTS_PER_TRIAL):
            return len(odds)
        tokens = list(accumulate(odds, initial=1.0))
        timed = (length for length in range(len(tokens)) if self._seconds[length])
        return max(timed, key=lambda length: tokens[length] / min(self._seconds[length]))
