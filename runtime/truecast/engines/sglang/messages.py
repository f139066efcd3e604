"""What the server and the driver tell each other."""

from pathlib import Path
from typing import Any, NamedTuple

from truecast.engines.interface import LoraAdapter, Step

FOLDER_VARIABLE = "TRUECAST_SGLANG_FOLDER"
SCOPE_VARIABLE = "TRUECAST_SGLANG_SCOPE"


class Launch(NamedTuple):
    """The server's first message."""

    model: Path
    end_tokens: tuple[int, ...]
    arguments: dict[str, Any]
    """Those of SGLang's ServerArgs."""


class Generate(NamedTuple):
    request: str
    tokens: list[int]
    sampling: dict[str, Any]
    """Arguments of SGLang's SamplingParams."""

    cache_salt: str | None
    logprobs: int | None
    priority: int
    adapter: int | None


class Abort(NamedTuple):
    request: str


class LoadAdapter(NamedTuple):
    request: str
    adapter: LoraAdapter


class UnloadAdapter(NamedTuple):
    number: int


Command = Generate | Abort | LoadAdapter | UnloadAdapter


class Ready(NamedTuple):
    """The driver's first message, unless it is Stopped."""

    context_length: int
    batch_size: int


class Failed(NamedTuple):
    reason: str


Result = Step | Failed | None
"""None says that an adapter is loaded."""


class Results(NamedTuple):
    by_request: dict[str, Result]
    kv_cache_usage: float


class Stopped(NamedTuple):
    """The driver's last message."""

    cause: str


def request_name(number: int) -> str:
    """SGLang aborts every request whose name starts with the given one. With the dot, no name starts another."""
    return f"{number}."
