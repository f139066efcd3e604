"""The template of a model's pods."""

import json
import math
from dataclasses import replace

from truecast.spec.base import SpecPart
from truecast.spec.pod import GPU_RESOURCE, OWN_CONTAINER, ExtraContainer
from truecast.spec.release import REVISION_LENGTH
from truecast.spec.resource import ModelSpec
from truecast.spec.sizes import GIB, size_of
from truecast_operator.children.disk_cache import IMAGE_GROUP, DiskCache, disk_cache, folder_opener
from truecast_operator.children.labels import for_pods, istio_annotations
from truecast_operator.children.model import Model, labels, omit_empty
from truecast_operator.children.networking import wanted_scheme
from truecast_operator.children.volumes import (
    CHAT_TEMPLATE_ANNOTATION,
    MANIFEST_ANNOTATION,
    MANIFEST_FILE,
    MANIFEST_FOLDER,
    RELEASE_FOLDER,
    SCHEMAS_FILE,
    SCHEMAS_FOLDER,
    Volume,
    in_the_pod,
    volumes,
)
from truecast_operator.digests import digest
from truecast_operator.kube.kinds import STRUCTURED_MODEL, Object, annotation_of
from truecast_operator.names import ADMIN_PORT, API_PORT, REVISION_LABEL, TENANT_SECRET
from truecast_operator.settings import Settings

INPUTS_ANNOTATION = "truecast.dev/inputs"
ADAPTER_CLAIMS_ANNOTATION = "truecast.dev/adapter-claims"

# A stopping pod goes on accepting requests for this long, until every node has taken it out of the Service.
SHUTDOWN_DELAY_SECONDS = 5
EXIT_SECONDS = 15
STARTUP_PROBE_SECONDS = 2
GPU_CLAIM = "gpus"
UNPRIVILEGED = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}

# Linux takes an added capability away again from a program that does not start as root.
_LOCKS_MEMORY = {"capabilities": {"drop": ["ALL"], "add": ["IPC_LOCK"]}, "runAsUser": 0, "runAsNonRoot": False}
_EARLIER_BATCH_SIZE, _EARLIER_MEMORY_PERCENT = 64, 90
_RUNTIME_FIELDS = {
    "model",
    "model_file",
    "revision",
    "served_names",
    "trust_remote_code",
    "engine",
    "gpus",
    "nodes",
    "tuning",
    "serving",
}
_POD_FIELDS = dict.fromkeys([*_RUNTIME_FIELDS, "gpu_resource", "gpu_claim_template_name", "hub", "pod"], True) | {
    "access": {"api_keys_secret_name", "tls_secret_name"}
}


def inputs_digest(model: Model) -> str:
    """Returns a digest that changes exactly when the model's owner makes a change that needs new pods.

    Fields at their defaults are left out, so a release that adds a field does not change the digest.
    """
    fields = model.spec.model_dump(mode="json", by_alias=True, include=_POD_FIELDS, exclude_defaults=True)
    lora = [] if model.adapter_claims is None else [model.adapter_claims]
    settings = {name: value for name, value in fields.items() if value != {}}
    chat_template = [] if model.chat_template is None else [model.chat_template]
    return digest([settings, model.upgrade_request, *lora, *chat_template])


def earlier_inputs_digest(model: Model) -> str:
    """Returns the digest of releases before 0.3.0. They had two more defaults, which stored resources still hold."""
    tuning, cache = model.spec.tuning, model.spec.tuning.kv_cache
    if cache.memory_percent == _EARLIER_MEMORY_PERCENT:
        tuning = tuning.model_copy(update={"kv_cache": cache.model_copy(update={"memory_percent": None})})
    if tuning.max_batch_size == _EARLIER_BATCH_SIZE:
        tuning = tuning.model_copy(update={"max_batch_size": None})
    return inputs_digest(replace(model, spec=model.spec.model_copy(update={"tuning": tuning})))


def adapter_claims_of(pod: Object | None) -> tuple[str, ...] | None:
    """Returns the `Model.adapter_claims` that a pod or a template was made for."""
    listed = annotation_of(pod, ADAPTER_CLAIMS_ANNOTATION)
    return None if listed is None else tuple(listed.split())


def runtime_spec_of(template: Object) -> Object:
    """Returns the fields of the spec that the template gives to `truecast serve`."""
    return dict(json.loads(annotation_of(template, MANIFEST_ANNOTATION) or "{}").get("spec", {}))


def nodes_of(template: Object) -> int:
    return int(runtime_spec_of(template).get("nodes", 1))


def revision_of(pod: Object | None) -> str:
    """Returns the revision of a pod or a template. Those of release 0.1.0 have no label, and go by their inputs."""
    label: str | None = (pod or {}).get("metadata", {}).get("labels", {}).get(REVISION_LABEL)
    return label or (annotation_of(pod, INPUTS_ANNOTATION) or "")[:REVISION_LENGTH]


def pod_template(model: Model, settings: Settings) -> Object:
    """Returns the template of a new revision.

    Its name covers all of the template. It also covers the resource and its generation, so that it is never given again
    to pods that may load other weights.
    """
    template = _unnamed_template(model, settings)
    template["metadata"]["labels"][REVISION_LABEL] = digest([template, model.uid, model.generation])[:REVISION_LENGTH]
    return template


def _unnamed_template(model: Model, settings: Settings) -> Object:
    spec, pod = model.spec, model.spec.pod
    cache = disk_cache(model, settings)
    mounted = list(volumes(model, cache))
    container = _container(model, settings, mounted, cache)
    taints = dict.fromkeys((GPU_RESOURCE, spec.gpu_resource_name) if spec.gpu_count else ())
    claim = spec.gpu_claim_template_name
    grace_seconds = SHUTDOWN_DELAY_SECONDS + spec.serving.drain_seconds + EXIT_SECONDS
    annotations = {MANIFEST_ANNOTATION: _manifest(model), INPUTS_ANNOTATION: inputs_digest(model)}
    if model.adapter_claims is not None:
        annotations[ADAPTER_CLAIMS_ANNOTATION] = " ".join(model.adapter_claims)
    if model.chat_template is not None:
        annotations[CHAT_TEMPLATE_ANNOTATION] = model.chat_template
    return {
        "metadata": {
            "labels": for_pods(model.labels) | pod.labels | labels(model.key.name),
            "annotations": istio_annotations(grace_seconds) | pod.annotations | annotations,
        },
        "spec": omit_empty(
            containers=[container],
            initContainers=[
                *([folder_opener(container)] if cache and cache.is_on_the_node else []),
                *(_users_container(each) | {"restartPolicy": "Always"} for each in pod.sidecars),
                *map(_users_container, pod.init_containers),
            ],
            volumes=[*({"name": volume.name, **volume.source} for volume in mounted), *map(_dump, pod.volumes)],
            resourceClaims=[{"name": GPU_CLAIM, "resourceClaimTemplateName": claim}] if claim else None,
            securityContext=_pod_security(spec, settings, cache),
            serviceAccountName=pod.service_account_name,
            automountServiceAccountToken=False,
            enableServiceLinks=False,  # a Service named truecast would set TRUECAST_ variables
            terminationGracePeriodSeconds=grace_seconds,
            imagePullSecrets=[{"name": secret.name} for secret in pod.image_pull_secrets],
            nodeSelector=pod.node_selector,
            tolerations=[
                *({"key": key, "operator": "Exists", "effect": "NoSchedule"} for key in taints),
                *pod.tolerations,
            ],
            affinity=pod.affinity,
            topologySpreadConstraints=list(pod.topology_spread_constraints),
            priorityClassName=pod.priority_class_name,
            runtimeClassName=pod.runtime_class_name,
            schedulerName=pod.scheduler_name or None,
        ),
    }


def _dump(part: SpecPart) -> Object:
    return part.model_dump(mode="json", by_alias=True)


def _users_container(container: ExtraContainer) -> Object:
    return {"securityContext": UNPRIVILEGED} | _dump(container)


def _manifest(model: Model) -> str:
    """Returns the manifest that `truecast serve` reads.

    Defaults are left out, so that an older image can read it unless a newer field is set.
    """
    spec = model.spec.model_dump(mode="json", by_alias=True, include=_RUNTIME_FIELDS, exclude_defaults=True)
    spec["model"] = in_the_pod(model, model.spec.model)
    if model.adapter_claims is not None:
        spec.setdefault("tuning", {}).setdefault("lora", {})
    if size := model.spec.hub.cache_size:  # a variable passes it on, which an older image would ignore
        spec["hub"] = {"cacheClaimName": model.spec.hub.cache_claim_name, "cacheSize": size}
    kind = STRUCTURED_MODEL
    return json.dumps(
        {"apiVersion": kind.api_version, "kind": kind.name, "metadata": model.key._asdict(), "spec": spec}
    )


def _container(model: Model, settings: Settings, mounted: list[Volume], cache: DiskCache | None) -> Object:
    spec, needs = model.spec, model.spec.pod_requirements
    return {
        "name": OWN_CONTAINER,
        "image": spec.pod.image or settings.runtime_images[needs.image],
        "imagePullPolicy": settings.image_pull_policy,
        # No `command`: NVIDIA's image finds its libraries only through its entry point.
        "args": [
            "serve",
            f"{MANIFEST_FOLDER}/{MANIFEST_FILE}",
            f"--schemas={SCHEMAS_FOLDER}/{SCHEMAS_FILE}",
            "--host=0.0.0.0",
            f"--port={API_PORT}",
            f"--admin-port={ADMIN_PORT}",
            # An image that is too old to wait for its release refuses this option, and so gets no traffic either.
            *([f"--release={RELEASE_FOLDER}"] if model.tests_releases else []),
        ],
        "ports": [
            {"name": wanted_scheme(model).pod_port, "containerPort": API_PORT, "protocol": "TCP"},
            {"name": "admin", "containerPort": ADMIN_PORT, "protocol": "TCP"},
        ],
        "envFrom": [*spec.pod.env_from, {"secretRef": {"name": TENANT_SECRET}}],
        "env": _environment(spec, mounted),
        "resources": _resources(spec, cache),
        "volumeMounts": _mounts(spec, mounted),
        "startupProbe": _probe(
            "/startupz" if model.tests_releases else "/readyz",
            STARTUP_PROBE_SECONDS,
            math.ceil(spec.pod.startup_timeout_seconds / STARTUP_PROBE_SECONDS),
        ),
        "readinessProbe": _probe("/readyz", period=2, failures=3),
        "livenessProbe": _probe("/healthz", period=needs.liveness_period_seconds, failures=6),
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": UNPRIVILEGED
        | {"readOnlyRootFilesystem": not needs.writes_to_its_image}
        | (_LOCKS_MEMORY if spec.pod.lock_memory else {}),
    }


def _mounts(spec: ModelSpec, mounted: list[Volume]) -> list[Object]:
    taken = {mount.mount_path.rstrip("/") for mount in spec.pod.volume_mounts}
    return [*(volume.mount for volume in mounted if volume.path not in taken), *map(_dump, spec.pod.volume_mounts)]


def _probe(path: str, period: int, failures: int) -> Object:
    request = {"path": path, "port": "admin"}
    return {"httpGet": request, "periodSeconds": period, "timeoutSeconds": 5, "failureThreshold": failures}


def _environment(spec: ModelSpec, mounted: list[Volume]) -> list[Object]:
    values = {
        "TRUECAST_SHUTDOWN_DELAY_SECONDS": str(SHUTDOWN_DELAY_SECONDS),
        "TRUECAST_TERMINATION_LOG": "/dev/termination-log",
    }
    for volume in mounted:
        values |= volume.variables
    values |= spec.pod_requirements.variables
    variables: dict[str, Object] = {name: {"value": value} for name, value in values.items()}
    variables["TRUECAST_REVISION"] = _from_field(f"metadata.labels['{REVISION_LABEL}']")
    if spec.nodes > 1:  # the LeaderWorkerSet's webhook sets this label and that variable
        variables["TRUECAST_NODE_RANK"] = _from_field("metadata.labels['leaderworkerset.sigs.k8s.io/worker-index']")
        variables["TRUECAST_LEADER_ADDRESS"] = {"value": "$(LWS_LEADER_ADDRESS)"}
    if not spec.gpu_count or spec.pod_requirements.computes_on_cpu:
        variables["OMP_NUM_THREADS"] = {"valueFrom": {"resourceFieldRef": {"resource": "limits.cpu"}}}
    if token := spec.hub.token_secret_ref:
        variables["HF_TOKEN"] = {"valueFrom": {"secretKeyRef": {"name": token.name, "key": token.key}}}
    for variable in spec.pod.env:
        variables.pop(variable.name, None)  # the user's variables keep their order, which $(NAME) references need
        variables[variable.name] = omit_empty(value=variable.value, valueFrom=variable.value_from)
    return [{"name": name, **source} for name, source in variables.items()]


def _from_field(path: str) -> Object:
    return {"valueFrom": {"fieldRef": {"fieldPath": path}}}


def _default_requests(spec: ModelSpec, cache: DiskCache | None) -> dict[str, str]:
    """A pod that uses more than it requests is the first to be starved or evicted, and its GPUs then stand idle."""
    if not (gpus := spec.gpu_count):
        return {"cpu": "100m", "memory": "1Gi"}
    # The server and each GPU's process take a core each. The disk holds compiled kernels, and maybe the weights.
    disk = 4 + (16 * gpus if spec.is_downloaded and not cache else 0)
    memory = (4 + 4 * gpus) * GIB + spec.tuning.kv_cache.offload_bytes
    return {"cpu": str(1 + gpus), "memory": size_of(memory), "ephemeral-storage": f"{disk}Gi"}


def _resources(spec: ModelSpec, cache: DiskCache | None) -> Object:
    given = spec.pod.resources
    defaults = {name: amount for name, amount in _default_requests(spec, cache).items() if name not in given.limits}
    claims = [{"name": GPU_CLAIM}] if spec.gpu_claim_template_name else []
    name = spec.gpu_resource_name
    gpus = {name: (given.requests | given.limits).get(name, spec.gpu_count)} if spec.gpu_count and not claims else {}
    return omit_empty(requests={**defaults, **given.requests, **gpus}, limits={**given.limits, **gpus}, claims=claims)


def _pod_security(spec: ModelSpec, settings: Settings, cache: DiskCache | None) -> Object:
    context: Object = {"seccompProfile": {"type": "RuntimeDefault"}}
    if not spec.pod_requirements.runs_as_root:
        context["runAsNonRoot"] = True
    if spec.hub.cache_claim_name and not settings.platform_assigns_ids:
        context |= {"fsGroup": IMAGE_GROUP, "fsGroupChangePolicy": "OnRootMismatch"}
    context |= spec.pod.security_context or {}
    if cache and cache.is_on_the_node:
        given = context.get("supplementalGroups")
        context["supplementalGroups"] = [*(given if isinstance(given, list) else []), IMAGE_GROUP]
    return context
