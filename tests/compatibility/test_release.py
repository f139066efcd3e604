"""All that the last release offered is still there. tests/cluster/test_upgrade.py upgrades from it."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.compatibility.schemas import breaks, yaml_file
from tests.support import api
from tests.support.model import model_folder
from tests.support.orders import ORDER, SCHEMAS
from tests.support.release import ROOT, python_path, release_tree
from tests.support.server import ServerProcess

pytestmark = pytest.mark.slow

CHART = "charts/truecast"


def both(read):
    return read(release_tree()), read(ROOT)


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        ({"a": {"enum": [1, 2, 3], "default": 1}, "b": {}}, []),
        ({"b": {}}, [".a is gone"]),
        ({"a": {"enum": [1], "default": 1}}, [".a has another enum"]),
        ({"a": {"enum": [1, 2], "default": 2}}, [".a has another default"]),
        ({"a": {"default": 1, "maximum": 5}}, [".a has another maximum"]),
    ],
)
def test_a_break_is_told_from_an_addition(new, expected):
    assert breaks({"properties": {"a": {"enum": [1, 2], "default": 1}}}, {"properties": new}) == expected


def test_alerts_keep_their_names_severities_and_runbooks():
    def rules(tree):
        groups = yaml_file(f"{CHART}/files/rules.yaml")(tree)["groups"]
        listed = [rule for group in groups for rule in group["rules"]]
        named = {(rule.get("alert") or rule["record"], rule.get("labels", {}).get("severity")) for rule in listed}
        return named | {(page.name, None) for page in tree.glob("runbooks/*.md")}

    old, new = both(rules)
    assert old and old - new == set()


def test_every_documented_metric_is_still_documented():
    """tests/monitoring/test_exported.py holds that page to what the processes export."""
    old, new = both(lambda tree: set(re.findall(r"`(truecast_\w+)", (tree / "docs/monitoring.md").read_text())))
    assert old and old - new == set()


@pytest.fixture(scope="module")
def surfaces():
    def surface(tree):
        command = [sys.executable, Path(__file__).with_name("python_surface.py")]
        return json.loads(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": python_path(tree)}))

    old, new = both(surface)
    return {part: (old[part], new[part]) for part in old}


def test_python_names_and_parameters_stay(surfaces):
    old, new = surfaces["python_names"]
    assert {name: new[name][: len(parameters)] for name, parameters in old.items() if name in new} == old


def test_flags_stay(surfaces):
    old, new = surfaces["flags"]
    assert {name: new.get(name) for name in old} == old


def test_request_fields_stay(surfaces):
    old, new = surfaces["request_fields"]
    assert [each for path, schema in old.items() for each in breaks(schema, new[path])] == []


def test_request_fields_without_effect_are_still_accepted(surfaces):
    old, new = surfaces["tolerated_fields"]
    served = surfaces["served_fields"][1]
    assert [each for each in set(old) - set(new) if each.partition("=")[0] not in served] == []


def test_result_files_keep_their_fields(surfaces):
    old, new = surfaces["result_files"]
    assert {name: breaks(schema, new[name]) for name, schema in old.items()} == {name: [] for name in old}


@pytest.fixture(scope="module")
def released_server():
    spec = {"model": str(model_folder()), "engine": "Transformers", "schemas": SCHEMAS}
    with ServerProcess(spec, PYTHONPATH=python_path(release_tree())) as server:
        yield server


def field_paths(value, path=""):
    if isinstance(value, dict):
        return {path}.union(*(field_paths(inner, f"{path}.{name}") for name, inner in value.items()))
    return {path}.union(*(field_paths(inner, path) for inner in value)) if isinstance(value, list) else {path}


@pytest.mark.model
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("path", "asked"),
    [
        *((path, {"model": "orders/order"}) for path in (api.CHAT, api.COMPLETIONS, api.RESPONSES)),
        *(
            (path, {"tools": [api.tool("order", ORDER)], "tool_choice": "required"})
            for path in (api.CHAT, api.RESPONSES)
        ),
        (api.CHAT, {"guided_json": {"type": "text"}}),
        (api.CHAT, {"model": "unknown"}),
    ],
)
def test_replies_keep_their_status_and_fields(released_server, real_server, path, asked, stream):
    def reply(server):
        response = api.send(server, path, stream, temperature=0, max_tokens=6, parallel_tool_calls=None, **asked)
        is_stream = response.headers["content-type"] == "text/event-stream"
        body = api.events(response) if is_stream else response.json()
        return response.status_code, field_paths(body) | set(response.headers)

    (old_status, old), (new_status, new) = reply(released_server), reply(real_server)
    assert (new_status, old - new) == (old_status, set())


@pytest.mark.model
@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/v1/models", "/v1/models/orders/order"])
def test_the_other_routes_keep_their_fields(released_server, real_server, path):
    old, new = (api.client.get(each.url + path).raise_for_status().json() for each in (released_server, real_server))
    assert field_paths(old) - field_paths(new) == set()


@pytest.mark.model
def test_the_servers_metrics_keep_their_names_types_and_labels(released_server, real_server):
    def series(server):
        families = text_string_to_metric_families(api.client.get(f"{server.url}/metrics").text)
        return {(each.name, family.type, frozenset(each.labels)) for family in families for each in family.samples}

    assert series(released_server) - series(real_server) == set()
