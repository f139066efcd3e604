"""Writes the generated files. Run `python -m truecast_operator.codegen` from the repository's root."""

import io
import json
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import walk_tree

from truecast_operator.codegen.crd import crd_text
from truecast_operator.codegen.engines import with_engines_table
from truecast_operator.codegen.reference import reference_text
from truecast_operator.monitoring.dashboard import dashboard
from truecast_operator.monitoring.fleet_dashboard import fleet_dashboard
from truecast_operator.monitoring.rules import shared_groups
from truecast_operator.settings import MonitoringValues


def rules_text() -> str:
    rules = {"groups": shared_groups(MonitoringValues())}
    walk_tree(rules)  # write multi-line expressions as YAML block scalars
    writer = YAML(pure=True)
    writer.width = 4096
    text = io.StringIO()
    writer.dump(rules, text)
    return "# Generated from operator/truecast_operator/monitoring by `make generate`.\n" + text.getvalue()


def dashboard_text(page: object) -> str:
    return json.dumps(page, indent=1) + "\n"


def generated_files(root: Path) -> dict[Path, str]:
    crd, engines = crd_text(), Path("docs/engines.md")
    return {
        Path("crds/structuredmodels.yaml"): crd,
        Path("charts/truecast/files/structuredmodels.yaml"): crd,  # a chart cannot read outside its folder
        Path("charts/truecast/files/rules.yaml"): rules_text(),
        Path("charts/truecast/files/dashboard.json"): dashboard_text(dashboard()),
        Path("charts/truecast/files/fleet-dashboard.json"): dashboard_text(fleet_dashboard()),
        engines: with_engines_table((root / engines).read_text()),
        Path("docs/resource.md"): reference_text(),
    }


if __name__ == "__main__":
    for path, text in generated_files(Path()).items():
        path.write_text(text)
