"""How the number of a model's pods follows its load."""

from enum import StrEnum
from typing import Self

from pydantic import Field, model_validator

from truecast.spec.base import SpecPart, cel_rules

# The longest stabilization window that a HorizontalPodAutoscaler takes. KEDA scales through one too.
MAX_HPA_DELAY_SECONDS = 3600

_ORDERED = "minReplicas cannot exceed maxReplicas"
_HPA_NEEDS_A_POD = "an HPA cannot scale from zero: raise minReplicas, or use the mode BuiltIn or KEDA"
_DELAY_FITS_MODE = f"scaleDownDelaySeconds can exceed {MAX_HPA_DELAY_SECONDS} only in the mode BuiltIn"


class ScalingMode(StrEnum):
    BUILT_IN = "BuiltIn"
    KEDA = "KEDA"
    HPA = "HPA"


class Autoscaling(SpecPart):
    """Scales the model on its requests in flight plus queued."""

    model_config = cel_rules(
        ("self.minReplicas <= self.maxReplicas", _ORDERED),
        ("self.mode != 'HPA' || self.minReplicas > 0", _HPA_NEEDS_A_POD),
        (f"self.mode == 'BuiltIn' || self.scaleDownDelaySeconds <= {MAX_HPA_DELAY_SECONDS}", _DELAY_FITS_MODE),
    )

    mode: ScalingMode = ScalingMode.BUILT_IN
    """BuiltIn needs nothing installed. KEDA needs KEDA and Prometheus. HPA needs Prometheus and prometheus-adapter."""

    min_replicas: int = Field(default=1, ge=0, le=10_000)
    """With 0, an idle model releases its GPUs, and the next request is held while a pod starts."""

    max_replicas: int = Field(ge=1, le=10_000)
    """The most pods, however high the load."""

    target_concurrency: int = Field(default=32, ge=1, le=1_000_000)
    """How many requests each pod should have, in flight plus queued."""

    scale_down_delay_seconds: int = Field(default=300, ge=1, le=86_400)
    """How long the load must stay low before pods are stopped."""

    hold_seconds: int = Field(default=600, ge=1, le=86_400)
    """With minReplicas 0: how long a request waits for a pod before it gets a 503."""

    max_held_requests: int = Field(default=256, ge=1, le=1024)
    """With minReplicas 0: how many requests may wait for a pod. Further ones get a 429."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.min_replicas > self.max_replicas:
            raise ValueError(_ORDERED)
        if self.mode is ScalingMode.HPA and self.min_replicas == 0:
            raise ValueError(_HPA_NEEDS_A_POD)
        if self.mode is not ScalingMode.BUILT_IN and self.scale_down_delay_seconds > MAX_HPA_DELAY_SECONDS:
            raise ValueError(_DELAY_FITS_MODE)
        return self

    def bounded(self, replicas: int) -> int:
        return max(self.min_replicas, min(replicas, self.max_replicas))
