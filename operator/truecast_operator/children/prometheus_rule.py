"""The PrometheusRule of a model that has objectives or alert labels of its own."""

from truecast_operator.children.model import Model, child
from truecast_operator.children.pod_monitor import discoverable
from truecast_operator.kube.kinds import PROMETHEUS_RULE, Object
from truecast_operator.monitoring.rules import own_groups
from truecast_operator.values import MonitoringValues


def prometheus_rule(model: Model, settings: MonitoringValues) -> Object | None:
    if model.spec.monitoring is None or not settings.enabled:
        return None
    groups = own_groups(model.key, model.spec.monitoring, settings)
    return discoverable(child(PROMETHEUS_RULE, model, spec={"groups": groups}), settings)
