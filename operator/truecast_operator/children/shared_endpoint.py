"""The Service, Deployment and disruption budget of the endpoint that the models of a namespace share."""

import json
from collections.abc import Sequence

from truecast.signals import HOLD_SIGTERM
from truecast_operator.children.model import Model
from truecast_operator.children.networking import HTTP, service_port
from truecast_operator.children.pod import SHUTDOWN_DELAY_SECONDS
from truecast_operator.children.proxy import longest_wait_seconds, proxy_deployment, proxy_pod
from truecast_operator.children.secret import MAX_OWNERS
from truecast_operator.children.workload import one_at_a_time
from truecast_operator.kube.kinds import DEPLOYMENT, DISRUPTION_BUDGET, SERVICE, Kind, Object
from truecast_operator.names import (
    COMPONENT_LABEL,
    MANAGED_BY_LABEL,
    MANAGER,
    SHARED_ENDPOINT,
    SHARED_ENDPOINT_COMPONENT,
)
from truecast_operator.settings import Settings

KINDS = (SERVICE, DEPLOYMENT, DISRUPTION_BUDGET)
REPLICAS = 2
RESOURCES = {"requests": {"cpu": "50m", "memory": "64Mi"}, "limits": {"memory": "1Gi"}}

_SELECTOR = {MANAGED_BY_LABEL: MANAGER, COMPONENT_LABEL: SHARED_ENDPOINT_COMPONENT}
_LABELS = {"app.kubernetes.io/name": "truecast", **_SELECTOR}


def shared_url(namespace: str) -> str:
    return f"http://{SHARED_ENDPOINT}.{namespace}.svc/v1"


def is_shared_child(item: Object) -> bool:
    return bool(_SELECTOR.items() <= item["metadata"].get("labels", {}).items())


def shared_children(models: Sequence[Model], settings: Settings) -> dict[Kind, Object]:
    specs = {
        SERVICE: {"type": "ClusterIP", "selector": _SELECTOR, "ports": [service_port(HTTP)]},
        DEPLOYMENT: proxy_deployment(REPLICAS, _SELECTOR, {"labels": _LABELS}, _pod(models, settings)),
        DISRUPTION_BUDGET: one_at_a_time({"matchLabels": _SELECTOR}),
    }
    metadata = {
        "name": SHARED_ENDPOINT,
        "namespace": models[0].key.namespace,
        "labels": _LABELS,
        "ownerReferences": [model.owner_reference for model in models[:MAX_OWNERS]],
    }
    return {
        kind: {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, "spec": spec}
        for kind, spec in specs.items()
    }


def routes(models: Sequence[Model]) -> dict[str, str]:
    """Maps each name to a Service's URL. A resource's own name always wins, and another that two share is left out."""
    urls = {model.key.name: f"http://{model.key.name}.{model.key.namespace}.svc" for model in models}
    claims: dict[str, set[str]] = {}
    for model in models:
        for name in (model.spec.model, *model.spec.served_names, *(each.name for each in model.spec.adapters)):
            claims.setdefault(name, set()).add(urls[model.key.name])
    return {name: found.pop() for name, found in claims.items() if len(found) == 1} | urls


def _pod(models: Sequence[Model], settings: Settings) -> Object:
    seconds = max(map(longest_wait_seconds, models))
    variables = {
        # Kubernetes would expand $(NAME) in a value.
        "TRUECAST_ROUTES": json.dumps(routes(models), sort_keys=True).replace("$", "$$"),
        "TRUECAST_ANSWER_SECONDS": seconds,
        "TRUECAST_SHUTDOWN_DELAY_SECONDS": SHUTDOWN_DELAY_SECONDS,
    }
    command = [*HOLD_SIGTERM, "python", "-m", "truecast_operator.shared_endpoint"]
    secrets = sorted({secret.name for model in models for secret in model.spec.pod.image_pull_secrets})
    return proxy_pod(
        {"name": "proxy", "image": settings.operator_image, "command": command, "resources": RESOURCES},
        HTTP,
        variables,
        [],
        settings,
        terminationGracePeriodSeconds=SHUTDOWN_DELAY_SECONDS + seconds,
        imagePullSecrets=[{"name": name} for name in secrets],
    )
