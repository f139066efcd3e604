"""What `truecast eval` writes as JSON."""

from enum import StrEnum
from typing import Any, Literal

from truecast.measure.cases import Case
from truecast.measure.records import Origin, Record
from truecast.measure.statistics import Share, Spread


class Way(StrEnum):
    PROMPT = "prompt"
    RETRIES = "retries"
    CONSTRAINED = "constrained"
    THINK = "think"


class Settings(Record):
    ways: tuple[Way, ...]
    max_tokens: int
    thinking_tokens: int
    retries: int
    temperature: float
    seed: int
    concurrency: int


class Outcome(Record):
    """One case, asked one way. The counts and the time cover every attempt, and the text is the last one's."""

    text: str = ""
    reasoning: str = ""
    fault: str | None = None
    """Why the answer is not valid."""

    failed: bool = False
    """Whether the fault is an error in place of an answer."""

    truncated: bool = False
    marks: dict[str, bool]
    attempts: int = 1
    prompt_tokens: int = 0
    tokens: int = 0
    seconds: float

    @property
    def valid(self) -> bool:
        return self.fault is None

    @property
    def right(self) -> bool:
        return self.valid and all(self.marks.values())


class Trial(Record):
    case: Case
    outcomes: dict[Way, Outcome]


class Score(Record):
    valid: Share
    right: Share
    """Valid, with every expected field right."""

    fields: dict[str, Share]
    failed: int
    truncated: int
    mean_attempts: float
    mean_prompt_tokens: float
    mean_tokens: float
    latency: Spread | None


class Effect(Record):
    """What the constraint did to a field, against the same prompts without it."""

    lost: int
    gained: int
    p_value: float
    worse: bool


class EvalResult(Record):
    kind: Literal["eval"] = "eval"
    version: Literal[1] = 1
    origin: Origin
    settings: Settings
    json_schema: dict[str, Any]
    scores: dict[Way, Score]
    effects: dict[str, Effect]
    trials: list[Trial]
