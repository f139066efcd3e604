"""`make images` builds what the chart runs, and what the README loads into kind."""

import re
import subprocess

import pytest
from ruamel.yaml import YAML

from tests.docs.examples import commands, run
from tests.support.release import ROOT

VALUES = YAML(typ="safe").load(ROOT / "charts/truecast/values.yaml")
NAMES = [
    each["repository"].removeprefix("truecast-")
    for each in (VALUES["operator"]["image"], *VALUES["runtime"]["images"].values())
]


def built(*variables):
    """Each tag with its Dockerfile, and the tags that are pushed."""
    printed = run(f"make --dry-run images {' '.join(variables)}", ROOT)
    files = {tag: file for file, tag in re.findall(r"^docker build --file (\S+) .*--tag (\S+) \.$", printed, re.M)}
    return files, set(re.findall(r"^docker push (\S+)", printed, re.M))


def in_the_chart(*options):
    return set(
        re.findall(r'"(\S*truecast-[-a-z]+:[\d.]+)"', run(f"helm template charts/truecast {' '.join(options)}", ROOT))
    )


@pytest.mark.tools
def test_every_image_of_the_chart_is_built_and_pushed_under_its_name():
    files, pushed = built("REGISTRY=a.example/ml", f"IMAGES='{' '.join(NAMES)}'")
    assert set(files) == pushed == in_the_chart("--set imageRegistry=a.example/ml")
    assert all((ROOT / file).is_file() for file in files.values())


@pytest.mark.tools
def test_the_readme_loads_what_is_built_by_default():
    (load,) = (each.text for each in commands(ROOT / "README.md") if each.text.startswith("kind load"))
    files, pushed = built()
    assert set(load.split()[3:]) == set(files) <= in_the_chart() and not pushed


def test_the_release_publishes_every_image():
    jobs = YAML(typ="safe").load(ROOT / ".github/workflows/release.yaml")["jobs"]
    assert {name for job in ("images", "gpu-images") for name in jobs[job]["strategy"]["matrix"]["name"]} == set(NAMES)


def test_an_unknown_image_is_refused_with_the_choices():
    done = subprocess.run(["make", "images", "IMAGES=vlm"], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode and all(name in done.stderr for name in NAMES)
