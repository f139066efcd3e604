"""The StructuredModel resource."""

import re
from enum import StrEnum
from typing import Literal, NamedTuple, Self

from pydantic import ConfigDict, Field, model_validator

from truecast.spec.access import Access, Route
from truecast.spec.autoscaling import Autoscaling
from truecast.spec.base import SpecPart, cel_rules
from truecast.spec.monitoring import Monitoring
from truecast.spec.pod import Hub, PodSettings
from truecast.spec.schemas import DeclaredSchema
from truecast.spec.serving import Serving
from truecast.spec.tuning import Tuning

MAX_SCHEMAS = 256

_CLAIM_URL = r"^pvc://([a-z0-9]([-a-z0-9.]*[a-z0-9])?)(/.*)?$"
_PARENT_FOLDER = r"(^|/)[.][.](/|$)"
_BAD_CLAIM_URL = "write a model on a claim as pvc://CLAIM/PATH, with no '..' in the path"
_GPUS_FIT_ENGINE = "TensorRTLLM needs at least one GPU, and Transformers uses none"


class EngineName(StrEnum):
    TENSORRT_LLM = "TensorRTLLM"
    TRANSFORMERS = "Transformers"


class RolloutStrategy(StrEnum):
    SURGE_FIRST = "SurgeFirst"
    REPLACE_FIRST = "ReplaceFirst"


class ClaimPath(NamedTuple):
    claim: str
    path: str


class ModelSpec(SpecPart):
    """A language model, and the constraints that its answers must match."""

    model_config = cel_rules(
        (
            f"!self.model.startsWith('pvc:') || self.model.matches('{_CLAIM_URL}') "
            f"&& !self.model.matches('{_PARENT_FOLDER}')",
            _BAD_CLAIM_URL,
        ),
        ("!has(self.gpus) || (self.gpus == 0) == (self.engine == 'Transformers')", _GPUS_FIT_ENGINE),
    )

    model: str = Field(min_length=1, max_length=1024)
    """A Hugging Face model id, pvc://CLAIM/PATH, or a folder when run locally."""

    revision: str | None = Field(default=None, pattern=r"^[-\w+@]+([./][-\w+@]+)*$", max_length=255)
    """The branch, tag or commit of a Hugging Face model. The default is its main branch."""

    trust_remote_code: bool = False
    """Run Python code that comes with the model. In a cluster, the chart must allow it."""

    engine: EngineName = EngineName.TENSORRT_LLM
    """TensorRTLLM runs on NVIDIA GPUs. Transformers runs on a CPU."""

    gpus: int | None = Field(default=None, ge=0)
    """GPUs per replica, used tensor-parallel. The default is 1 for TensorRTLLM and 0 for Transformers."""

    replicas: int = Field(default=1, ge=0, le=10_000)
    """How many pods serve the model. Ignored while autoscaling is set."""

    autoscaling: Autoscaling | None = None
    """Scales the model on its requests in flight plus queued."""

    schemas: tuple[DeclaredSchema, ...] = Field(
        default=(),
        max_length=MAX_SCHEMAS,
        json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]},
    )
    """Constraints that are compiled before a pod is Ready. A change reaches running pods without a restart."""

    tuning: Tuning = Tuning()
    """Settings of the engine."""

    serving: Serving = Serving()
    """Defaults and limits of the HTTP server."""

    hub: Hub = Hub()
    """How weights are downloaded from Hugging Face."""

    access: Access = Access()
    """Who may call the model, and how."""

    route: Route | None = None
    """Exposes /v1 through a Gateway API HTTPRoute."""

    monitoring: Monitoring | None = None
    """The model's own objectives and alert labels. Without it, the chart's alerts cover the model."""

    pod: PodSettings = PodSettings()
    """Resources, placement and environment of the model's pods."""

    rollout_strategy: RolloutStrategy = RolloutStrategy.SURGE_FIRST
    """SurgeFirst starts a new pod before it stops an old one: no request is lost, but it needs spare GPUs for one
    replica. ReplaceFirst stops an old pod first, so a single replica is down while its successor loads."""

    suspend: bool = False
    """Stop every pod, which releases the GPUs, and keep everything else."""

    paused: bool = False
    """The operator changes nothing that belongs to this resource, and only reports its status."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.model.startswith("pvc:") and (self.claim_path is None or re.search(_PARENT_FOLDER, self.model)):
            raise ValueError(_BAD_CLAIM_URL)
        if (self.gpu_count == 0) != (self.engine is EngineName.TRANSFORMERS):
            raise ValueError(_GPUS_FIT_ENGINE)
        return self

    @property
    def gpu_count(self) -> int:
        if self.gpus is not None:
            return self.gpus
        return 1 if self.engine is EngineName.TENSORRT_LLM else 0

    @property
    def claim_path(self) -> ClaimPath | None:
        """Where the weights are, when they are on a claim."""
        found = re.fullmatch(_CLAIM_URL, self.model)
        return ClaimPath(found[1], (found[3] or "").strip("/")) if found else None


class Metadata(SpecPart):
    model_config = ConfigDict(extra="ignore")

    name: str
    namespace: str | None = None


class StructuredModel(SpecPart):
    """Serves a language model so that every successful answer matches its schema."""

    api_version: Literal["truecast.dev/v1alpha1"]
    kind: Literal["StructuredModel"]
    metadata: Metadata
    spec: ModelSpec
