"""The StructuredModel resource."""

import re
from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, ValidationInfo, field_validator, model_validator

from truecast.profiles.profile import EngineProfile, PodRequirements
from truecast.profiles.table import DEFAULT_ENGINE, PROFILES, EngineName
from truecast.spec.access import Access, Route, Router, ServiceSettings
from truecast.spec.adapters import MAX_ADAPTERS, Adapter
from truecast.spec.autoscaling import Autoscaling
from truecast.spec.base import BY_NAME, Pattern, SpecPart, cel_rules
from truecast.spec.ignored import IGNORED
from truecast.spec.location import CLAIM, FOLDER_STARTS, HubRevision, Location, ModelFile
from truecast.spec.monitoring import Monitoring
from truecast.spec.pod import GPU_PART, GPU_RESOURCE, Hub, ObjectName, PodSettings
from truecast.spec.release import Acceptance, Canary
from truecast.spec.rules import RULES
from truecast.spec.schemas import DeclaredSchema
from truecast.spec.serving import Serving
from truecast.spec.sizes import bytes_of
from truecast.spec.tuning import Lora, Tuning

MAX_SCHEMAS = 256
MAX_SERVED_NAMES = 32
MAX_NODES = 64

ServedName = Annotated[str, Field(max_length=255), Pattern(r"^[!-~]+$", "use printable ASCII, with no spaces")]


class RolloutStrategy(StrEnum):
    SURGE_FIRST = "SurgeFirst"
    REPLACE_FIRST = "ReplaceFirst"


class ModelSpec(SpecPart):
    """A language model, and the constraints that its answers must match."""

    model_config = cel_rules(
        *((each.cel, each.message) for each in RULES), *((each.cel, each.message) for each in IGNORED)
    )

    model: str = Field(min_length=1, max_length=1024)
    """The model to serve: a Hugging Face id such as ORG/NAME or hf://ORG/NAME, s3://BUCKET/PATH, gs://BUCKET/PATH,
    oci://REGISTRY/IMAGE:TAG, pvc://CLAIM/PATH for a folder on a PersistentVolumeClaim, or a folder. In a cluster, a
    folder must be in the image or in one of pod.volumes."""

    model_file: ModelFile | None = None
    """For the engine LlamaCpp, the GGUF file to serve where `model` has several, such as model-q4_k_m.gguf. Only that
    file is downloaded. For a split model, name its first part. `model` may also be the file itself."""

    revision: HubRevision | None = None
    """The branch, tag or commit of a Hugging Face model. The default is its main branch. This is not one of
    status.revisions, which are versions of the model's pods."""

    served_names: tuple[ServedName, ...] = Field(default=(), max_length=MAX_SERVED_NAMES)
    """Further names by which a request may ask for this model, such as those that clients already use. The resource's
    name and the value of `model` always work."""

    trust_remote_code: bool = False
    """Whether to run Python code that ships with the model. In a cluster, the chart value runtime.allowRemoteCode must
    also be true."""

    engine: EngineName = DEFAULT_ENGINE
    """The inference engine. TensorRTLLM runs on NVIDIA GPUs. VLLM, SGLang and LlamaCpp run on NVIDIA GPUs, or on a CPU
    when gpus is 0, but SGLang's image needs a GPU. Transformers runs on a CPU. LlamaCpp reads GGUF files, and the
    others read safetensors."""

    gpus: int | None = Field(default=None, ge=0)
    """The number of GPUs per pod. The model is split across them with tensor parallelism, or by layers on
    LlamaCpp. The default is 1, or 0 for an engine that runs only on a CPU."""

    gpu_resource: str | None = Field(default=None, max_length=253)
    """The resource that pods request in place of nvidia.com/gpu, such as nvidia.com/mig-3g.40gb for a MIG slice or
    nvidia.com/gpu.shared for a time-sliced GPU."""

    gpu_claim_template_name: ObjectName | None = None
    """A ResourceClaimTemplate from which each pod gets its GPUs, by Dynamic Resource Allocation. Set gpus to the number
    of devices that it claims."""

    nodes: int = Field(default=1, ge=1, le=MAX_NODES)
    """The number of pods in each replica, for a model that is too large for one node. Its layers are split across them
    with pipeline parallelism. More than 1 needs the engine VLLM, and LeaderWorkerSet in the cluster."""

    replicas: int = Field(default=1, ge=0, le=10_000)
    """The number of copies of the model that serve requests. Leave it out when autoscaling is set."""

    autoscaling: Autoscaling | None = None
    """Scales the number of pods with the model's requests, with how long they wait, and with its KV caches."""

    schemas: tuple[DeclaredSchema, ...] = Field(
        default=(),
        max_length=MAX_SCHEMAS,
        json_schema_extra=BY_NAME,
    )
    """Named constraints, which a client selects with the model name RESOURCE/SCHEMA. They are compiled before a pod
    becomes Ready. Changes reach running pods without a restart."""

    adapters: tuple[Adapter, ...] = Field(default=(), max_length=MAX_ADAPTERS, json_schema_extra=BY_NAME)
    """LoRA adapters, which a client selects by their name. Changes reach running pods without a restart. New pods
    are needed only for the first adapter, unless tuning.lora is set, and for one on a claim that they do not mount."""

    tuning: Tuning = Tuning()
    """Settings of the inference engine."""

    serving: Serving = Serving()
    """Defaults and limits of the HTTP server."""

    hub: Hub = Hub()
    """Settings for downloading weights."""

    access: Access = Access()
    """Authentication, TLS and network restrictions for the model's API."""

    service: ServiceSettings = ServiceSettings()
    """The settings of the model's Service."""

    route: Route | None = None
    """Exposes the model's /v1 API through a Gateway API HTTPRoute."""

    router: Router | None = None
    """A proxy in front of the model's pods, which balances each request by load and by the start of its prompt."""

    shared_endpoint: bool = False
    """When true, the model is also served at http://truecast-models.NAMESPACE.svc/v1. That URL serves every model of
    the namespace that sets this field."""

    acceptance: Acceptance | None = None
    """Cases that a new revision must answer rightly before it gets any traffic."""

    canary: Canary | None = None
    """Moves traffic to a new revision in steps, and back if that revision does worse. It turns the router on."""

    monitoring: Monitoring | None = None
    """The model's own service level objectives and alert labels. If this is not set, the chart's shared alerts cover
    the model."""

    pod: PodSettings = PodSettings()
    """The resources, placement and environment of the model's pods."""

    rollout_strategy: RolloutStrategy = RolloutStrategy.SURGE_FIRST
    """How pods are replaced in a rollout. SurgeFirst starts a new pod before it stops an old one, so no request is
    lost, but it needs spare GPUs for one replica. ReplaceFirst stops an old pod first, so a model with one replica is
    down while the new pod loads."""

    suspend: bool = False
    """When true, the operator stops all of the model's pods, which releases their GPUs, and keeps its other objects."""

    paused: bool = False
    """When true, the operator stops changing the objects that belong to this resource, and only updates its status."""

    @field_validator("tuning")
    @classmethod
    def _sets_no_reserved_option(cls, tuning: Tuning, info: ValidationInfo) -> Tuning:
        if engine := info.data.get("engine"):
            PROFILES[engine].options.check(tuning.engine_options, offloads=bool(tuning.kv_cache.offload_size))
        return tuning

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if broken := next((rule for rule in RULES if not rule.holds(self)), None):
            raise ValueError(broken.message)
        if len({adapter.name for adapter in self.adapters}) < len(self.adapters):
            raise ValueError("two adapters have the same name")
        return self

    @model_validator(mode="after")
    def _has_memory_to_offload_to(self) -> Self:
        cache, given = self.tuning.kv_cache, self.pod.resources
        for side, amounts in (("requests", given.requests), ("limits", given.limits)):
            if cache.offload_size and "memory" in amounts and bytes_of(amounts["memory"]) <= cache.offload_bytes:
                raise ValueError(
                    f"pod.resources.{side}.memory must cover the server and the {cache.offload_size} of "
                    "tuning.kvCache.offloadSize"
                )
        return self

    @property
    def profile(self) -> EngineProfile:
        return PROFILES[self.engine]

    @property
    def gpu_count(self) -> int:
        return self.profile.default_gpus if self.gpus is None else self.gpus

    @property
    def pod_requirements(self) -> PodRequirements:
        needs = self.profile.pod_requirements(self.gpu_count)
        assert needs is not None
        return needs

    @property
    def gpu_resource_name(self) -> str:
        """A slice or a shared GPU in pod.resources counts as gpuResource, or the pod would get a whole GPU too."""
        given = self.pod.resources.requests | self.pod.resources.limits if self.gpu_count * self.nodes == 1 else {}
        return self.gpu_resource or next((name for name in given if re.fullmatch(GPU_PART, name)), GPU_RESOURCE)

    @property
    def location(self) -> Location:
        return Location.of(self.model)

    @property
    def caches_kernels_on_a_claim(self) -> bool:
        """Not on the claim that holds the model, since a pod mounts no claim twice."""
        claim, location = self.hub.cache_claim_name, self.location
        return bool(claim and self.profile.kernel_folders and (location.scheme, location.host) != (CLAIM, claim))

    @property
    def is_downloaded(self) -> bool:
        return not (self.location.is_mounted or self.model.startswith(FOLDER_STARTS))

    @property
    def lora(self) -> Lora | None:
        return self.tuning.lora or (Lora() if self.adapters else None)


# A Service name has at most 63 characters. The rest is reserved for suffixes on the names of other child objects.
MAX_NAME_LENGTH = 53
NAME_PATTERN = f"^[a-z]([-a-z0-9]{{0,{MAX_NAME_LENGTH - 2}}}[a-z0-9])?$"
NAME_RULE = (
    "the name is also used for a Service: use lower-case letters, digits and '-', start with a letter, "
    f"and keep within {MAX_NAME_LENGTH} characters"
)
"""A cluster and `truecast check` apply it. `truecast serve` takes any name."""

# A LeaderWorkerSet adds a suffix, a replica's number and a hash to the name, and uses the result as a label.
MAX_MULTI_NODE_NAME_LENGTH = 40
MULTI_NODE_NAME_RULE = f"with more than one node, keep the name within {MAX_MULTI_NODE_NAME_LENGTH} characters"
ADAPTER_NAME_RULE = "an adapter cannot have the resource's own name"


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

    @model_validator(mode="after")
    def _has_no_adapters_name(self) -> Self:
        if any(adapter.name == self.metadata.name for adapter in self.spec.adapters):
            raise ValueError(ADAPTER_NAME_RULE)
        return self
