"""The cause behind a condition."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Finding:
    reason: str
    message: str
    """The cause and the next step. It holds no counter or time, since every change to it is a write."""

    warning: bool = True
    """Whether somebody has to act."""
