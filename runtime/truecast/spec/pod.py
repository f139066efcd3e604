"""The settings of a model's pods: resources, placement, environment and weight downloads."""

from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, WithJsonSchema, model_validator
from pydantic.alias_generators import to_camel

from truecast.spec.base import BY_NAME, Pattern, SpecPart, cel_rules, keyed_by
from truecast.spec.sizes import QUANTITY_PATTERN, Size

ObjectName = Annotated[
    str,
    Field(max_length=253),
    Pattern(r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$", "use lower-case letters and digits, with '-' or '.' between them"),
]
LabelName = Annotated[
    str,
    Field(max_length=63),
    Pattern(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$", "use lower-case letters and digits, with '-' between them"),
]
RequestedName = Annotated[
    str,
    Field(max_length=63),
    Pattern(
        r"^[A-Za-z0-9][A-Za-z0-9_.-]*$", "use letters, digits, '_', '.' and '-', and start with a letter or a digit"
    ),
]
"""A name that clients write in a request's `model`."""
KEY_ADVICE = "use letters, digits, '_', '.' and '-'"
Quantity = Annotated[int | str, WithJsonSchema({"x-kubernetes-int-or-string": True, "pattern": QUANTITY_PATTERN})]
# A value of a built-in Kubernetes type, such as a Toleration. It is not validated here: the API server validates it
# when the operator applies the object that contains it.
KubernetesValue = dict[str, Any]

GPU_RESOURCE = "nvidia.com/gpu"
GPU_PART = "nvidia[.]com/(mig-.+|gpu[.]shared)"
"""The resources that stand for a MIG slice or for a time-sliced GPU."""
MIG_SLICE = "nvidia[.]com/mig-([0-9]+c[.])?[0-9]+g[.]([0-9]+)gb.*"
"""Its second group is the slice's memory."""

OWN_VOLUMES = ("manifest", "schemas", "cache", "tmp", "shm", "weights", "downloads", "api-keys", "tls", "release")
ADAPTER_VOLUME_PREFIX = "adapters-"
OWN_CONTAINER = "model"
OWN_LABELS = (
    "app.kubernetes.io/name",
    "app.kubernetes.io/component",
    "app.kubernetes.io/managed-by",
    "truecast.dev/model",
    "truecast.dev/revision",
)
OWN_ANNOTATIONS = ("truecast.dev/manifest", "truecast.dev/inputs")
MAX_ADDITIONS = 64

_TAKEN_VOLUME = f"the operator uses the volume names {', '.join(OWN_VOLUMES)} and {ADAPTER_VOLUME_PREFIX}*"
_TAKEN_CONTAINER = f"the operator's own container is named {OWN_CONTAINER}"
_UNKNOWN_VOLUME = "volumeMounts names a volume that is not in volumes"
_REPEATED_CONTAINER = "sidecars and initContainers cannot share a name"
_USE_SPEC_GPUS = f"set spec.gpus instead of {GPU_RESOURCE}"


class SecretKeyRef(SpecPart):
    """A key of a Secret in the resource's namespace."""

    name: ObjectName
    """The Secret's name."""

    key: Annotated[str, Field(max_length=253), Pattern(r"^[-._A-Za-z0-9]+$", KEY_ADVICE)] = "token"
    """The key within the Secret."""


class Hub(SpecPart):
    """Settings for downloading weights."""

    token_secret_ref: SecretKeyRef | None = None
    """The Secret key that holds a Hugging Face access token. Gated and private models need one."""

    cache_claim_name: ObjectName | None = None
    """The name of a PersistentVolumeClaim that keeps downloads and vLLM's compiled kernels for later pods. It must be
    ReadWriteMany if pods run on several nodes. Without a claim they are deleted with the pod, unless the chart has a
    cache on each node."""

    cache_size: Size | None = None
    """The size, such as 500Gi, to which the pods prune the claim in cacheClaimName. They remove what was used longest
    ago, and nothing that a pod is using. Without a size, no download is removed, and kernels may take 20Gi."""


class Resources(SpecPart):
    """The CPU, memory and other resources of each pod. Set GPUs with spec.gpus, not here."""

    model_config = cel_rules(
        *(
            (f"!has(self.{side}) || !('{GPU_RESOURCE}' in self.{side})", _USE_SPEC_GPUS)
            for side in ("requests", "limits")
        )
    )

    requests: dict[str, Quantity] = Field(default_factory=dict, max_length=MAX_ADDITIONS)
    """The resources that the scheduler reserves for each pod. A resource that is neither here nor in limits has a
    default. With one GPU, that is 2 CPUs and 8Gi of memory, and each further GPU adds 1 CPU and 4Gi. The memory of
    tuning.kvCache.offloadSize is added too. With GPUs, ephemeral-storage is 4Gi, plus 16Gi for each GPU if the weights
    are downloaded without a cache. Without GPUs, the default is 100m of CPU and 1Gi of memory."""

    limits: dict[str, Quantity] = Field(default_factory=dict, max_length=MAX_ADDITIONS)
    """The maximum resources that each pod may use. An engine that runs without GPUs starts one thread per CPU of its
    limit."""

    @model_validator(mode="after")
    def _sets_no_gpu_resource(self) -> Self:
        if GPU_RESOURCE in self.requests | self.limits:
            raise ValueError(_USE_SPEC_GPUS)
        return self


class Variable(SpecPart):
    """An environment variable."""

    name: str = Field(min_length=1, max_length=253)
    """The variable's name."""

    value: str | None = None
    """The variable's value."""

    value_from: KubernetesValue | None = None
    """The source of the variable's value, as a Kubernetes EnvVarSource."""


class PullSecret(SpecPart):
    """A reference to a Secret that holds credentials for an image registry."""

    name: ObjectName
    """The Secret's name."""


def _open_object(*rules: tuple[str, str]) -> ConfigDict:
    """The config of a Kubernetes type of which only some fields are validated here."""
    return cel_rules(*rules, is_open=True) | ConfigDict(extra="allow")


class ExtraVolume(SpecPart):
    """A Kubernetes Volume."""

    model_config = _open_object(
        (f"!(self.name in {list(OWN_VOLUMES)}) && !self.name.startsWith('{ADAPTER_VOLUME_PREFIX}')", _TAKEN_VOLUME)
    )

    name: LabelName
    """The volume's name."""

    @model_validator(mode="after")
    def _has_a_free_name(self) -> Self:
        if self.name in OWN_VOLUMES or self.name.startswith(ADAPTER_VOLUME_PREFIX):
            raise ValueError(_TAKEN_VOLUME)
        return self


class ExtraMount(SpecPart):
    """A Kubernetes VolumeMount."""

    model_config = _open_object()

    name: LabelName
    """The volume's name."""

    mount_path: Annotated[str, Field(max_length=4096), Pattern("^/", "start the path with '/'")]
    """Where the volume appears."""


class ExtraContainer(SpecPart):
    """A Kubernetes Container. Unless it has a securityContext, it drops all capabilities and cannot gain any."""

    model_config = _open_object((f"self.name != '{OWN_CONTAINER}'", _TAKEN_CONTAINER))

    name: LabelName
    """The container's name."""

    image: str = Field(min_length=1)
    """The container's image."""

    @model_validator(mode="after")
    def _has_a_free_name(self) -> Self:
        if self.name == OWN_CONTAINER:
            raise ValueError(_TAKEN_CONTAINER)
        return self


class PodSettings(SpecPart):
    """The resources, placement and environment of the model's pods. Changing them starts a rollout."""

    model_config = cel_rules(
        (
            f"!has(self.volumeMounts) || self.volumeMounts.all(mount, mount.name in {list(OWN_VOLUMES)} "
            "|| has(self.volumes) && self.volumes.exists(volume, volume.name == mount.name))",
            _UNKNOWN_VOLUME,
        ),
        (
            "!has(self.sidecars) || !has(self.initContainers) "
            "|| self.sidecars.all(one, self.initContainers.all(other, one.name != other.name))",
            _REPEATED_CONTAINER,
        ),
    )

    image: str | None = Field(default=None, min_length=1)
    """A runtime image to use instead of the one configured in the Helm chart."""

    image_pull_secrets: tuple[PullSecret, ...] = ()
    """The Secrets that hold credentials for pulling the image."""

    resources: Resources = Resources()
    """The CPU, memory and other resources of each pod. Set GPUs with spec.gpus, not here."""

    env: tuple[Variable, ...] = ()
    """Additional environment variables. They override variables of the same name that the operator sets."""

    env_from: tuple[KubernetesValue, ...] = ()
    """A list of Kubernetes EnvFromSources, such as a Secret with the credentials of a bucket."""

    volumes: tuple[ExtraVolume, ...] = Field(default=(), max_length=MAX_ADDITIONS, json_schema_extra=BY_NAME)
    """Additional Kubernetes Volumes."""

    volume_mounts: tuple[ExtraMount, ...] = Field(
        default=(), max_length=MAX_ADDITIONS, json_schema_extra=keyed_by("mountPath")
    )
    """Additional Kubernetes VolumeMounts for the model's container. Each names one of volumes, or one of the operator's
    own. A mount at a path that the operator uses, such as /dev/shm or /tmp, replaces the operator's."""

    init_containers: tuple[ExtraContainer, ...] = Field(default=(), max_length=MAX_ADDITIONS, json_schema_extra=BY_NAME)
    """Kubernetes Containers that run to their end before the model's container starts."""

    sidecars: tuple[ExtraContainer, ...] = Field(default=(), max_length=MAX_ADDITIONS, json_schema_extra=BY_NAME)
    """Kubernetes Containers that start before the init containers, and stop after the model's container."""

    scheduler_name: str = Field(default="", max_length=253)
    """The scheduler that places the pods. By default it is Kubernetes' own."""

    labels: dict[str, str] = Field(default_factory=dict)
    """Additional pod labels."""

    annotations: dict[str, str] = Field(default_factory=dict)
    """Additional pod annotations."""

    node_selector: dict[str, str] = Field(default_factory=dict)
    """Labels that a node must have to run the pods."""

    tolerations: tuple[KubernetesValue, ...] = ()
    """A list of Kubernetes Tolerations. A pod with GPUs already tolerates the nvidia.com/gpu taint."""

    affinity: KubernetesValue | None = None
    """The pods' scheduling constraints, as a Kubernetes Affinity."""

    topology_spread_constraints: tuple[KubernetesValue, ...] = ()
    """A list of Kubernetes TopologySpreadConstraints for the pods."""

    priority_class_name: ObjectName | None = None
    """The pods' PriorityClass."""

    runtime_class_name: ObjectName | None = None
    """The pods' RuntimeClass, for clusters where NVIDIA's runtime is not the default."""

    service_account_name: ObjectName | None = None
    """The pods' ServiceAccount. Its API token is not mounted."""

    security_context: KubernetesValue | None = None
    """A Kubernetes PodSecurityContext. Its fields override the operator's defaults."""

    lock_memory: bool = False
    """Whether the model's container gets the capability IPC_LOCK, which RDMA needs. It then runs as root, since no
    other user keeps an added capability. Pod Security allows that only at the level privileged."""

    startup_timeout_seconds: int = Field(default=3600, ge=10, le=86_400)
    """How long a new pod may take to download and load the model before it is restarted."""

    @model_validator(mode="after")
    def _mounts_only_its_volumes(self) -> Self:
        known = {*OWN_VOLUMES, *(volume.name for volume in self.volumes)}
        if unknown := sorted({mount.name for mount in self.volume_mounts} - known):
            raise ValueError(f"{_UNKNOWN_VOLUME}: {', '.join(unknown)}")
        return self

    @model_validator(mode="after")
    def _repeats_nothing(self) -> Self:
        for fault, values in (
            ("two volumes are named", [each.name for each in self.volumes]),
            ("two containers are named", [each.name for each in (*self.sidecars, *self.init_containers)]),
            ("two volumes are mounted at", [each.mount_path for each in self.volume_mounts]),
        ):
            if repeated := next((value for value in values if values.count(value) > 1), None):
                raise ValueError(f"{fault} {repeated}")
        return self

    @property
    def extensions(self) -> list[str]:
        """The fields that are set, of those that an installation can forbid."""
        names = ("volumes", "volume_mounts", "env_from", "init_containers", "sidecars", "lock_memory")
        return [to_camel(name) for name in names if getattr(self, name)]
