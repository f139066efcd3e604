"""The PodMonitor that has Prometheus scrape a model's pods and its activator."""

from truecast_operator.children.model import Model, child
from truecast_operator.kube.kinds import POD_MONITOR, Object
from truecast_operator.names import MANAGED_BY_LABEL, MANAGER, MODEL_LABEL
from truecast_operator.values import MonitoringValues


def pod_monitor(model: Model, settings: MonitoringValues) -> Object | None:
    if not settings.enabled:
        return None
    endpoint = {
        "port": "admin",
        "interval": settings.scrape_interval,
        "relabelings": [{"action": "replace", "targetLabel": "model", "replacement": model.key.name}],
    }
    selector = {"matchLabels": {MANAGED_BY_LABEL: MANAGER, MODEL_LABEL: model.key.name}}
    monitor = child(POD_MONITOR, model, spec={"selector": selector, "podMetricsEndpoints": [endpoint]})
    return discoverable(monitor, settings)


def discoverable(item: Object, settings: MonitoringValues) -> Object:
    """With the labels that Prometheus selects by."""
    metadata = item["metadata"]
    return item | {"metadata": metadata | {"labels": settings.labels | metadata["labels"]}}
