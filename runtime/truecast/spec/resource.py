"""The StructuredModel resource."""

from enum import StrEnum
from typing import Literal

from pydantic import ConfigDict, Field

from truecast.spec.base import SpecPart
from truecast.spec.schemas import DeclaredSchema
from truecast.spec.serving import Serving
from truecast.spec.tuning import Tuning


class EngineName(StrEnum):
    TENSORRT_LLM = "TensorRTLLM"
    TRANSFORMERS = "Transformers"


class ModelSpec(SpecPart):
    """A language model, and the constraints that its answers must match."""

    model: str = Field(min_length=1)
    """A Hugging Face model id, pvc://CLAIM/PATH, or a folder when run locally."""

    revision: str | None = None
    """The branch, tag or commit of a Hugging Face model. The default is its main branch."""

    trust_remote_code: bool = False
    """Run Python code that comes with the model."""

    engine: EngineName = EngineName.TENSORRT_LLM
    """TensorRTLLM runs on NVIDIA GPUs. Transformers runs on a CPU."""

    gpus: int | None = Field(default=None, ge=0)
    """GPUs per replica, used tensor-parallel. The default is 1 for TensorRTLLM and 0 for Transformers."""

    replicas: int = Field(default=1, ge=0)
    """How many pods serve the model."""

    schemas: tuple[DeclaredSchema, ...] = ()
    """Constraints that are compiled before a pod is Ready."""

    tuning: Tuning = Tuning()
    """Settings of the engine."""

    serving: Serving = Serving()
    """Defaults and limits of the HTTP server."""

    @property
    def gpu_count(self) -> int:
        if self.gpus is not None:
            return self.gpus
        return 1 if self.engine is EngineName.TENSORRT_LLM else 0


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
