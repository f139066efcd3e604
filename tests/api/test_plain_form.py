"""Undeclared keys and unusual spellings change no value, and the client gets neither."""

import json

import pytest

from tests.api.test_extraction import MESSAGES, ending
from tests.support import api

NUMBER, TEXT = {"type": "number"}, {"type": "string"}
ITEM = {"type": "object", "properties": {"unit_price": NUMBER}, "required": ["unit_price"]}
PROPERTIES = {
    "tax_rate": NUMBER,
    "line_items": {"type": "array", "items": ITEM},
    "top_item": ITEM,
    "note": TEXT,
    "count": {"type": "integer"},
}
BILL = {"type": "object", "properties": PROPERTIES, "required": ["count"], "additionalProperties": False}
WRITTEN, PLAIN = '{"tax_amount": 20, "note": "a\\u0026b", "count": 1e6}', '{"note": "a&b", "count": 1000000}'
streamed_or_not = pytest.mark.parametrize("stream", [False, True])


def answer(server, script, stream=False, schema=BILL, **fields):
    server.engine.add_scripts(script, script)
    content = api.ask(server, stream=stream, guided_json=schema, **fields).content
    return content, ending(server, api.CHAT, False, guided_json=schema, **fields).get("dropped_keys", [])


def test_content_and_arguments_come_out_plain(server, ask):
    server.engine.add_scripts(WRITTEN, f'<call name="bill">{WRITTEN}</call>')
    assert ask(response_format=api.json_format(BILL)).content == PLAIN
    assert ask(tools=[api.tool("bill", BILL)]).calls == [["bill", PLAIN]]


@streamed_or_not
@pytest.mark.parametrize("path", [api.CHAT, api.COMPLETIONS, api.RESPONSES, MESSAGES])
def test_every_dialect_lists_the_dropped_keys(server, path, stream):
    server.engine.add_scripts(WRITTEN, PLAIN)
    found = [ending(server, path, stream, structured_outputs={"json": BILL, "confidence": True}) for _ in range(2)]
    assert [each.get("dropped_keys") for each in found] == [["/tax_amount"], None]
    assert list(found[0]["field_confidence"]) == ["/note", "/count"]


def test_a_key_that_is_dropped_from_arguments_is_named_with_its_call(server):
    server.engine.add_scripts(f'<call name="bill">{WRITTEN}</call>')
    choice = ending(server, api.CHAT, False, tools=[api.tool("bill", BILL)])
    assert choice["dropped_keys"] == [choice["message"]["tool_calls"][0]["id"] + "#/tax_amount"]


@streamed_or_not
@pytest.mark.parametrize(
    ("written", "expected", "dropped"),
    [
        ({"taxRate": 6, "count": 1}, {"tax_rate": 6, "count": 1}, []),
        ({"count": 1, "lineItems": [{"unit_price": 2}] * 10}, {"count": 1, "line_items": [{"unit_price": 2}] * 10}, []),
        ({"taxRate": "6%", "Note": "x", "count": 1}, {"note": "x", "count": 1}, ["/taxRate"]),
        ({"taxRate": 6, "tax_rate": 7, "count": 1}, {"tax_rate": 7, "count": 1}, ["/taxRate"]),
        ({"tax_rate": 7, "taxRate": 6, "count": 1}, {"tax_rate": 7, "count": 1}, ["/taxRate"]),
        ({"count": 1, "topItem": {"unitPrice": 2}}, {"count": 1, "top_item": {"unit_price": 2}}, []),
        ({"note": "", "Count": 1, "count": 1}, {"note": "", "count": 1}, ["/Count"]),
    ],
)
def test_a_misspelt_key_keeps_its_value_if_that_is_valid_and_the_only_one(server, stream, written, expected, dropped):
    assert answer(server, json.dumps(written), stream) == (json.dumps(expected), dropped)


@streamed_or_not
def test_a_misspelt_keys_value_replaces_a_null_that_the_model_had_to_write(server, stream):
    schema = {"type": "object", "properties": {"tax_rate": {"type": ["number", "null"]}}, "required": ["tax_rate"]}
    assert answer(server, '{"taxRate": 6, "tax_rate": null}', stream, schema) == ('{"tax_rate": 6}', [])


def test_a_corrected_key_has_its_confidence(server):
    server.engine.add_scripts('{"taxRate": 6, "count": 1}')
    found = ending(server, api.CHAT, False, structured_outputs={"json": BILL, "confidence": True})
    assert list(found["field_confidence"]) == ["/tax_rate", "/count"]


def test_each_calls_arguments_are_complete_before_the_next_call_begins(server, ask):
    server.engine.add_scripts("\n".join(['<call name="bill">{"taxRate": 6, "count": 1}</call>'] * 2))
    assert ask(tools=[api.tool("bill", BILL)]).calls == [["bill", '{"tax_rate": 6, "count": 1}']] * 2


@streamed_or_not
def test_an_answer_can_end_at_its_limit_within_an_undeclared_member(server, stream):
    script = '{"count": 1, "story": "' + "a " * 30
    assert answer(server, script, stream, max_tokens=20) == ('{"count": 1', ["/story"])
    assert answer(server, script, stream, max_tokens=20, on_token_limit="close") == ('{"count": 1}', ["/story"])


@pytest.mark.parametrize("kind", ["number", "integer"])
def test_a_number_that_overflows_a_double_is_no_success(server, kind):
    server.engine.add_scripts(*["9e308"] * 8)
    assert "number" in api.refusal(api.post(server, guided_json={"type": kind}), 422)["message"]


@streamed_or_not
def test_a_completion_may_begin_with_the_space_before_its_first_word(server, stream):
    server.engine.add_scripts(" positive")
    assert api.ask(server, api.COMPLETIONS, stream, guided_choice=["1", "positive"]).content == "positive"


def test_a_truncated_answer_has_no_mark_under_a_key_that_it_dropped(server):
    server.engine.add_scripts('{"tax_amount": 007, "count": 1}')
    found = ending(server, api.CHAT, False, max_tokens=11, structured_outputs={"json": BILL, "on_override": "Keep"})
    assert (found["finish_reason"], found["dropped_keys"]) == ("length", ["/tax_amount"])
    assert "/tax_amount" not in found["overridden_fields"]
