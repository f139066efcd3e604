"""`x-rules` through the API."""

import pytest

from tests.support import api

MESSAGE = "the end is before the start"
DIGIT = {"type": "integer", "minimum": 0, "maximum": 9}


def period(rule="self.end >= self.start"):
    properties = {"start": DIGIT, "end": DIGIT}
    rules = [{"rule": rule, "message": MESSAGE}]
    return {"type": "object", "properties": properties, "required": list(properties), "x-rules": rules}


def test_a_rule_is_shown_to_the_model_and_an_answer_that_keeps_it_is_left_alone(server):
    server.engine.add_scripts('{"start": 1, "end": 2}')
    reply = api.post(server, response_format=api.json_format(period())).json()
    assert reply["choices"][0]["message"]["content"] == '{"start": 1, "end": 2}'
    assert reply["checked_keywords"] == ["/x-rules"]
    [request] = server.engine.requests
    assert "self.end >= self.start" in request.prompt and 'Each "rule" in "x-rules" must be true' in request.prompt


@pytest.mark.parametrize("as_tool", [False, True])
@pytest.mark.parametrize("stream", [False, True])
def test_a_rule_that_no_answer_keeps_fails_with_its_message(server, stream, as_tool):
    schema = period("self.end >= self.start + 10")
    as_call = {"tools": [api.tool("book", schema)], "tool_choice": "required"}
    response = api.send(
        server, api.CHAT, stream, **as_call if as_tool else {"response_format": api.json_format(schema)}
    )
    error = api.read(response).error if stream else api.refusal(response, 422)
    assert error["message"].endswith(f"/x-rules/0: {MESSAGE}")


@pytest.mark.parametrize(
    ("schema", "hint"),
    [(period("self.end >= self.stat"), "`start`"), (DIGIT | {"x-rule": [{"rule": "self > 1"}]}, "`x-rules`")],
)
def test_a_faulty_rule_is_refused_before_the_model_runs(server, schema, hint):
    assert f"Did you mean {hint}?" in api.refusal(api.post(server, response_format=api.json_format(schema)))["message"]
    assert not server.engine.requests


@pytest.mark.parametrize("as_tool", [False, True])
def test_a_total_that_does_not_add_up_is_repaired_and_marked(ask, server, as_tool):
    properties = {"charges": {"type": "array", "items": {"type": "number"}}, "total": {"type": "number"}}
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    schema["x-rules"] = [{"rule": "sum(self.charges) == self.total"}]
    frame = '<call name="bill">%s</call>' if as_tool else "%s"
    wrong, right = '{"charges": [0.1, 0.2], "total": 0.4}', '{"charges": [0.1, 0.2], "total": 0.3}'
    server.engine.prefer({frame % wrong: 0.7, frame % right: 0.3})
    as_call = {"tools": [api.tool("bill", schema)], "tool_choice": "required"}
    reply = ask(**as_call if as_tool else {"response_format": api.json_format(schema)})
    assert (reply.calls[0][1] if as_tool else reply.content) == right
    assert [pointer.rpartition("#")[2] for pointer in reply.overridden_fields] == ["/total"]


@pytest.mark.parametrize(
    "schema", [{"items": period()}, {"items": period("true"), "x-rules": [{"rule": "self.all(p, p.end >= p.start)"}]}]
)
def test_a_rule_about_each_item_of_a_list_repairs_the_item_that_breaks_it(ask, server, schema):
    answer = '[{"start": 1, "end": 2}, {"start": 5, "end": %d}, {"start": 7, "end": 8}]'
    server.engine.prefer({answer % 3: 0.7, answer % 6: 0.3})
    reply = ask(response_format=api.json_format(schema | {"type": "array"}))
    assert (reply.content, reply.overridden_fields) == (answer % 6, ["/1/end"])


def test_a_request_that_wants_no_override_gets_the_rules_message(server):
    server.engine.prefer({'{"start": 5, "end": 3}': 0.7, '{"start": 5, "end": 6}': 0.3})
    response = api.post(server, structured_outputs={"json": period(), "on_override": "Fail"})
    assert api.refusal(response, 422)["message"].endswith(MESSAGE)
