"""Builds the rule groups that all models share, and the group of each model that sets `spec.monitoring`.

A model's own group records a series that shows it is loaded, and the shared rules skip the model only while that series
exists. So if Prometheus does not load a model's PrometheusRule, the model loses its custom settings but keeps the
shared alerts.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from textwrap import indent

from truecast.spec.monitoring import Monitoring, Objectives
from truecast_operator.kube.kinds import Key, Object
from truecast_operator.monitoring.alert import Alert
from truecast_operator.monitoring.burn_alerts import availability_alerts, latency_alerts
from truecast_operator.monitoring.fleet_alerts import STOPPED_REASONS, fleet_alerts, operator_alerts, wake_alert
from truecast_operator.monitoring.proxy_alerts import activator_alert, proxy_failure_rates, shared_endpoint_alerts
from truecast_operator.monitoring.series import (
    ANSWERED,
    BY_MODEL,
    EVALUATION_SECONDS,
    FAILED,
    FAILURE_RATE,
    HAS_OWN_RULES,
    INACTIVE,
    ON_MODEL,
    REQUEST_RATE,
    Scope,
    one_of,
)
from truecast_operator.monitoring.serving_alerts import answer_alerts, grammar_alerts, slow_first_token
from truecast_operator.settings import MonitoringValues


def shared_groups(settings: MonitoringValues) -> list[Object]:
    alerts = (_unless(HAS_OWN_RULES, alert) for alert in _model_alerts(Scope(), Objectives()))
    return [
        _group("truecast.models", [*_records(), *_rules(alerts, settings, {})]),
        _group("truecast.operator", _rules(operator_alerts(), settings, {})),
        _group("truecast.shared-endpoints", _rules(shared_endpoint_alerts(), settings, {})),
    ]


def own_groups(key: Key, spec: Monitoring, settings: MonitoringValues) -> list[Object]:
    scope = Scope(key)
    loaded = {"record": HAS_OWN_RULES, "expr": "vector(1)", "labels": scope.labels}
    alerts = _rules(_model_alerts(scope, spec.objectives), settings, spec.alert_labels)
    return [_group(f"truecast.{key.namespace}.{key.name}", [loaded, *alerts])]


def _model_alerts(scope: Scope, objectives: Objectives) -> Iterator[Alert]:
    for alert in (
        *availability_alerts(scope, objectives.availability_percent),
        *(latency_alerts(scope, objectives.latency) if objectives.latency else [slow_first_token(scope)]),
        *fleet_alerts(scope),
        *answer_alerts(scope),
        *grammar_alerts(scope),
    ):
        yield _unless(INACTIVE, alert)
    stopped = scope.condition("Ready", "False", one_of("reason", STOPPED_REASONS))
    yield from (_unless(stopped, alert) for alert in (wake_alert(scope), activator_alert(scope)))


def _records() -> Iterator[Object]:
    inactive = Scope()("truecast_model_condition", 'condition="Ready"', one_of("reason", ("Idle", *STOPPED_REASONS)))
    yield {"record": INACTIVE, "expr": f"max {BY_MODEL} ({inactive})"}
    # Refused and cancelled requests count as neither good nor bad. A forwarded request is counted only by its pod.
    for name, outcomes in ((REQUEST_RATE, (*ANSWERED, *FAILED)), (FAILURE_RATE, FAILED)):
        rates = (f"rate(truecast_requests_total{{{one_of('outcome', outcomes)}}}[5m])", *proxy_failure_rates())
        yield {"record": name, "expr": f"sum {BY_MODEL} (\n{indent(_union(rates), '  ')}\n)"}


def _union(expressions: Iterable[str]) -> str:
    return "\nor ".join(expressions)


def _unless(models: str, alert: Alert) -> Alert:
    return replace(alert, expr=f"(\n{indent(alert.expr, '  ')}\n) unless {ON_MODEL} {models}")


def _rules(alerts: Iterable[Alert], settings: MonitoringValues, labels: dict[str, str]) -> list[Object]:
    return [alert.rule(settings, labels) for alert in alerts if alert.name not in settings.disabled_alerts]


def _group(name: str, rules: list[Object]) -> Object:
    return {"name": name, "interval": f"{EVALUATION_SECONDS}s", "rules": rules}
