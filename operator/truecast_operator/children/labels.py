"""The labels and annotations through which other tools see a model's children and pods."""

import json
import re
from collections.abc import Mapping

from truecast_operator.kube.kinds import Object
from truecast_operator.names import ADMIN_PORT

# A tool that deploys the resource would take a child with one of these for its own, and prune it.
_TRACKING = re.compile(
    r"app\.kubernetes\.io/(instance|managed-by)|(.+\.)?(argoproj\.io|fluxcd\.io|helm\.sh|k14s\.io|truecast\.dev)/.*"
    r"|applyset\.kubernetes\.io/.*"
)
_QUEUE = re.compile(r"kueue\.x-k8s\.io/.*")
QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
_FIXED_BY_KUEUE = (QUEUE_LABEL, "kueue.x-k8s.io/priority-class")
# The Services and policies of the application that the model belongs to select its own pods by these.
_SELECTING = re.compile(r"app|component|name|release|version|app\.kubernetes\.io/.*")
_MESH = re.compile(r"(.+\.)?(istio|linkerd)\.io/.*")


def for_children(labels: Mapping[str, str], *, runs_the_model: bool) -> dict[str, str]:
    """Only the model's own workload joins a queue of Kueue. A proxy must not wait for GPUs."""
    return _without(labels, _TRACKING) if runs_the_model else _without(labels, _TRACKING, _QUEUE)


def kept_queue_labels(wanted: Mapping[str, str], live: Object) -> dict[str, str]:
    """Returns the labels to give a workload. Kueue would refuse every write to it that changed its queue or priority.

    It allows a new value only while no pod is ready, and never allows one to be removed.
    """
    present, labels = live["metadata"].get("labels", {}), dict(wanted)
    for name in _FIXED_BY_KUEUE:
        if live.get("status", {}).get("readyReplicas") or name not in wanted:
            labels.pop(name, None)
            labels |= {name: present[name]} if name in present else {}
    return labels


def for_pods(labels: Mapping[str, str]) -> dict[str, str]:
    """Kueue labels the pods itself."""
    return _without(labels, _TRACKING, _QUEUE, _SELECTING)


def istio_annotations(grace_seconds: int) -> dict[str, str]:
    """They have no effect without Istio's sidecar."""
    proxy = {
        "holdApplicationUntilProxyStarts": True,  # or a download could begin before the pod has a network
        "terminationDrainDuration": f"{grace_seconds}s",  # its default of 5 s would cut streams off
        "proxyMetadata": {"EXIT_ON_ZERO_ACTIVE_CONNECTIONS": "true"},
    }
    # The operator and Prometheus may be outside the mesh.
    return {"traffic.sidecar.istio.io/excludeInboundPorts": str(ADMIN_PORT), "proxy.istio.io/config": json.dumps(proxy)}


def mesh_annotations(annotations: Mapping[str, str]) -> dict[str, str]:
    """Those of the model's pods that its proxies need too. Others, such as for a second network, are left out."""
    return {name: value for name, value in annotations.items() if _MESH.fullmatch(name)}


def _without(labels: Mapping[str, str], *patterns: re.Pattern[str]) -> dict[str, str]:
    return {name: value for name, value in labels.items() if not any(each.fullmatch(name) for each in patterns)}
