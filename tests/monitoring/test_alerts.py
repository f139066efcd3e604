"""Tests the shipped rules with `promtool test rules`.

Each scenario is a separate model in one shared promtool run. That is much faster than one run each, and it also shows
that no model triggers another model's alerts.
"""

import re

import pytest

from tests.monitoring.scenarios import HEALTHY, LATENCY, MINUTES, MODEL_SCENARIOS, OPERATOR_SCENARIOS, down
from tests.monitoring.support import alerts_in, inputs, rule_test, shipped_groups
from truecast.spec.monitoring import Monitoring
from truecast_operator.kube.kinds import Key
from truecast_operator.monitoring.rules import own_groups, shared_groups
from truecast_operator.settings import MonitoringValues

pytestmark = pytest.mark.slow

NAMESPACE = "shop"


def own(name, monitoring, values=None):
    return own_groups(Key(NAMESPACE, name), Monitoring.model_validate(monitoring), values or MonitoringValues())


def slug(scenario):
    return re.sub(r"\W+", "-", scenario.description)


def firing(scenario, selector):
    expected = [f'{{alertname="Truecast{name}", severity="{level}"}}' for name, level in map(str.split, scenario.fires)]
    return {
        "expr": f'count by (alertname, severity) (ALERTS{{alertstate="firing", {selector}}})',
        "eval_time": f"{MINUTES}m",
        "exp_samples": [{"labels": labels, "value": 1} for labels in expected],
    }


@pytest.fixture(scope="module")
def failures(tmp_path_factory):
    """Run all model scenarios, and return promtool's failure messages by model name."""
    groups, series, checks = shipped_groups(), [], []
    for scenario in MODEL_SCENARIOS:
        groups += own(slug(scenario), scenario.monitoring) if scenario.monitoring else []
        series += inputs(HEALTHY | scenario.series, namespace=NAMESPACE, model=slug(scenario))
        checks.append(firing(scenario, f'model="{slug(scenario)}"'))
    output = rule_test(tmp_path_factory.mktemp("promtool"), groups, input_series=series, promql_expr_test=checks)
    found = dict(re.findall(r'expr: .*?model=\\"([\w-]+)\\".*\n(\s+exp:.*\n\s+got:.*)', output))
    assert bool(found) == bool(output), output
    return found


@pytest.mark.parametrize("scenario", MODEL_SCENARIOS, ids=slug)
def test_a_model_raises_exactly_these_alerts(failures, scenario):
    assert not failures.get(slug(scenario))


@pytest.mark.parametrize("scenario", OPERATOR_SCENARIOS, ids=slug)
def test_the_operator_raises_exactly_these_alerts(tmp_path, scenario):
    groups = [group for group in shipped_groups() if group["name"] != "truecast.models"]
    series = inputs(scenario.series, namespace="system")
    assert not rule_test(tmp_path, groups, input_series=series, promql_expr_test=[firing(scenario, 'model=""')])


def test_every_alert_has_a_scenario_in_which_it_fires_and_one_in_which_it_stays_quiet():
    rules = alerts_in([*shipped_groups(), *own("orders", LATENCY)])
    scenarios = [*MODEL_SCENARIOS, *OPERATOR_SCENARIOS]
    assert len(set(map(slug, scenarios))) == len(scenarios)
    fired = {f"Truecast{alert}" for scenario in scenarios for alert in scenario.fires}
    assert fired == {f"{rule['alert']} {rule['labels']['severity']}" for rule in rules}
    kept_quiet = {f"Truecast{name}" for scenario in scenarios for name in scenario.quiet}
    assert kept_quiet == {rule["alert"] for rule in rules}


def test_a_model_with_rules_of_its_own_gets_one_alert_with_its_teams_labels(tmp_path):
    chart = {"runbookBaseUrl": "https://wiki.example/truecast/", "alertLabels": {"team": "platform", "site": "eu"}}
    values = MonitoringValues.model_validate(chart)
    groups = [*shared_groups(values), *own("orders", {"alertLabels": {"team": "checkout"}}, values)]

    def alert(model, team):
        return {
            "exp_labels": {"namespace": NAMESPACE, "model": model, "severity": "critical", "team": team, "site": "eu"},
            "exp_annotations": {
                "summary": "A model does not answer.",
                "description": f"shop/{model} has no pod that can take a request. Ready is False: CrashLoop.",
                "runbook_url": "https://wiki.example/truecast/TruecastModelDown.md",
            },
        }

    broken = HEALTHY | down(MINUTES, "CrashLoop")
    series = [*inputs(broken, namespace=NAMESPACE, model="orders"), *inputs(broken, namespace=NAMESPACE, model="other")]
    expected = [alert("orders", "checkout"), alert("other", "platform")]
    check = {"alertname": "TruecastModelDown", "eval_time": "7m", "exp_alerts": expected}
    assert not rule_test(tmp_path, groups, input_series=series, alert_rule_test=[check])


@pytest.mark.parametrize(
    "labels", [{"severity": "none"}, {"model": "other"}, {"a-b": "c"}, {"team": '{{ query "up" }}'}, {"team": ""}]
)
def test_an_alert_label_cannot_break_the_rules_or_run_a_query(labels):
    with pytest.raises(ValueError, match="alertLabels"):
        Monitoring.model_validate({"alertLabels": labels})
