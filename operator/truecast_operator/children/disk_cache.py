"""Where a model's pods keep downloads and compiled kernels for later pods: on a claim, on the node, or nowhere."""

import posixpath
from dataclasses import dataclass

from truecast_operator.children.model import Model
from truecast_operator.kube.kinds import Object
from truecast_operator.settings import Settings

VOLUME = "downloads"
FOLDER = "/var/cache/huggingface"
IMAGE_GROUP = 65532


@dataclass(frozen=True, slots=True)
class DiskCache:
    source: Object
    variables: dict[str, str]

    @property
    def is_on_the_node(self) -> bool:
        return "hostPath" in self.source


def disk_cache(model: Model, settings: Settings) -> DiskCache | None:
    spec, node = model.spec, settings.node_cache
    has_a_use = spec.is_downloaded or model.adapter_claims is not None or spec.profile.kernel_folders
    is_replaced = any(each.mount_path.rstrip("/") == FOLDER for each in spec.pod.volume_mounts)
    if claim := spec.hub.cache_claim_name:
        if spec.location.is_mounted and model.adapter_claims is None and not spec.caches_kernels_on_a_claim:
            return None
        source, size = {"persistentVolumeClaim": {"claimName": claim}}, spec.hub.cache_size
    elif node.enabled and has_a_use and not (is_replaced or spec.trust_remote_code):  # its code could alter the others'
        path = posixpath.join(node.path, model.key.namespace)
        source, size = {"hostPath": {"path": path, "type": "DirectoryOrCreate"}}, node.size
    else:
        return None
    variables = {"TRUECAST_DISK_CACHE": FOLDER} | ({"TRUECAST_DISK_CACHE_SIZE": size} if size else {})
    if spec.profile.kernel_folders:
        # Only the API server gives a resource's UID away, and no model's pod has a token for it.
        variables["TRUECAST_KERNELS_KEY"] = model.uid
    return DiskCache(source, variables)


def folder_opener(own: Object) -> Object:
    """Returns the init container that lets the pod's group write to the node's folder, which kubelet makes for root.

    As the folder's owner it needs no capability. `own` is the model's container, whose image the node has anyway.
    """
    return {
        "name": "truecast-node-cache",
        "image": own["image"],
        "imagePullPolicy": own["imagePullPolicy"],
        "command": ["sh", "-c", f"chgrp {IMAGE_GROUP} {FOLDER} && chmod 2770 {FOLDER}"],
        "resources": {side: {"cpu": "100m", "memory": "64Mi"} for side in ("requests", "limits")},  # to stay Guaranteed
        "volumeMounts": [{"name": VOLUME, "mountPath": FOLDER}],
        "securityContext": {
            "runAsUser": 0,
            "runAsGroup": IMAGE_GROUP,
            "runAsNonRoot": False,
            "readOnlyRootFilesystem": True,
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
        },
    }
