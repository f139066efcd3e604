"""The children for Prometheus Operator: the PodMonitor that scrapes a model, and its own PrometheusRule."""

from truecast_operator.children.keys import POD_MONITOR, PROMETHEUS_RULE
from truecast_operator.children.model import Model, child, labels, omit_empty
from truecast_operator.kube.kinds import Object
from truecast_operator.monitoring.rules import own_groups
from truecast_operator.names import MANAGED_BY_LABEL, MANAGER, MODEL_LABEL
from truecast_operator.settings import MonitoringValues

_REVISION_SOURCE = "__meta_kubernetes_pod_label_truecast_dev_revision"


def pod_monitor(model: Model, settings: MonitoringValues) -> Object | None:
    if not settings.enabled:
        return None
    spec = scrape_spec(
        {MANAGED_BY_LABEL: MANAGER, MODEL_LABEL: model.key.name},
        settings,
        {"action": "replace", "targetLabel": "model", "replacement": model.key.name},
        {"action": "replace", "targetLabel": "revision", "sourceLabels": [_REVISION_SOURCE]},
    )
    return _with_selection_labels(child(POD_MONITOR, model, spec=spec), model, settings)


def scrape_spec(selector: dict[str, str], settings: MonitoringValues, *relabelings: Object) -> Object:
    """Returns the spec of a PodMonitor."""
    endpoint = omit_empty(port="admin", interval=settings.scrape_interval, relabelings=list(relabelings))
    return {"selector": {"matchLabels": selector}, "podMetricsEndpoints": [endpoint]}


def _with_selection_labels(item: Object, model: Model, settings: MonitoringValues) -> Object:
    """Returns the object with the labels by which Prometheus selects it. They override the resource's."""
    metadata = item["metadata"]
    return item | {"metadata": metadata | {"labels": metadata["labels"] | settings.labels | labels(model.key.name)}}


def prometheus_rule(model: Model, settings: MonitoringValues) -> Object | None:
    if model.spec.monitoring is None or not settings.enabled:
        return None
    groups = own_groups(model.key, model.spec.monitoring, settings)
    return _with_selection_labels(child(PROMETHEUS_RULE, model, spec={"groups": groups}), model, settings)
