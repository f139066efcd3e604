"""How a new revision is tested before it replaces the old one, and what the operator and a pod exchange about that."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from truecast.protocol.report import Exchanged
from truecast.spec.base import SpecPart, cel_rules
from truecast.spec.declarations import SchemaPrompt
from truecast.spec.pod import ObjectName

MAX_CANARY_STEPS = 10
REVISION_LENGTH = 10

RELEASE_FILE = "release.json"
CASES_FILE = "cases"

_NOT_A_PERCENTAGE = "minAccuracyPercent is a percentage: write 90, not 0.9"
_FALLING_STEPS = "each of the steps must be at least as large as the one before it"


class CasesRef(SpecPart):
    """A key of a ConfigMap in the resource's namespace."""

    name: ObjectName
    """The ConfigMap's name."""

    key: str = Field(default="cases.jsonl", min_length=1, max_length=253)
    """The key that holds the cases, in any form that `truecast eval` reads."""


class Acceptance(SpecPart):
    """Cases that a new revision must answer rightly before it gets any traffic."""

    model_config = cel_rules(("self.minAccuracyPercent <= 0.0 || self.minAccuracyPercent > 1.0", _NOT_A_PERCENTAGE))

    schema_name: str = Field(alias="schema", min_length=1, max_length=63)
    """The name of the JSON Schema in spec.schemas under which the cases are answered."""

    cases_ref: CasesRef
    """The ConfigMap key that holds the cases."""

    adapter: str | None = Field(default=None, min_length=1, max_length=63)
    """The name of the adapter in spec.adapters that answers the cases. The default is the base model. An edit of this
    adapter is a new revision, so that it is tested too."""

    min_accuracy_percent: float = Field(default=90, ge=0, le=100)
    """The share of the cases in which every expected field must be right."""

    max_tokens: int = Field(default=512, ge=1, le=1_000_000)
    """The token limit of each answer. A model that thinks gets its usual budget for that on top."""

    @model_validator(mode="after")
    def _has_a_percentage(self) -> Self:
        if 0 < self.min_accuracy_percent <= 1:
            raise ValueError(_NOT_A_PERCENTAGE)
        return self


class Canary(SpecPart):
    """Moves traffic to a new revision in steps, and back if that revision does worse. It turns the router on."""

    model_config = cel_rules(("self.steps.isSorted()", _FALLING_STEPS))

    steps: tuple[Annotated[int, Field(ge=1, le=99)], ...] = Field(
        default=(10, 50), min_length=1, max_length=MAX_CANARY_STEPS
    )
    """The percentage of the requests that the new revision gets in each step."""

    step_seconds: int = Field(default=300, ge=1, le=86_400)
    """The shortest time that a step lasts."""

    min_requests: int = Field(default=20, ge=0, le=1_000_000)
    """How many requests each of the two revisions must have had before a step can end."""

    max_wait_seconds: int = Field(default=7200, ge=1, le=2_592_000)
    """How long the canary may wait in all for requests and for pods, beyond the time of its steps. After that it
    fails, which frees the new revision's GPUs."""

    max_rate_increase_percent: float = Field(default=1, ge=0, le=100)
    """By how many percentage points the new revision may exceed the old one in its rate of errors, of refusals, of
    requests that clients give up on, of validation failures or of truncated answers."""

    max_latency_increase_percent: int = Field(default=50, ge=0, le=10_000)
    """By what percentage the new revision's mean time for an answer may exceed the old one's."""

    @model_validator(mode="after")
    def _has_rising_steps(self) -> Self:
        if list(self.steps) != sorted(self.steps):
            raise ValueError(_FALLING_STEPS)
        return self


class AcceptanceTest(Exchanged):
    id: str
    """It changes with the settings, the cases, their schema and its prompt."""

    revision: str
    pod: str | None = None
    """The one pod that runs the test. None stands for every pod of the revision."""

    schemas_digest: str
    """The pod waits until it has loaded this version of the schemas file. It is empty with an `edited_schema`."""

    schema_name: str
    edited_schema: str | None = None
    """The text of a version of the schema that requests do not get yet."""

    edited_prompt: SchemaPrompt | None = None
    """The instructions and examples of that version."""

    adapter: str | None = None
    min_accuracy_percent: float
    max_tokens: int


class ReleaseFile(Exchanged):
    released: tuple[str, ...] = ()
    """The revisions whose pods may become ready."""

    test: AcceptanceTest | None = None


class RevisionFile(Exchanged):
    """What the pods of one revision must know, and what can change while they run. It lies beside the schemas file."""

    weights: dict[str, str] = Field(default_factory=dict)
    """The versions that the revision is pinned to, by `weights_source`."""

    private_metrics: bool = False
    """Whether the API's port can be reached from outside the cluster, and so must not serve the metrics."""


def revision_file(revision: str) -> str:
    return f"revision-{revision}.json"


def weights_source(location: str, revision: str | None) -> str:
    return f"{location}@{revision}" if revision else location
