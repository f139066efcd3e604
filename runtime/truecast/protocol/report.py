"""What a pod says about itself in /readyz. The operator builds a model's status from it."""

from enum import StrEnum

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel


class Exchanged(BaseModel):
    """A message between the operator and a pod. They may be of different releases, so unknown fields are ignored."""

    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, frozen=True)


class Phase(StrEnum):
    """What a starting pod is doing, in the order in which it does so."""

    DOWNLOADING = "Downloading"
    LOADING = "Loading"
    COMPILING = "Compiling"


class AcceptanceResult(Exchanged):
    id: str
    passed: bool
    message: str


class PodReport(Exchanged):
    ready: bool = False
    phase: Phase | None = None
    """None once the server has started."""

    start_seconds: dict[str, float] = Field(default_factory=dict)
    """Once it has started, the time of each phase, in their order."""

    fault: str | None = None
    """Why the process should be restarted."""

    degraded: str | None = None
    drafts_problem: str | None = None
    """Why the pod serves without drafts, although it should have them."""

    kv_cache_usage: float | None = None
    context_length: int | None = None
    tool_syntax: str | None = None

    reports_masks: bool | None = None
    """Whether the engine shows where a mask overrules the model. None while the model loads."""

    masks_problem: str | None = None
    """Why it does not, although it should."""

    schemas: tuple[str, ...] = ()
    refused_schemas: dict[str, str] = Field(default_factory=dict)
    """Declared schemas that did not compile for this model's vocabulary, with the reason."""

    schemas_digest: str | None = None
    """The SHA-256 of the schemas file that the pod has finished loading."""

    reads_prompts: bool = False
    """Whether its release knows a schema's instructions and examples."""

    refused_adapters: dict[str, str] = Field(default_factory=dict)
    adapters_digest: str | None = None

    key_limits_digest: str | None = None
    """The SHA-256 of the file of key limits that it applies, or empty if it has read none.

    None if it is still starting, or if its release takes the limits only from its manifest.
    """

    weights: dict[str, str] = Field(default_factory=dict)
    """The version of the model and of the draft model that it has loaded, by their source."""

    adapter_weights: dict[str, str] = Field(default_factory=dict)
    private_metrics: bool = False
    """Whether only the admin port serves the metrics."""

    acceptance: AcceptanceResult | None = None
