"""The messages that a command adds to a request change nothing of what its answer can quote."""

import pytest

from truecast.client.requests import follow_up, with_declaration
from truecast.constraints.source import Source
from truecast.spec.declarations import Declaration, SchemaPrompt

QUOTE = Source.json_schema({"x-quote": True})
TURNS = [{"role": "user", "content": "First"}, {"role": "user", "content": "Last"}]
PROMPTS = [
    SchemaPrompt(),
    SchemaPrompt(instructions="Extract."),
    SchemaPrompt(instructions="Extract.", examples=[{"input": "Acme", "output": '"Acme"'}]),
]


def quotable(request):
    turns, sources = request["messages"], request["structured_outputs"]["quote_from"]
    return [turns[index]["content"] for index in sources]


@pytest.mark.parametrize("prompt", PROMPTS)
@pytest.mark.parametrize(
    ("sources", "texts"), [(None, ["First", "Last"]), ("user", ["First", "Last"]), (-1, ["Last"]), ([0], ["First"])]
)
def test_neither_an_example_nor_a_correction_can_be_quoted(prompt, sources, texts):
    own = {"messages": TURNS, "structured_outputs": {"quote_from": sources}}
    once = follow_up(with_declaration(own, Declaration(QUOTE, prompt)), '"A"', "wrong")
    assert quotable(once) == quotable(follow_up(once, '"B"', "wrong")) == texts


def test_a_request_without_quotes_gets_no_field_that_another_server_would_refuse():
    request = with_declaration({"messages": TURNS}, Declaration(Source.json_schema({}), PROMPTS[-1]))
    assert "structured_outputs" not in follow_up(request, '"A"', "wrong")
