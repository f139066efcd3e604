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
