from typing import NamedTuple

from tensorrt_llm.sampling_params import SamplingParams


class Request(NamedTuple):
    id: int
    prompt: list[int]
    parameters: SamplingParams
    streaming: bool
    cache_salt: str | None


class Abort(NamedTuple):
    id: int


class Logprob(NamedTuple):
    logprob: float
    rank: int


class Response(NamedTuple):
    id: int
    tokens: list[int]
    finish_reason: str | None = None
    error: str | None = None
    cached_tokens: int = 0
    logprobs: tuple[dict[int, Logprob], ...] = ()
