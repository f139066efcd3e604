"""Helpers that run Prometheus's tools, and load the rules, dashboard and runbooks that the project ships."""

import json
import re
import subprocess
from pathlib import Path

from ruamel.yaml import YAML

from tests.support.prerequisites import unavailable

ROOT = Path(__file__).parents[2]
TOOLS = ROOT / ".tools/monitoring"
RULES_FILE = ROOT / "charts/truecast/files/rules.yaml"
DASHBOARDS = ("dashboard", "fleet-dashboard")
RUNBOOKS = sorted((ROOT / "runbooks").glob("Truecast*.md"))


def program(name):
    if not (path := TOOLS / "bin" / name).exists():
        unavailable(name, "run scripts/monitoring-tools.sh")
    return path


def promtool(*arguments):
    """Run promtool. Return its output if it fails, or an empty string if it succeeds."""
    done = subprocess.run([program("promtool"), *arguments], capture_output=True, text=True)
    return f"{done.stdout}{done.stderr} (exit code {done.returncode})" if done.returncode else ""


def rule_test(folder, groups, **test):
    (folder / "rules.json").write_text(json.dumps({"groups": groups}))
    suite = {"rule_files": ["rules.json"], "evaluation_interval": "30s", "tests": [{"interval": "1m", **test}]}
    (folder / "test.json").write_text(json.dumps(suite))
    return promtool("test", "rules", folder / "test.json")


def inputs(series, **labels):
    """Return the input series for a promtool rule test, with these labels added to each."""
    extra = ", ".join(f'{label}="{value}"' for label, value in labels.items())
    return [
        {"series": name.replace("}", f", {extra}}}") if "}" in name else f"{name}{{{extra}}}", "values": values}
        for name, values in series.items()
        if values
    ]


def load_yaml(path):
    return YAML(typ="safe").load(path)


def shipped_groups():
    return load_yaml(RULES_FILE)["groups"]


def alerts_in(groups):
    return [rule for group in groups for rule in group["rules"] if "alert" in rule]


def with_short_waits(groups, wait="0s"):
    """Return the rule groups with a 1 s evaluation interval, and with each alert's `for` replaced by `wait`."""

    def with_wait(rule):
        return rule | {"for": wait} if "alert" in rule else rule

    return [group | {"interval": "1s", "rules": list(map(with_wait, group["rules"]))} for group in groups]


def shipped_dashboard(name="dashboard"):
    return json.loads((ROOT / f"charts/truecast/files/{name}.json").read_text())


def blocks(text, language):
    return [block.strip() for block in re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)]
