"""Settings of the engine."""

from pydantic import Field

from truecast.spec.base import SpecPart


class Tuning(SpecPart):
    """Settings of the engine."""

    context_length: int | None = Field(default=None, ge=16)
    """The most tokens in a prompt and its answer together. The default is the model's own."""

    max_batch_size: int = Field(default=64, ge=1)
    """The most requests that one pod generates for at once."""
