"""The chart's rules file and dashboard."""

import io
import json

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import walk_tree

from truecast_operator.monitoring.dashboard import dashboard
from truecast_operator.monitoring.rules import shared_groups
from truecast_operator.values import MonitoringValues


def rules_text() -> str:
    rules = {"groups": shared_groups(MonitoringValues())}
    walk_tree(rules)  # an expression of several lines becomes a block
    writer = YAML(pure=True)
    writer.width = 4096
    text = io.StringIO()
    writer.dump(rules, text)
    return "# Generated from operator/truecast_operator/monitoring by `make generate`.\n" + text.getvalue()


def dashboard_text() -> str:
    return json.dumps(dashboard(), indent=1) + "\n"
