"""What the batch needs from an engine: a forward pass, and somewhere to keep each sequence's keys and values."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic, NamedTuple, Self, TypeVar

import torch

from truecast.drafting.budget import CPU_STEP_COST
from truecast.spec.tuning import CPU_BATCH_SIZE


class CacheFullError(Exception):
    """A forward pass had no room for its tokens. It has changed nothing."""


class KvCache(ABC):
    """One sequence's keys and values."""

    def __init__(self, salt: str | None) -> None:
        self.salt = salt
        self.tokens: list[int] = []
        """The tokens whose keys and values are stored. The runner extends the list in each forward pass."""

    def can_continue_from(self, length: int) -> bool:
        """Whether it still has all that the model needs in order to go on after its first `length` tokens."""
        return True

    @abstractmethod
    def fork(self, length: int) -> Self:
        """Return another cache that starts with this one's first `length` tokens, and shares their memory."""

    def truncate(self, length: int) -> None:
        del self.tokens[length:]

    def free(self) -> None:  # noqa: B027
        """Give its memory back. It is not used again."""


Cache = TypeVar("Cache", bound=KvCache)


class Chunk(NamedTuple, Generic[Cache]):
    """The next tokens of one sequence: a part of its prompt, or the token that it just sampled and a draft."""

    cache: Cache
    tokens: Sequence[int]
    rows: int
    """How many of its last tokens need logits."""


class Limits(NamedTuple):
    """What a runner can hold and do."""

    batch_size: int = CPU_BATCH_SIZE
    """How many requests the server gives it at once, unless tuning.maxBatchSize is set."""

    sequences: int = sys.maxsize
    """How many caches may exist at once, running or kept for their prefixes."""

    tokens: int | None = None
    """How many tokens all caches hold together, if that is fixed."""

    can_truncate: bool = True
    """Whether it can take back a wrong draft. A recurrent layer has one state for all that it has read."""

    is_batch_invariant: bool = True
    """Quantized arithmetic is not: its logits depend a little on the shape of each step and on the cache's layout."""

    step_cost: int = CPU_STEP_COST
    """See truecast.drafting.budget."""

    has_even_steps: bool = True
    """Whether a step's time grows evenly with its tokens. If not, the steps are timed to see which drafts pay."""


class ModelRunner(ABC, Generic[Cache]):
    """It is used by one thread at a time."""

    limits = Limits()

    @abstractmethod
    def new_cache(self, salt: str | None) -> Cache: ...

    @abstractmethod
    def forward(self, chunks: Sequence[Chunk[Cache]]) -> torch.Tensor:
        """Return each chunk's rows of logits in order, which last until the next call. Raises CacheFullError."""

    def held_tokens(self, caches: Sequence[Cache]) -> int:
        """How much of `limits.tokens` these caches take."""
        return sum(len(cache.tokens) for cache in caches)

    def close(self) -> None:
        """Free the model."""
