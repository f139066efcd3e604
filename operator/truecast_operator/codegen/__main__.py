"""python -m truecast_operator.codegen, from the repository's root."""

from pathlib import Path

from truecast_operator.codegen.crd import crd_text
from truecast_operator.codegen.monitoring import dashboard_text, rules_text
from truecast_operator.codegen.reference import reference_text


def generated_files() -> dict[Path, str]:
    crd = crd_text()
    return {
        Path("crds/structuredmodels.yaml"): crd,
        Path("charts/truecast/files/structuredmodels.yaml"): crd,  # a chart cannot read outside its folder
        Path("charts/truecast/files/rules.yaml"): rules_text(),
        Path("charts/truecast/files/dashboard.json"): dashboard_text(),
        Path("docs/resource.md"): reference_text(),
    }


if __name__ == "__main__":
    for path, text in generated_files().items():
        path.write_text(text)
