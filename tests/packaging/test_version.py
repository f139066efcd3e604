"""A node does not pull a tag again, so two releases with one version would leave the old images running."""

import re
import tomllib

from ruamel.yaml import YAML

from tests.support.release import RELEASES, ROOT

VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]


def test_the_package_the_chart_and_the_manual_have_one_version():
    chart = YAML(typ="safe").load(ROOT / "charts/truecast/Chart.yaml")
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/*.yaml")]
    tags = {tag for page in pages for tag in re.findall(r"truecast-[-$a-z]+:(\d+\.\d+\.\d+)", page.read_text())}
    assert (chart["version"], chart["appVersion"], tags) == (VERSION, VERSION, {VERSION})


def test_the_changelog_has_each_version_and_this_one_is_new():
    listed = re.findall(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)
    assert listed == [VERSION, *reversed(RELEASES)]
