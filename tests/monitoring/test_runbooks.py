"""Checks the runbooks' structure and links. test_exported.py runs their queries, and tests/cluster their commands."""

import re
from urllib.parse import urlsplit

import pytest

from tests.monitoring.scenarios import LATENCY
from tests.monitoring.support import ROOT, RUNBOOKS, alerts_in, blocks, shipped_groups
from truecast.spec.monitoring import Monitoring
from truecast_operator.kube.kinds import Key
from truecast_operator.monitoring.rules import own_groups
from truecast_operator.settings import MonitoringValues

OWN_GROUPS = own_groups(Key("shop", "orders"), Monitoring.model_validate(LATENCY), MonitoringValues())
ALERTS = alerts_in([*shipped_groups(), *OWN_GROUPS])


def test_every_alert_links_to_its_runbook_and_every_runbook_has_an_alert():
    links = {(rule["alert"], urlsplit(rule["annotations"]["runbook_url"])) for rule in ALERTS}
    assert {(name, url.scheme, url.path) for name, url in links} == {
        (runbook.stem, "http", f"/runbooks/{runbook.name}") for runbook in RUNBOOKS
    }


def test_the_manual_lists_every_alert_with_its_severities():
    rows = re.findall(r"^\| \[(Truecast\w+)\]\S+ \| ([\w, ]+) \|", (ROOT / "runbooks/README.md").read_text(), re.M)
    listed = {(name, severity) for name, severities in rows for severity in severities.split(", ")}
    assert listed == {(rule["alert"], rule["labels"]["severity"]) for rule in ALERTS}


@pytest.mark.parametrize("runbook", RUNBOOKS, ids=lambda path: path.stem)
def test_a_runbook_has_its_four_parts_something_to_run_and_no_dead_link(runbook):
    text = runbook.read_text()
    headings = [f"# {runbook.stem}", "## Meaning", "## Impact", "## Diagnosis", "## Mitigation"]
    assert re.findall(r"^#+ .*", text, re.M) == headings
    assert blocks(text.partition("## Mitigation")[0], "sh")
    for target, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", text):
        titles = re.findall(r"^#+ (.*)", (runbook.parent / target).read_text(), re.M)
        assert not anchor or anchor in [title.lower().replace(" ", "-") for title in titles]
