"""The autoscaling settings of a model."""

from enum import StrEnum
from typing import Literal, Self, get_args

from pydantic import Field, model_validator

from truecast.spec.base import SpecPart, cel_rules

# The longest stabilization window that a HorizontalPodAutoscaler accepts. It applies to KEDA too, which creates an HPA.
MAX_HPA_DELAY_SECONDS = 3600

WaitSeconds = Literal[0, 1, 2, 5, 10, 30, 60]
WAIT_SECONDS: tuple[int, ...] = get_args(WaitSeconds)[1:]
"""A pod counts the requests that have waited longer than each of these."""

_MIN_ABOVE_MAX = "minReplicas cannot exceed maxReplicas"
_HPA_FROM_ZERO = "an HPA cannot scale from zero: raise minReplicas, or use the mode BuiltIn or KEDA"
_DELAY_TOO_LONG = f"scaleDownDelaySeconds can exceed {MAX_HPA_DELAY_SECONDS} only in the mode BuiltIn"


class ScalingMode(StrEnum):
    BUILT_IN = "BuiltIn"
    KEDA = "KEDA"
    HPA = "HPA"


class Autoscaling(SpecPart):
    """Scales the number of pods with the model's requests, with how long they wait, and with its KV cache."""

    model_config = cel_rules(
        ("self.minReplicas <= self.maxReplicas", _MIN_ABOVE_MAX),
        ("self.mode != 'HPA' || self.minReplicas > 0", _HPA_FROM_ZERO),
        (f"self.mode == 'BuiltIn' || self.scaleDownDelaySeconds <= {MAX_HPA_DELAY_SECONDS}", _DELAY_TOO_LONG),
    )

    mode: ScalingMode = ScalingMode.BUILT_IN
    """Which autoscaler to use. BuiltIn runs in the operator and needs nothing else installed. KEDA needs KEDA and
    Prometheus. HPA needs Prometheus and prometheus-adapter."""

    min_replicas: int = Field(default=1, ge=0, le=10_000)
    """The minimum number of pods. With 0, an idle model releases its GPUs, and the next request is held while a pod
    starts."""

    max_replicas: int = Field(ge=1, le=10_000)
    """The maximum number of pods."""

    target_concurrency: int = Field(default=32, ge=1, le=1_000_000)
    """The target number of requests per pod, counting both those in flight and those in the queue."""

    target_wait_seconds: WaitSeconds = 2
    """Pods are added while requests wait longer than this for their first token, behind other requests. 0 turns that
    off. The mode HPA does not have it."""

    target_kv_cache_percent: int = Field(default=80, ge=0, le=99)
    """Pods are added while their KV caches are fuller than this. 0 turns that off. The mode HPA does not have it."""

    scale_down_delay_seconds: int = Field(default=300, ge=1, le=86_400)
    """How long the load must stay low before pods are stopped."""

    hold_seconds: int = Field(default=600, ge=1, le=86_400)
    """How long a held request waits for a pod before it gets a 503. It needs a minReplicas of 0."""

    max_held_requests: int = Field(default=256, ge=1, le=1024)
    """How many requests each of the activator's two pods may hold while they wait for the model. Further requests get
    a 429. It needs a minReplicas of 0."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.min_replicas > self.max_replicas:
            raise ValueError(_MIN_ABOVE_MAX)
        if self.mode is ScalingMode.HPA and self.min_replicas == 0:
            raise ValueError(_HPA_FROM_ZERO)
        if self.mode is not ScalingMode.BUILT_IN and self.scale_down_delay_seconds > MAX_HPA_DELAY_SECONDS:
            raise ValueError(_DELAY_TOO_LONG)
        return self

    def clamp(self, replicas: int) -> int:
        return max(self.min_replicas, min(replicas, self.max_replicas))
