"""How likely a draft must be to be worth its place in a step."""

MAX_DRAFT_TOKENS = 16

# A step's fixed cost, which is mostly reading the weights, in units of the cost of one more position.
CPU_STEP_COST = 10
GPU_STEP_COST = 100

_TOKENS_PER_STEP = 3
_POSITIONS_PER_STEP = 4
_MIN_ODDS = 0.1


def least_odds(batch_size: int, step_cost: int) -> float:
    """A position pays if it yields tokens at a higher rate than the rest of its step does."""
    return max(_MIN_ODDS, batch_size * _TOKENS_PER_STEP / (step_cost + batch_size * _POSITIONS_PER_STEP))
