"""Diagnoses why a pod is not ready, and gives the next step for the user."""

import json
import re
from collections.abc import Sequence
from datetime import datetime, timedelta

from truecast.spec.pod import OWN_CONTAINER
from truecast_operator.kube.kinds import Object, condition_of, is_ready
from truecast_operator.names import UPGRADE_ANNOTATION
from truecast_operator.status.findings import Finding, sentences, shortened

# kubelet often fails a first mount while its caches fill.
MOUNT_FAILURES_TO_REPORT = 3
# A pod that was created within this time of another's eviction counts as its replacement.
REPLACEMENT_WINDOW = timedelta(minutes=1)

NEXT_STEPS = {
    "GpuUnavailable": "Free or add GPUs, lower spec.gpus or spec.replicas, or check that nodes offer this kind.",
    "GpuClaimMissing": "Create that ResourceClaimTemplate and its DeviceClass, or correct spec.gpuClaimTemplateName.",
    "Unschedulable": "Check the resources, nodeSelector, affinity and tolerations in spec.pod.",
    "ClaimMissing": "Create the claim in this namespace, or correct spec.model or spec.hub.cacheClaimName.",
    "ClaimUnbound": "See why with `kubectl describe pvc`.",
    "SecretMissing": "Create the Secret in this namespace, or correct its name in spec.access, spec.hub or spec.pod.",
    "ConfigMapMissing": "Create the ConfigMap in this namespace, or correct the reference in spec.pod.",
    "MountFailed": "See the pod's events with `kubectl describe pod`.",
    "ImagePullFailed": "Check the chart's runtime.images or spec.pod.image, and spec.pod.imagePullSecrets.",
    "ContainerRejected": "Check spec.pod.",
    "PodRejected": "Check the namespace's quota and Pod Security level, and spec.pod.",
    "OutOfMemory": "Raise the memory in spec.pod.resources, or choose a smaller model.",
    "Evicted": "Check the node, and request what the pod needs, such as ephemeral-storage, in spec.pod.resources.",
    "GpuOutOfMemory": "Raise spec.gpus or use a larger GPU, or lower contextLength or maxBatchSize in spec.tuning.",
    "CrashLoop": "Read `kubectl logs --previous`. If the load is only slow, raise spec.pod.startupTimeoutSeconds.",
    "Unresponsive": "Read `kubectl logs`, and check its node. A pod whose engine is dead or hung restarts by itself.",
    "EngineFailed": "The pod restarts by itself. If it happens again, read `kubectl logs --previous`.",
    "ModelGated": "Accept the model's terms on Hugging Face, and set spec.hub.tokenSecretRef.",
    "ModelNotFound": "Check spec.model. For the hub, also check spec.revision and spec.hub.tokenSecretRef.",
    "StorageDenied": "Give the pod access to the bucket, through spec.pod.envFrom or spec.pod.serviceAccountName.",
    "DownloadFailed": "Check the network, the endpoint and the free disk space. The download resumes by itself.",
    "WeightsChanged": f"Put the old files back, or roll out the new ones: give {UPGRADE_ANNOTATION} a new value.",
    "InitContainerFailed": "Read its log with `kubectl logs --container`, and check it in spec.pod.",
    "ModelLoadFailed": "Read `kubectl logs --previous`, and check that the engine supports the model.",
    "SchemaInvalid": "Correct it in spec.schemas.",
    "ConfigInvalid": f"Correct the spec. If a setting needs a newer runtime, give {UPGRADE_ANNOTATION} a new value.",
}
# The reasons that the runtime may write to its termination log.
_RUNTIME_REASONS = (
    "ModelGated",
    "ModelNotFound",
    "ModelLoadFailed",
    "SchemaInvalid",
    "ConfigInvalid",
    "EngineFailed",
    "StorageDenied",
    "DownloadFailed",
    "WeightsChanged",
)
_EXIT_REASONS = (*_RUNTIME_REASONS, "OutOfMemory", "GpuOutOfMemory", "CrashLoop", "InitContainerFailed")
# A signal's exit code is 128 more than its number.
_CRASHES = {
    132: "an instruction that this CPU does not have (SIGILL)",
    134: "a library aborted (SIGABRT)",
    135: "a file in use was cut short or could not be read (SIGBUS)",
    136: "a library divided by zero (SIGFPE)",
    139: "a library crashed (SIGSEGV)",
}
_PULL_REASONS = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "ImageInspectError")
# Any resource with a domain is a device. The second is how the scheduler reports that DRA has none free.
_NO_GPU = re.compile(r"Insufficient [-a-z0-9.]+/|cannot allocate all claims")
_MISSING = (
    ("GpuClaimMissing", re.compile(r"device class \S+ does not exist")),
    ("SecretMissing", re.compile(r'secret "[^"]+" not found|couldn\'t find key \S+ in Secret \S+')),
    ("ConfigMapMissing", re.compile(r'configmap "[^"]+" not found|couldn\'t find key \S+ in ConfigMap \S+')),
    ("ClaimMissing", re.compile(r'persistentvolumeclaim "[^"]+" not found')),
)


def pod_fault(pod: Object, events: Sequence[Object] = (), engine_fault: str | None = None) -> Finding | None:
    """Returns why the pod is not ready, or None if it is ready or starting normally."""
    if is_ready(pod):
        return None
    return (
        _scheduling_fault(pod)
        or _waiting_fault(pod)
        or _init_fault(pod)
        or _lost_readiness_fault(pod, engine_fault)
        or _exit_fault(pod)
        or _claim_fault(pod, events)
        or _mount_fault(events)
    )


def group_fault(resource: Object) -> Finding | None:
    """Repeats the exit that the status names, because a LeaderWorkerSet deletes a pod that has exited."""
    before = condition_of(resource, "RolledOut")
    is_current = before.get("observedGeneration") == resource["metadata"]["generation"]
    return Finding(before["reason"], before["message"]) if is_current and before["reason"] in _EXIT_REASONS else None


def eviction_fault(failed_pods: Sequence[Object], pods: Sequence[Object]) -> Finding | None:
    """Reports an eviction until the replacement pod is ready.

    Otherwise repeated evictions would look like a slow start.
    """
    if not failed_pods:
        return None
    created = [datetime.fromisoformat(pod["metadata"]["creationTimestamp"]) for pod in pods if not is_ready(pod)]
    for failed in sorted(failed_pods, key=ended_at, reverse=True):
        reason, message = failed["status"].get("reason"), failed["status"].get("message", "")
        if reason and any(abs(time - ended_at(failed)) <= REPLACEMENT_WINDOW for time in created):
            cause = f"The node terminated the previous pod ({reason}): {message}".strip(": ")
            return _fault("OutOfMemory" if "low on resource: memory" in message else "Evicted", cause)
    return None


def creation_fault(deployment: Object) -> Finding | None:
    failure = condition_of(deployment, "ReplicaFailure")
    if failure.get("status") != "True":
        return None
    return _fault("PodRejected", re.sub(r'^pods "[^"]*" is ', "The pod is ", failure.get("message", "")))


def is_being_created(pod: Object) -> bool:
    """Whether its claim for GPUs or its container is still being created. Only Events show what blocks that."""
    has_begun = any(each.get("imageID") for each in _init_statuses(pod))
    is_waiting = _waiting(pod).get("reason") in ("ContainerCreating", "PodInitializing") and not has_begun
    return is_waiting or _lacks_its_claim(pod)


def last_exit_time(pod: Object) -> str:
    """Returns an empty string if the container has never ended."""
    return str(_last_exit(pod).get("finishedAt") or "")


def was_ready(pod: Object) -> bool:
    """Whether the running container was ready, and no longer is."""
    started = container_status(pod).get("state", {}).get("running", {}).get("startedAt")
    return bool(started) and not is_ready(pod) and condition_of(pod, "Ready").get("lastTransitionTime", "") > started


def is_queued(pod: Object) -> bool:
    return condition_of(pod, "PodScheduled").get("reason") == "SchedulingGated"


def _scheduling_fault(pod: Object) -> Finding | None:
    scheduled = condition_of(pod, "PodScheduled")
    if is_queued(pod):
        return Finding("Queued", "A scheduling gate holds the pod, as Kueue does until it has quota.", warning=False)
    if scheduled.get("reason") != "Unschedulable":
        return None
    cause = re.split(r" (?:no new claims to deallocate|preemption:)", scheduled.get("message", ""))[0]
    if _NO_GPU.search(cause):
        return _fault("GpuUnavailable", cause)
    return _missing(cause) or _fault("ClaimUnbound" if "unbound" in cause else "Unschedulable", cause)


def _waiting_fault(pod: Object) -> Finding | None:
    images = {
        each["name"]: each["image"] for part in ("initContainers", "containers") for each in pod["spec"].get(part, ())
    }
    for status in (*_init_statuses(pod), container_status(pod)):
        waiting = status.get("state", {}).get("waiting", {})
        if waiting.get("reason") in _PULL_REASONS:
            # kubelet's message is not quoted, because it alternates between the error and a back-off notice.
            of_weights = (each["image"]["reference"] for each in pod["spec"].get("volumes", ()) if "image" in each)
            image = " or ".join([images[status["name"]], *of_weights])
            return _fault("ImagePullFailed", f"Cannot pull {image}; `kubectl describe pod` shows the registry's error")
        if waiting.get("reason") in ("CreateContainerConfigError", "CreateContainerError"):
            cause = waiting.get("message", "")
            return _missing(cause) or _fault("ContainerRejected", cause)
    return None


def _init_fault(pod: Object) -> Finding | None:
    """Covers sidecars too, which are init containers that keep running."""
    for status in _init_statuses(pod):
        ended = status.get("state", {}).get("terminated") or status.get("lastState", {}).get("terminated", {})
        if ended.get("exitCode") and not status.get("ready"):
            return _fault("InitContainerFailed", f"The container {status['name']} exited with code {ended['exitCode']}")
    return None


def _init_statuses(pod: Object) -> list[Object]:
    return list(pod.get("status", {}).get("initContainerStatuses", ()))


def _lost_readiness_fault(pod: Object, engine_fault: str | None) -> Finding | None:
    if not was_ready(pod):
        return None
    return _fault("Unresponsive", f"The pod was ready, and {engine_fault or 'no longer passes its readiness probe'}")


def _exit_fault(pod: Object) -> Finding | None:
    """Reports the last exit until the pod is ready again. Otherwise the reason would change with every restart."""
    ended = _last_exit(pod)
    if not ended:
        return None
    if ended.get("reason") == "OOMKilled":
        return _fault("OutOfMemory", "The pod was killed for using too much memory")
    reason, cause = _parse_termination_message(ended.get("message", ""))
    if "CUDA out of memory" in cause:
        return _fault("GpuOutOfMemory", cause)
    if reason:
        return _fault(reason, cause)
    code = ended.get("exitCode")
    meaning = f", after {_CRASHES[code]}" if code in _CRASHES else ""
    return _fault("CrashLoop", f"The pod exited with code {code}{meaning}")


def _last_exit(pod: Object) -> Object:
    container = container_status(pod)
    return dict(container.get("state", {}).get("terminated") or container.get("lastState", {}).get("terminated", {}))


def _parse_termination_message(message: str) -> tuple[str | None, str]:
    try:
        report = json.loads(message)
    except (ValueError, RecursionError):
        report = None
    match report:
        case {"reason": str(reason), "message": str(cause)} if reason in _RUNTIME_REASONS:
            return reason, cause
    return None, "CUDA out of memory" if "CUDA out of memory" in message else ""


def _claim_fault(pod: Object, events: Sequence[Object]) -> Finding | None:
    causes = [event.get("message", "") for event in events if event.get("reason") == "FailedResourceClaimCreation"]
    if not causes or not _lacks_its_claim(pod):
        return None
    return _fault("GpuClaimMissing", f"The pod gets no claim for GPUs: {min(causes).rpartition(': ')[2]}")


def _lacks_its_claim(pod: Object) -> bool:
    return bool(pod["spec"].get("resourceClaims")) and not pod.get("status", {}).get("resourceClaimStatuses")


def _mount_fault(events: Sequence[Object]) -> Finding | None:
    if any(event.get("reason") in ("Pulling", "Pulled") for event in events):
        return None  # the pull starts once everything is mounted
    for event in events:
        reason, message = event.get("reason"), event.get("message", "")
        if reason in ("FailedMount", "FailedAttachVolume"):
            if missing := _missing(message):
                return missing
            if event.get("count", 1) >= MOUNT_FAILURES_TO_REPORT:
                return _fault("MountFailed", message)
    return None


def ended_at(pod: Object) -> datetime:
    """Returns the latest timestamp of an ended pod. A pod that its node never admitted has no conditions."""
    changes = [condition.get("lastTransitionTime") for condition in pod["status"].get("conditions", ())]
    times = (pod["metadata"]["creationTimestamp"], pod["status"].get("startTime"), *changes)
    return max(datetime.fromisoformat(time) for time in times if time)


def _missing(message: str) -> Finding | None:
    for reason, pattern in _MISSING:
        if found := pattern.search(message):
            return _fault(reason, found[0])
    return None


def _waiting(pod: Object) -> dict[str, str]:
    return dict(container_status(pod).get("state", {}).get("waiting", {}))


def container_status(pod: Object) -> Object:
    statuses: list[Object] = pod.get("status", {}).get("containerStatuses", [])
    return next((status for status in statuses if status["name"] == OWN_CONTAINER), {})


def _fault(reason: str, cause: str) -> Finding:
    return Finding(reason, sentences(shortened(cause), NEXT_STEPS[reason]))
