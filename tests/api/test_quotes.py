"""Quotes from real documents: whitespace, quotation marks, whole words, their sources, and long texts."""

import json
import re

import pytest

from tests.support import api

QUOTE = {"type": "string", "x-quote": True}
AMOUNT = QUOTE | {"pattern": r"^\d+\.\d\d$"}
RECEIPT = "JOE\u2019S “BAR”\n12 JALAN SAGU,\r\nTAMAN   DAYA\nREFUND -45.00\nTOTAL 1,234.50"
ADDRESS = "12 JALAN SAGU,\r\nTAMAN   DAYA"
MANY_PIECES = RECEIPT + "\n" + "a, " * 1000
LONG = RECEIPT + "\n" + "Thank you, and come again. " * 500


def fields(**schemas):
    return {"type": "object", "properties": schemas, "required": list(schemas)}


def ask(server, schema, text, *scripts, options=(), **more):
    server.engine.add_scripts(*(json.dumps(each, ensure_ascii=False) for each in scripts))
    messages = [{"role": "user", "content": text}] if isinstance(text, str) else text
    structured = {"json": schema, "on_override": "keep", **dict(options)}
    return api.post(server, messages=messages, structured_outputs=structured, **more)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("text", "written", "source"),
    [
        (RECEIPT, "12 JALAN SAGU, TAMAN DAYA", ADDRESS),
        (RECEIPT, "12\nJALAN  SAGU,\nTAMAN DAYA", ADDRESS),
        (RECEIPT, "JOE'S “BAR\" 12", "JOE\u2019S “BAR”\n12"),
        (RECEIPT, ADDRESS, ADDRESS),
        ('a "b"', "a “b”", 'a "b"'),
        (MANY_PIECES, "12 JALAN SAGU, TAMAN DAYA", ADDRESS),
        (MANY_PIECES, ADDRESS, ADDRESS),
        (LONG, "“BAR” 12 JALAN SAGU,\nTAMAN", "“BAR”\n12 JALAN SAGU,\r\nTAMAN"),
    ],
    ids=range(8),
)
def test_the_reply_has_the_source_s_characters_whichever_the_model_wrote(server, text, written, source, stream):
    schema = fields(at={"type": "array", "items": QUOTE | {"maxLength": 80}}, note={"type": "string"})
    response = ask(server, schema, text, {"at": [written], "note": written}, stream=stream)
    assert json.loads(api.read(response).content) == {"at": [source], "note": written}
    choice = (api.events(response)[-1] if stream else response.json())["choices"][0]
    span = choice["quotes"]["/at/0"]
    assert (text[span["start"] : span["end"]], choice["overridden_fields"]) == (source, [])


def test_a_stream_does_not_hold_the_free_text_after_a_quote(server):
    note = "one two three four five six"
    response = ask(
        server, fields(at=QUOTE, note={"type": "string"}), RECEIPT, {"at": "SAGU, TAMAN", "note": note}, stream=True
    )
    assert " four" in [each["choices"][0]["delta"].get("content") for each in api.events(response)]


@pytest.mark.parametrize("stream", [False, True])
def test_a_tool_s_argument_gets_the_source_s_characters(server, stream):
    server.engine.add_scripts('<call name="cite">{"a": "SAGU, TAMAN"}</call>')
    tools = [api.tool("cite", fields(a=QUOTE))]
    response = api.post(server, messages=[{"role": "user", "content": RECEIPT}], tools=tools, stream=stream)
    assert r"SAGU,\\r\\nTAMAN" in response.text and "SAGU, TAMAN" not in response.text


@pytest.mark.parametrize("text", [RECEIPT, LONG], ids=["short", "long"])
def test_no_part_of_a_number_is_a_quote_and_the_error_names_the_field(server, text):
    schema = fields(shop={"type": "string"}, sums=fields(total=AMOUNT))
    error = api.refusal(ask(server, schema, text, {"shop": "x", "sums": {"total": "234.50"}}), 422)
    assert "/sums/total" in error["message"]


def test_a_pattern_holds_for_the_source_s_characters(server):
    response = ask(server, QUOTE | {"pattern": "^[A-Z ]+$"}, "AB CD\nEF", "AB CD EF")
    assert api.read(response).content == '"AB CD"'


def test_a_quote_that_grows_beyond_its_max_length_when_it_is_restored_is_no_success(server):
    assert "validation_failed" in ask(server, QUOTE | {"maxLength": 3}, "A   B", "A B", stream=True).text


def test_no_sampler_cuts_a_word_or_drops_a_sign(server):
    server.engine.sampler = "random"
    reply = ask(server, QUOTE | {"minLength": 1}, "-45.00\nשלום  1,234", n=16, seed=1).json()
    quotes = [json.loads(each["message"]["content"]) for each in reply["choices"]]
    assert {word for each in quotes for word in each.split()} <= {"-45.00", "שלום", "1,234"}
    assert all(each["samples"] == 1 for each in reply["choices"])


def test_the_validator_refuses_a_part_of_a_number_too(server):
    server.engine.obeys_grammar = False
    assert "x-quote" in api.refusal(ask(server, QUOTE, RECEIPT, *["45.00"] * 3), 422)["message"]


def test_a_long_text_s_grammar_is_loaded_only_for_a_model_that_strays(server):
    schema = fields(a=QUOTE, b=QUOTE)
    assert api.read(ask(server, schema, LONG, {"a": "SAGU, TAMAN", "b": "come again"})).content
    assert len(server.engine.requests) == 1
    server.engine.reset()
    server.engine.add_scripts('{"a": "“BAR” 12", "b": "come back soon"}', '": "come back soon"}')
    answer = json.loads(api.read(ask(server, schema, LONG)).content)
    assert answer["a"] == "“BAR”\n12" and re.fullmatch("come ?", answer["b"])
    assert [each.resumed for each in server.engine.requests] == ["", '{"a": "“BAR” 12", "b']


CALL = {"id": "c1", "type": "function", "function": {"name": "read", "arguments": "{}"}}
CONVERSATION = [
    {"role": "user", "content": "1.00"},
    {"role": "assistant", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "2.00"},
    {"role": "user", "content": "3.00"},
]


@pytest.mark.parametrize(("sources", "messages"), [(None, {0, 2, 3}), (-1, {3}), ("tool", {2}), ([0, "tool"], {0, 2})])
def test_quote_from_narrows_the_source(server, sources, messages):
    server.engine.sampler = "random"
    reply = ask(server, AMOUNT, CONVERSATION, options={"quote_from": sources}, n=16, seed=1).json()
    assert {each["quotes"][""]["message"] for each in reply["choices"]} == messages


@pytest.mark.parametrize(("schema", "sources"), [(QUOTE, 1), (QUOTE, 9), (QUOTE, []), (QUOTE, "system"), ({}, 0)])
def test_a_source_that_would_have_no_effect_is_refused(server, schema, sources):
    assert "quote_from" in api.refusal(ask(server, schema, CONVERSATION, options={"quote_from": sources}))["message"]


@pytest.mark.parametrize(
    ("path", "history"),
    [
        (
            api.RESPONSES,
            [
                {"type": "function_call", "call_id": "c1", "name": "read", "arguments": "{}"},
                {"type": "function_call_output", "call_id": "c1", "output": "is 2.00"},
            ],
        ),
        (
            "/v1/messages",
            [
                {"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "read", "input": {}}]},
                {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "is 2.00"}]},
            ],
        ),
    ],
)
def test_every_dialect_can_quote_a_tool_s_result(server, path, history):
    messages = {"input" if path == api.RESPONSES else "messages": [CONVERSATION[0], *history]}
    body = {"model": "orders", "structured_outputs": {"json": AMOUNT, "quote_from": "tool"}} | messages
    reply = api.client.post(server.url + path, json=body).json()
    assert reply["quotes"] == {"": {"message": 2, "part": 0, "start": 3, "end": 7}}
