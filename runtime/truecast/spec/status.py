"""What the operator reports about a StructuredModel."""

from enum import StrEnum
from typing import Literal

from pydantic import ConfigDict, Field

from truecast.protocol.report import Phase
from truecast.spec.base import SpecPart


class StatusPart(SpecPart):
    # After a rollback, the operator must be able to read a status that a newer release wrote.
    model_config = ConfigDict(extra="ignore")


class Condition(StatusPart):
    """One aspect of the resource's state, as a standard Kubernetes condition."""

    type: str
    """The condition's type: Ready, Reconciled, SchemasValid, RolledOut, Degraded or UpToDate."""

    status: Literal["True", "False", "Unknown"]
    """Whether the condition holds."""

    reason: str
    """The cause of the current status, as one CamelCase word."""

    message: str
    """An explanation of the cause, and what to do next."""

    observed_generation: int
    """The metadata.generation of the resource that this condition describes."""

    last_transition_time: str = Field(json_schema_extra={"format": "date-time"})
    """When the condition's status last changed."""


class SchemaState(StrEnum):
    EXACT = "Exact"
    CHECKED = "Checked"
    INVALID = "Invalid"
    PENDING = "Pending"


class SchemaStatus(StatusPart):
    """How one declared schema is enforced."""

    name: str
    """The schema's name."""

    state: SchemaState
    """How the schema is enforced. Exact means that the grammar enforces all of it. Checked means that some keywords are
    enforced only by the validator, after generation. Invalid means that the schema is refused. Pending means that the
    pods do not have this version yet, because it is being checked or is held back."""

    backend: str | None = None
    """The library that enforces the schema's grammar: xgrammar or llguidance."""

    checked: tuple[str, ...] | None = None
    """JSON pointers to the keywords that only the validator enforces."""

    message: str | None = None
    """Why the schema is refused or held back, or how many pointers were omitted from the checked list."""

    refusal: str | None = None
    """Why the pods refuse the schema although it is valid. For example, its grammar may be too costly for the model's
    vocabulary."""

    breaking_changes: tuple[str, ...] | None = None
    """The edits that let this version of the schema allow answers which the previous version rejects. A client that
    was written for the previous version may fail on those answers."""

    digest: str | None = None
    """A hash of the schema and the compiler version that this result applies to."""


class AdapterState(StrEnum):
    LOADED = "Loaded"
    PENDING = "Pending"
    FAILED = "Failed"


class AdapterStatus(StatusPart):
    """Whether one adapter is served."""

    name: str
    """The adapter's name."""

    state: AdapterState
    """Loaded means that every ready pod has it. Pending means that a pod is still loading it, or that none is ready."""

    message: str | None = None
    """Why a pod could not load it."""


class RolloutState(StrEnum):
    BLOCKED = "Blocked"
    AWAITING_OLD_POD = "AwaitingOldPod"
    ACCEPTANCE = "Acceptance"
    CANARY = "Canary"
    FAILED = "Failed"
    STARTING = "Starting"
    FALLING_BACK = "FallingBack"
    REPLACING = "Replacing"
    TESTING_SCHEMA = "TestingSchema"
    COMPLETE = "Complete"


class RevisionOutcome(StrEnum):
    TESTING = "Testing"
    RELEASED = "Released"
    ACCEPTANCE_FAILED = "AcceptanceFailed"
    CANARY_FAILED = "CanaryFailed"
    SUPERSEDED = "Superseded"


FAILED_OUTCOMES = (RevisionOutcome.ACCEPTANCE_FAILED, RevisionOutcome.CANARY_FAILED)


class RevisionStatus(StatusPart):
    """One version of the settings that pods are started with, and what became of it."""

    name: str
    """The revision's name, as in a reply's system_fingerprint and the pods' label truecast.dev/revision."""

    outcome: RevisionOutcome
    """Testing means that none of its pods has served yet, because it is starting or being tested. Released means that
    it has passed the tests that the spec asks for, and has served. Superseded means that it was withdrawn before
    that, usually because the spec changed again."""

    time: str = Field(json_schema_extra={"format": "date-time"})
    """When the outcome was reached."""

    generation: int
    """The metadata.generation of the resource that asked for this revision."""

    model: str
    """Its spec.model."""

    model_revision: str | None = None
    """Its spec.revision: the branch, tag or commit on Hugging Face."""

    served_names: tuple[str, ...] | None = None
    """Its spec.servedNames."""

    image: str
    """Its runtime image."""

    weights: dict[str, str] | None = None
    """The versions of the model and the draft model that its first pod loaded, and that every later pod must load. A
    version is a commit on Hugging Face, and otherwise a hash of the files."""

    adapter_weights: dict[str, str] | None = None
    """The versions of its adapters that its pods first loaded, and that every later pod must load."""

    message: str | None = None
    """Its score in the acceptance test, and the verdict of its canary."""

    passed_test: str | None = None
    """A hash of the last acceptance test that it passed."""

    failed_criteria: str | None = None
    """A hash of the settings and cases under which it failed. It is tested again if they change."""


class CanaryStatus(StatusPart):
    """The progress of a canary."""

    step: int
    """The current position in spec.canary.steps, from 1."""

    percent: int
    """The percentage of the requests that the new revision gets now."""

    started_at: str = Field(json_schema_extra={"format": "date-time"})
    """When the canary began."""

    step_started_at: str | None = Field(default=None, json_schema_extra={"format": "date-time"})
    """When the current step began. It is not set while the pods for that step are starting."""

    deadline: str | None = Field(default=None, json_schema_extra={"format": "date-time"})
    """When the canary fails if it has not ended."""

    old_requests: int = 0
    """The requests that the old revision has had since the canary began."""

    new_requests: int = 0
    """The requests that the new revision has had."""

    counted_at: str | None = Field(default=None, json_schema_extra={"format": "date-time"})
    """When oldRequests and newRequests were counted."""


class PhaseTime(StatusPart):
    """One phase of a pod's start."""

    name: str
    """Scheduling, Pulling, Importing, Downloading, Loading, Compiling or Warming. After a container has restarted,
    Scheduling and Pulling are left out."""

    seconds: float
    """How long it took."""


class Start(StatusPart):
    """How long a pod took to start."""

    pod: str
    """The pod's name."""

    time: str = Field(json_schema_extra={"format": "date-time"})
    """When its container began to run."""

    seconds: float
    """The time of all its phases together."""

    phases: tuple[PhaseTime, ...]
    """Its phases, in their order."""


class ModelStatus(StatusPart):
    """The state of the model, as last observed by the operator."""

    observed_generation: int | None = None
    """The metadata.generation of the resource that this status describes."""

    conditions: tuple[Condition, ...] | None = Field(
        default=None, json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}
    )
    """The resource's conditions. Each reports one aspect of its state."""

    endpoint: str | None = None
    """The base URL for OpenAI clients inside the cluster."""

    shared_endpoint: str | None = None
    """The base URL that this model shares with others of its namespace, if spec.sharedEndpoint is true."""

    rollout: str | None = None
    """The state of the rollout: Blocked, AwaitingOldPod, Acceptance, Canary, Failed, Starting, FallingBack, Replacing,
    TestingSchema or Complete."""

    released_revision: str | None = None
    """The name of the revision that serves."""

    revisions: tuple[RevisionStatus, ...] | None = None
    """The last revisions, with the newest first."""

    canary: CanaryStatus | None = None
    """The progress of the canary, while there is one."""

    replicas: int | None = None
    """The number of replicas that exist."""

    ready_replicas: int | None = None
    """The number of replicas that are ready to serve requests."""

    desired_replicas: int | None = None
    """The number of replicas that the spec or its autoscaler asks for."""

    gpus: int | None = None
    """The GPUs that the model's pods hold, including pods that are starting, being tested or stopping."""

    starting_phase: Phase | None = None
    """What the least advanced of the starting pods is doing: Downloading or Loading the weights, or Compiling the
    declared schemas."""

    last_start: Start | None = None
    """How long the newest pod that has started took. It stays when that pod is gone."""

    adapters: tuple[AdapterStatus, ...] | None = None
    """Whether each adapter is served."""

    selector: str | None = None
    """The label selector of the pods."""

    image: str | None = None
    """The runtime image that new pods use."""

    context_length: int | None = None
    """How many tokens a prompt and its answer may have together, as the pods last reported it."""

    tool_syntax: str | None = None
    """The syntax in which the model writes tool calls, as a ready pod last reported it. Derived means one that was read
    from the chat template and has no name. Generic means that the template shows none, so the model is asked for a
    syntax that it was not trained on. If you know its family, set serving.toolSyntax."""

    override_detection: str | None = None
    """How the pods find the values at which the constraint overruled the model. Full means that the engine reports on
    every mask, and such values are repaired. Limited means that it does not, as TensorRT-LLM cannot: only what the
    answer itself shows is marked, such as a string that ends at its maxLength."""

    schemas: tuple[SchemaStatus, ...] | None = None
    """How each declared schema is enforced."""

    served_schemas: tuple[str, ...] | None = None
    """The names of the schemas that the pods are given, and that a request can select. They differ from spec.schemas
    while a change is held back."""

    schemas_loading: bool | None = None
    """True from a change of the schemas until every ready pod has confirmed that it has them."""

    observed_config_maps: dict[str, str] | None = None
    """For each ConfigMap that the spec refers to, the metadata.resourceVersion that this status describes."""
