"""What `truecast bench` writes as JSON, and `truecast size` reads."""

from enum import StrEnum
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from truecast.measure.records import Origin, Record, read_record
from truecast.measure.statistics import Percentiles
from truecast.spec.documents import DocumentError, read_document


class Sweep(StrEnum):
    CONCURRENCY = "concurrency"
    RATE = "rate"


class Objective(Record):
    """Latency limits in seconds, and the percentile of the requests that must stay within them."""

    percentile: float = Field(gt=0, le=100)
    first_token: float
    per_token: float
    latency: float | None = None
    valid: float = Field(default=0, ge=0, le=1)
    """The share of the answers that must be valid."""


class BenchSettings(Record):
    sweep: Sweep
    loads: tuple[float, ...]
    seconds: float
    objective: Objective
    max_tokens: int = Field(ge=1)
    temperature: float
    unique_schemas: bool
    replicas: int = Field(ge=1)
    """How many pods were behind the URL."""


class Level(Record):
    """The measurements at one load."""

    load: float = Field(gt=0)
    seconds: float = Field(gt=0)
    requests: int = Field(ge=1)
    failed: int = Field(ge=0)
    truncated: int = Field(ge=0)
    valid: int = Field(ge=0)
    prompt_tokens: int = Field(ge=0)
    tokens: int = Field(ge=0)
    accepted_drafts: int = Field(default=0, ge=0)
    in_flight: float = Field(ge=0)
    """The mean number of requests in flight."""

    first_token: Percentiles | None
    per_token: Percentiles | None
    latency: Percentiles | None
    misses: tuple[str, ...]
    """The reasons why the level missed the objective. It is empty if the level met it."""

    first_error: str | None
    client_cpu: float
    """The share of one core that the client itself used."""

    @model_validator(mode="after")
    def _adds_up(self) -> Self:
        if self.valid + self.failed > self.requests:
            raise ValueError("valid and failed add up to more than requests")
        return self

    @property
    def answered(self) -> int:
        return self.requests - self.failed

    @property
    def valid_per_second(self) -> float:
        return self.valid / self.seconds

    @property
    def tokens_per_step(self) -> float:
        written = self.tokens + self.answered - self.truncated  # with the end tokens
        return written / max(written - self.accepted_drafts, 1)

    @property
    def tokens_per_second(self) -> float:
        return self.tokens / self.seconds


class BenchResult(Record):
    kind: Literal["bench"] = "bench"
    version: Literal[1] = 1
    origin: Origin
    settings: BenchSettings
    counts_tokens: bool
    """False if the server reported no usage, so that chunks were counted."""

    levels: tuple[Level, ...] = Field(min_length=1)
    highest_load: float | None
    target_concurrency: int | None
    unconstrained: Level | None
    """A second run of the highest load, with the schema in the prompt and no constraint."""

    @model_validator(mode="after")
    def _has_its_highest_level(self) -> Self:
        if self.highest_load is not None and self.best is None:
            raise ValueError("highest_load is not the load of any level")
        return self

    @property
    def best(self) -> Level | None:
        return next((level for level in self.levels if level.load == self.highest_load), None)


def read_bench_result(path: Path) -> BenchResult:
    document = read_document(path)
    if not isinstance(document, dict) or document.get("kind") != "bench":
        raise DocumentError(f'{path} is not what `truecast bench --json` writes: it has no "kind": "bench"')
    return read_record(BenchResult, document, str(path))
