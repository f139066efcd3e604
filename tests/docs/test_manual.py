"""The manual is short, and its links, names and pictures are current."""

import re

import pytest
from ruamel.yaml import YAML

from scripts.pictures.__main__ import DRAWINGS, FOLDER
from scripts.pictures.page import take_screenshot
from tests.docs.examples import BLOCK, MANUAL
from tests.support.release import ROOT
from truecast_operator.codegen.crd import crd

MAX_WORDS = 32_000
GENERATED = ROOT / "docs/resource.md"
PAGES = [*MANUAL, ROOT / "CHANGELOG.md", *sorted(ROOT.glob("runbooks/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def paths_in(schema):
    for name, member in schema.get("items", schema).get("properties", {}).items():
        yield name
        yield from (f"{name}.{path}" for path in paths_in(member))


def test_the_manual_is_short():
    assert sum(len(page.read_text().split()) for page in MANUAL if page != GENERATED) <= MAX_WORDS


@each_page
def test_links_lead_somewhere(page):
    prose = re.sub("`[^`]*`", "", BLOCK.sub("", page.read_text()))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"


def test_the_readme_leads_to_every_page():
    linked = {ROOT / path for path in re.findall(r"\]\(([^)#]*)", (ROOT / "README.md").read_text())}
    assert set(MANUAL) - linked == {ROOT / "README.md"}


def test_a_field_that_a_page_names_is_in_the_resource_or_the_chart():
    resource = set(paths_in(crd()["spec"]["versions"][0]["schema"]["openAPIV3Schema"]))
    values = set(paths_in(YAML(typ="safe").load(ROOT / "charts/truecast/values.schema.json")))
    known = resource | values | {path.removeprefix("spec.") for path in resource}
    roots = "|".join({path.partition(".")[0] for path in known if "." in path})
    named = {
        (page.name, path.replace("[]", ""))
        for page in PAGES
        for path in re.findall(rf"`((?:{roots})(?:\.[A-Za-z]+(?:\[\])?)+)[`:=]", page.read_text())
    }
    assert named and {each for each in named if each[1] not in known and not each[1].endswith(".xz")} == set()


@pytest.mark.parametrize("name", DRAWINGS)
def test_a_drawing_is_current(name):
    assert (FOLDER / name).read_text() == DRAWINGS[name](), "run `make pictures`"


@pytest.mark.model
@pytest.mark.tools
def test_the_screenshot_can_be_taken_again(tmp_path):
    take_screenshot(tmp_path / "page.png")
    header = slice(0, 24)  # it has the width and the height
    assert (tmp_path / "page.png").read_bytes()[header] == (FOLDER / "page.png").read_bytes()[header]
