import json
import subprocess

import pytest
from ruamel.yaml import YAML

from tests.monitoring.support import DASHBOARDS, ROOT, RULES_FILE, promtool, shipped_dashboard
from tests.support.environment import settings_of
from tests.support.prerequisites import unavailable
from truecast_operator.monitoring.rules import shared_groups
from truecast_operator.settings import Settings

pytestmark = pytest.mark.tools

CRDS = [f"--api-versions=monitoring.coreos.com/v1/{kind}" for kind in ("PodMonitor", "PrometheusRule")]
VALUES = {
    "labels": {"release": "stack"},
    "runbookBaseUrl": "https://wiki.example/truecast/",
    "alertLabels": {"team": "platform"},
    "disabledAlerts": ["TruecastErrorBudgetBurn", "TruecastLatencyBudgetBurn", "TruecastOperatorDown"],
}


def rendered(values, options=CRDS, version=4):
    """Render the chart, and return its objects by kind and name."""
    if not (helm := ROOT / f".tools/helm{version}/bin/helm").exists():
        unavailable("Helm", "run scripts/cluster/tools.sh helm")
    command = [helm, "template", "truecast", ROOT / "charts/truecast", "--values=-", *options]
    done = subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)
    if done.returncode:
        raise ValueError(done.stderr)
    return {(item["kind"], item["metadata"]["name"]): item for item in YAML(typ="safe").load_all(done.stdout) if item}


@pytest.mark.parametrize("version", [3, 4])
def test_the_chart_and_the_operator_interpret_the_settings_alike(version):
    keda = {"prometheusUrl": "http://prometheus:9090", "triggerMetadata": {"authModes": "bearer"}}
    objects = rendered({"monitoring": VALUES, "autoscaling": {"keda": keda}}, version=version)
    (container,) = objects["Deployment", "truecast-operator"]["spec"]["template"]["spec"]["containers"]
    settings = settings_of(container, Settings)

    assert settings.operator_image == container["image"]
    assert settings.keda.model_dump(by_alias=True, exclude_defaults=True) == keda
    assert settings.monitoring.model_dump(mode="json", by_alias=True, exclude_defaults=True) == VALUES
    assert objects["PrometheusRule", "truecast-monitoring"]["spec"]["groups"] == shared_groups(settings.monitoring)
    for kind in ("PodMonitor", "PrometheusRule"):
        assert objects[kind, "truecast-monitoring"]["metadata"]["labels"]["release"] == "stack"


@pytest.mark.parametrize("version", [3, 4])
def test_a_release_looks_only_for_its_own_operator(version):
    groups = rendered({}, [*CRDS, "--namespace=ml"], version)["PrometheusRule", "truecast-monitoring"]["spec"]["groups"]
    [rule] = [rule for group in groups for rule in group["rules"] if rule.get("alert") == "TruecastOperatorDown"]
    assert rule["expr"] == 'absent(truecast_operator_leader{namespace="ml"} == 1)'


@pytest.mark.parametrize(("values", "options"), [({}, []), ({"monitoring": {"enabled": False}}, CRDS)])
def test_without_the_crds_or_switched_off_there_is_only_the_dashboard(values, options):
    objects = rendered(values, options)
    assert not {kind for kind, _ in objects} & {"PodMonitor", "PrometheusRule"}
    dashboard = objects["ConfigMap", "truecast-dashboard"]
    assert dashboard["metadata"]["labels"]["grafana_dashboard"] == "1"
    assert json.loads(dashboard["data"]["truecast.json"]) == shipped_dashboard()
    assert json.loads(dashboard["data"]["truecast-fleet.json"]) == shipped_dashboard("fleet-dashboard")


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"disabledAlerts": ["TruecastModelDwon"]}, "TruecastModelDwon"),
        ({"alertLabels": {"severity": "none"}}, "severity"),
        ({"scrapeInterval": "5m"}, "scrapeInterval"),
    ],
)
def test_a_setting_that_would_not_work_is_refused(values, named):
    with pytest.raises(ValueError, match=named):
        rendered({"monitoring": values})


def test_prometheus_accepts_the_plain_rules_file():
    assert not promtool("check", "rules", "--lint-fatal", RULES_FILE)


@pytest.mark.parametrize("name", DASHBOARDS)
def test_no_two_panels_overlap(name):
    places = [panel["gridPos"] for panel in shipped_dashboard(name)["panels"]]
    cells = [(at["x"] + x, at["y"] + y) for at in places for x in range(at["w"]) for y in range(at["h"])]
    assert len(cells) == len(set(cells))
