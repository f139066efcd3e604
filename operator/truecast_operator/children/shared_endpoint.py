"""The objects of the endpoint that the models of a namespace share.

Only its ConfigMap names the models, so no pod is replaced when one joins or leaves.
"""

from collections.abc import Sequence
from typing import NamedTuple

from truecast.signals import HOLD_SIGTERM
from truecast_operator.children.monitoring import scrape_spec
from truecast_operator.children.networking import HTTP, service_port
from truecast_operator.children.pod import SHUTDOWN_DELAY_SECONDS
from truecast_operator.children.proxy import proxy_deployment, proxy_pod
from truecast_operator.children.secret import MAX_OWNERS
from truecast_operator.children.shared_routes import ROUTES_FILE, Route, Routes
from truecast_operator.children.volumes import Volume
from truecast_operator.children.workload import one_at_a_time
from truecast_operator.kube.kinds import CONFIG_MAP, DEPLOYMENT, DISRUPTION_BUDGET, POD_MONITOR, SERVICE, Kind, Object
from truecast_operator.names import (
    COMPONENT_LABEL,
    MANAGED_BY_LABEL,
    MANAGER,
    SHARED_ENDPOINT,
    SHARED_ENDPOINT_COMPONENT,
)
from truecast_operator.settings import Settings

KINDS = (CONFIG_MAP, SERVICE, DEPLOYMENT, DISRUPTION_BUDGET, POD_MONITOR)
REPLICAS = 2
RESOURCES = {"requests": {"cpu": "50m", "memory": "64Mi"}, "limits": {"memory": "1Gi"}}
# A stopping pod exits when its requests have ended. Its time for that is part of the pods' template, so it is set high
# enough for nearly every model that may join.
MIN_DRAIN_SECONDS = 3600

_SELECTOR = {MANAGED_BY_LABEL: MANAGER, COMPONENT_LABEL: SHARED_ENDPOINT_COMPONENT}
_LABELS = {"app.kubernetes.io/name": "truecast", **_SELECTOR}
_FOLDER = "/etc/truecast/routes"

POD_SELECTOR = ",".join(f"{label}={value}" for label, value in _SELECTOR.items())


class Member(NamedTuple):
    """All that the shared endpoint needs to know of a model."""

    name: str
    owner_reference: Object
    other_names: frozenset[str]
    seconds: int
    pull_secrets: frozenset[str]


def shared_url(namespace: str) -> str:
    return f"http://{SHARED_ENDPOINT}.{namespace}.svc/v1"


def is_shared_child(item: Object) -> bool:
    return bool(_SELECTOR.items() <= item["metadata"].get("labels", {}).items())


def shared_children(
    namespace: str, members: Sequence[Member], settings: Settings, running: Object | None = None
) -> dict[Kind, Object]:
    """Returns them in the order in which they are applied. `running` is the Deployment as it is now."""
    pod = _pod(members, settings, running)
    contents: dict[Kind, Object] = {
        CONFIG_MAP: {"data": {ROUTES_FILE: routes(namespace, members).model_dump_json()}},
        SERVICE: {"spec": {"type": "ClusterIP", "selector": _SELECTOR, "ports": [service_port(HTTP)]}},
        DEPLOYMENT: {"spec": proxy_deployment(REPLICAS, _SELECTOR, {"labels": _LABELS}, pod)},
        DISRUPTION_BUDGET: {"spec": one_at_a_time({"matchLabels": _SELECTOR})},
    }
    metadata = {
        "name": SHARED_ENDPOINT,
        "namespace": namespace,
        "labels": _LABELS,
        "ownerReferences": [member.owner_reference for member in members[:MAX_OWNERS]],
    }
    if (monitoring := settings.monitoring).enabled:
        contents[POD_MONITOR] = {
            "metadata": metadata | {"labels": monitoring.labels | _LABELS},
            "spec": scrape_spec(_SELECTOR, monitoring),
        }
    return {
        kind: {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata} | content
        for kind, content in contents.items()
    }


def routes(namespace: str, members: Sequence[Member]) -> Routes:
    """A resource's own name always wins, and another name that two models share is left out."""
    claims: dict[str, list[str]] = {}
    for member in members:
        for name in member.other_names:
            claims.setdefault(name, []).append(member.name)
    own = {member.name for member in members}
    return Routes(
        routes=tuple(
            Route(model=each.name, url=f"http://{each.name}.{namespace}.svc", seconds=each.seconds) for each in members
        ),
        other_names={name: found[0] for name, found in sorted(claims.items()) if len(found) == 1 and name not in own},
    )


def _pod(members: Sequence[Member], settings: Settings, running: Object | None) -> Object:
    seconds = max(MIN_DRAIN_SECONDS, *(member.seconds for member in members))
    variables = {"TRUECAST_ANSWER_SECONDS": seconds, "TRUECAST_SHUTDOWN_DELAY_SECONDS": SHUTDOWN_DELAY_SECONDS}
    path = {"TRUECAST_ROUTES": f"{_FOLDER}/{ROUTES_FILE}"}
    command = [*HOLD_SIGTERM, "python", "-m", "truecast_operator.shared_endpoint"]
    return proxy_pod(
        {"name": "proxy", "image": settings.operator_image, "command": command, "resources": RESOURCES},
        HTTP,
        variables,
        [Volume("routes", _FOLDER, {"configMap": {"name": SHARED_ENDPOINT}}, variables=path)],
        settings,
        terminationGracePeriodSeconds=SHUTDOWN_DELAY_SECONDS + seconds,
        imagePullSecrets=_pull_secrets(members, settings, running),
    )


def _pull_secrets(members: Sequence[Member], settings: Settings, running: Object | None) -> list[Object]:
    """It takes those of all its models, but keeps the ones that it has for as long as they pull its image."""
    if running and running.get("status", {}).get("availableReplicas", 0) >= REPLICAS:
        pod = running["spec"]["template"]["spec"]
        if pod["containers"][0]["image"] == settings.operator_image:
            return list(pod.get("imagePullSecrets", ()))
    return [{"name": name} for name in sorted({name for member in members for name in member.pull_secrets})]
