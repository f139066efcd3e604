"""What the status tells the user: a reason and a message."""

from dataclasses import dataclass

# The status is stored with the resource, so text that is quoted from a schema or a pod is limited in length.
MAX_QUOTE_LENGTH = 600


@dataclass(frozen=True, slots=True)
class Finding:
    reason: str
    message: str
    """The cause and the next step. It must contain no counter or time, because every change causes a status write."""

    warning: bool = True
    """Whether somebody has to act."""


def info(reason: str, message: str) -> Finding:
    return Finding(reason, message, warning=False)


def shortened(text: str) -> str:
    half = MAX_QUOTE_LENGTH // 2  # keep the end too, because an error's JSON pointer is there
    return text if len(text) <= MAX_QUOTE_LENGTH else f"{text[:half]} ... {text[-half:]}"


def sentences(*parts: str) -> str:
    return " ".join(part if part.endswith("?") else f"{part.rstrip('., ')}." for part in parts)
