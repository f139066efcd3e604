"""The page's files, and the route that checks its schema."""

import json
import re

import pytest

from tests.support import api, haproxy
from tests.support.command import truecast
from truecast import page

CHECK = "/v1/check"


def test_each_file_that_another_names_is_served_under_a_strict_policy(server):
    texts = "".join(each.body.decode() for each in page.FILES.values())
    named = {f"/page/{name}" for name in re.findall(r'"(?:page|\.)/([\w.]+)"', texts)}
    assert named | {"/"} == page.FILES.keys()
    for path in page.FILES:
        policy = api.client.get(server.url + path).raise_for_status().headers["content-security-policy"]
        assert policy.startswith("default-src 'none'") and "unsafe" not in policy


@pytest.mark.tools
def test_the_router_passes_the_page(server):
    with haproxy.Router((haproxy.server("pod", server.port),)) as router:
        assert api.client.get(router.url).content == page.FILES["/"].body


@pytest.mark.parametrize(
    ("schema", "state"),
    [
        ({"type": "string"}, "Exact"),
        ({"type": "array", "items": {"type": "string"}, "uniqueItems": True}, "Checked"),
        ({"type": "strng"}, "Invalid"),
    ],
)
def test_the_route_says_what_the_command_says(server, tmp_path, schema, state):
    (tmp_path / "s.json").write_text(json.dumps(schema))
    [printed] = json.loads(truecast("check", tmp_path / "s.json", "--json", "--request").stdout)["schemas"]
    reply = api.client.post(server.url + CHECK, json={"structured_outputs": {"json": schema}}).json()
    assert reply["state"] == state and reply.items() <= printed.items()


def test_the_route_needs_a_constraint(server):
    assert "name a declared schema" in api.refusal(api.client.post(server.url + CHECK, json={}))["message"]
