"""The cause behind a condition."""

from dataclasses import dataclass

# Status is stored with the resource, and must stay small whatever a schema or a pod says.
MAX_QUOTE_LENGTH = 600


@dataclass(frozen=True, slots=True)
class Finding:
    reason: str
    message: str
    """The cause and the next step. It holds no counter or time, since every change to it is a write."""

    warning: bool = True
    """Whether somebody has to act."""


def shortened(text: str) -> str:
    half = MAX_QUOTE_LENGTH // 2  # an error's pointer is near its end
    return text if len(text) <= MAX_QUOTE_LENGTH else f"{text[:half]} ... {text[-half:]}"


def sentences(*parts: str) -> str:
    return " ".join(f"{part.rstrip('., ')}." for part in parts)
