"""What `truecast eval` writes as JSON."""

from collections.abc import Collection
from enum import StrEnum
from typing import Any, Literal

from pydantic import Field

from truecast.measure.cases import Case
from truecast.measure.quality.coverage import ConfidenceCurve
from truecast.measure.records import Origin, Record
from truecast.measure.spelling import Difference
from truecast.measure.statistics import Percentiles, Proportion


class Mode(StrEnum):
    """How a case is sent to the model. The option --way and the result's `ways` hold these values."""

    PROMPT = "prompt"
    RETRIES = "retries"
    CONSTRAINED = "constrained"
    THINK = "think"


class Mistake(StrEnum):
    MISSED = "missed"
    INVENTED = "invented"
    WRONG = "wrong"


class EvalSettings(Record):
    ways: tuple[Mode, ...]
    max_tokens: int
    thinking_tokens: int
    retries: int
    temperature: float
    seed: int
    concurrency: int
    min_accuracy: float | None = None
    target_accuracy: float = 0.95
    ignore: tuple[Difference, ...] = ()


class ItemGrade(Record):
    """The grade of one value in an item of a list."""

    field: str
    """Its pointer, with `*` for the index."""

    mistake: Mistake | None
    confidence: float | None


class Outcome(Record):
    """The result of one case in one mode. Counts and time cover every attempt, and the text is the last attempt's."""

    text: str = ""
    reasoning: str = ""
    fault: str | None = None
    """Why the answer is not valid."""

    failed: bool = False
    """Whether the request failed. `fault` then holds the error."""

    rejected_by_class: bool = False
    """Whether it matches the JSON Schema, and `fault` comes from the Pydantic class's own validators."""

    truncated: bool = False
    marks: dict[str, bool]
    """Whether each expected field is right, by its JSON pointer."""

    mistakes: dict[str, Mistake] = Field(default_factory=dict)
    confidence: dict[str, float] = Field(default_factory=dict)
    """The server's confidence in each expected field that the answer has."""

    items: tuple[ItemGrade, ...] = ()
    overridden_fields: tuple[str, ...] = ()
    """The pointers of the values at which the server says that the constraint overruled the model."""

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


class CaseResult(Record):
    case: Case
    outcomes: dict[Mode, Outcome]


class Overrides(Record):
    """The answers in which one field was overridden."""

    share: Proportion
    """Of all the answers that came."""

    right: Proportion | None
    """How often the field was right in those. None if no such case expects a value for it."""


class Score(Record):
    valid: Proportion
    right: Proportion
    """The answers that are valid and have every expected field right."""

    fields: dict[str, Proportion]
    items: dict[str, Proportion] = Field(default_factory=dict)
    """The fields of lists' items. The total counts the expected items and the invented ones."""

    mistakes: dict[str, dict[Mistake, int]] = Field(default_factory=dict)
    overrides: dict[str, Overrides] = Field(default_factory=dict)
    """The field that was overridden most comes first. `*` in a pointer stands for any index."""

    failed: int
    truncated: int
    mean_attempts: float
    mean_prompt_tokens: float
    mean_tokens: float
    latency: Percentiles | None


class Effect(Record):
    """How the constraint changed a field's accuracy, compared with the same prompts without it."""

    lost: int
    gained: int
    p_value: float
    worse: bool
    largest_loss: float = 1
    """The largest loss of accuracy, from 0 to 1, that these cases do not rule out at a confidence level of 95%."""


class EvalResult(Record):
    kind: Literal["eval"] = "eval"
    version: Literal[1] = 1
    origin: Origin
    settings: EvalSettings
    json_schema: dict[str, Any]
    scores: dict[Mode, Score]
    effects: dict[str, Effect]
    confidence: ConfidenceCurve | None = None
    """That of the judged mode."""

    field_confidence: dict[str, ConfidenceCurve] = Field(default_factory=dict)
    """The same for each field. `*` in a pointer stands for any index."""

    label_warnings: tuple[str, ...] = ()
    trials: list[CaseResult]

    @property
    def judged_mode(self) -> Mode:
        return judged_mode(self.scores)

    @property
    def thresholds(self) -> dict[str, float | None]:
        curves = self.field_confidence.items()
        return {field: curve.recommended.confidence if curve.recommended else None for field, curve in curves}

    @property
    def is_below_minimum(self) -> bool:
        return self.scores[self.judged_mode].right.rate < (self.settings.min_accuracy or 0)


def judged_mode(modes: Collection[Mode]) -> Mode:
    """The mode that stands for production: the constrained one if it was run, and otherwise the last."""
    return Mode.CONSTRAINED if Mode.CONSTRAINED in modes else list(modes)[-1]
