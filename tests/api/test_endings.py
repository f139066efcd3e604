"""Every request ends with a valid answer, an answer that is marked as truncated, or an error."""

import json

import jsonschema_rs
import pytest

from tests.support import api
from tests.support.api import events, json_format, post, refusal, tool
from tests.support.orders import AN_ORDER, ORDER

UNIQUE = {"type": "array", "items": {"type": "string"}, "uniqueItems": True}
DUPLICATES = '["secret", "secret"]'


def test_the_token_limit_gives_length(server, ask):
    server.engine.add_scripts(AN_ORDER)
    result = ask(model="orders/order", max_tokens=9)
    assert (result.finish, result.tokens, result.force_closed) == ("length", 9, False)
    assert AN_ORDER.startswith(result.content)


def test_a_truncated_answer_finishes_with_length_even_if_it_is_valid(server):
    server.engine.add_scripts("1300")
    result = api.ask(server, guided_json={"type": "integer"}, max_tokens=3)
    assert (result.content, result.finish) == ("130", "length")


def test_a_forced_close_that_changes_a_number_is_marked(server, ask):
    server.engine.add_scripts("1300")
    result = ask(response_format=json_format({"type": "integer"}), max_tokens=3, on_token_limit="close")
    assert (result.content, result.finish, result.force_closed) == ("130", "stop", True)


def test_every_limit_gives_a_valid_answer_within_it_or_a_refusal_up_front(server):
    outcomes = []
    for limit in range(1, 32):
        server.engine.reset()
        server.engine.add_scripts(AN_ORDER)
        response = post(server, model="orders/order", max_tokens=limit, on_token_limit="close")
        if response.status_code != 200:
            assert "shortest valid answer" in refusal(response)["message"] and not server.engine.requests
            outcomes.append("refused")
            continue
        result = api.read(response)
        assert jsonschema_rs.is_valid(ORDER, json.loads(result.content)) and result.tokens <= limit
        assert result.force_closed or result.content == AN_ORDER
        outcomes.append("closed" if result.force_closed else "whole")
    assert outcomes == sorted(outcomes, key=["refused", "closed", "whole"].index)
    assert len(set(outcomes)) == 3


def test_a_forced_close_ends_a_string_and_writes_what_is_still_required(server, ask):
    schema = {"properties": {"story": {"type": "string"}, "done": {"const": True}}, "required": ["story", "done"]}
    server.engine.add_scripts('{"story": "' + "Il était 🙂 une fois. " * 99)
    result = ask(response_format=json_format(schema), max_tokens=60, on_token_limit="close")
    assert result.force_closed and result.tokens <= 60
    assert json.loads(result.content)["story"].startswith("Il était 🙂 une fois.")


def test_a_forced_close_ends_a_call(server, ask):
    server.engine.add_scripts('<call name="trade">{"ticker": "A", "shares": ' + "1" * 12)
    result = ask(tools=[tool("trade", ORDER)], max_tokens=36, on_token_limit="close")
    assert (result.finish, result.force_closed) == ("tool_calls", True)
    assert jsonschema_rs.is_valid(ORDER, json.loads(result.calls[0][1]))


def test_prose_is_cut_off_and_not_closed(server):
    server.engine.add_scripts("So " * 99)
    result = api.ask(server, tools=[tool("trade", ORDER)], max_tokens=9, on_token_limit="close")
    assert (result.finish, result.force_closed) == ("length", False)


def test_an_invalid_answer_is_sampled_again_and_not_greedily(server):
    before = server.metric("truecast_resamples_total")
    server.engine.add_scripts(DUPLICATES, '["a", "b"]')
    assert api.ask(server, guided_json=UNIQUE, temperature=0, seed=1).content == '["a", "b"]'
    first, second = (asked.sampling for asked in server.engine.requests)
    assert second.temperature > 0 and second.seed != first.seed
    assert server.metric("truecast_resamples_total") == before + 1


def test_an_answer_that_stays_invalid_is_an_error_that_does_not_quote_it(server):
    server.engine.add_scripts(*[DUPLICATES] * 9)
    error = refusal(post(server, guided_json=UNIQUE), 422)
    assert "uniqueItems" in error["message"] and "secret" not in error["message"]
    assert len(server.engine.requests) == 3


@pytest.mark.parametrize("path", [api.CHAT, api.COMPLETIONS, api.RESPONSES])
def test_a_stream_that_fails_validation_ends_in_an_error(server, path):
    server.engine.add_scripts(DUPLICATES)
    response = post(server, path, guided_json=UNIQUE, stream=True)
    result = api.read(response)
    assert result.finish is None and "uniqueItems" in result.error["message"]
    assert not any(event.get("type", "").endswith((".done", ".completed")) for event in events(response))


@pytest.mark.parametrize(
    "fields",
    [
        {"model": "orders/order"},
        {"model": "orders/mood"},
        {"regex": "[a-z]+"},
        {"ebnf": 'root ::= root "a" | "b"'},
        {"tools": [tool("trade", ORDER)]},
        {"tools": [tool("trade", ORDER)], "tool_choice": "required"},
    ],
)
@pytest.mark.parametrize("text", ['<call name="trade">{}</call>', '<call name="trade">{', '<call name="fly">{}</call>'])
def test_an_engine_that_ignores_the_grammar_gets_no_success(server, fields, text):
    server.engine.obeys_grammar = False
    server.engine.add_scripts(*[text] * 3)
    refusal(post(server, **fields), 422)


def test_a_request_without_a_limit_gets_the_default(server):
    api.ask(server)
    assert server.engine.requests[0].sampling.max_tokens == 4096


def test_a_limit_beyond_the_context_shrinks_to_fit(server):
    usage = post(server, max_tokens=10**12).json()["usage"]
    assert (
        server.engine.requests[0].sampling.max_tokens
        == server.engine.capabilities.context_length - usage["prompt_tokens"]
    )


def test_stop_strings_end_free_text_across_tokens(server, ask):
    server.engine.add_scripts("one two three four")
    result = ask(stop=["o thr", "never"])
    assert (result.content, result.finish) == ("one tw", "stop")


def test_a_character_cut_in_half_by_the_limit_is_left_out(server):
    server.engine.add_scripts("a𓀀")
    result = api.ask(server, max_tokens=2)
    assert (result.content, result.finish) == ("a", "length")


INTEGERS = {"type": "object", "additionalProperties": {"type": "integer"}}


@pytest.mark.parametrize(
    ("fields", "text"),
    [({"guided_json": INTEGERS}, "{}"), ({"tools": [tool("count", INTEGERS)]}, '<call name="count">{}</call>')],
    ids=["content", "arguments"],
)
def test_an_answer_with_a_key_twice_is_no_success(server, fields, text):
    server.engine.add_scripts(*[text.format('{"n": 1, "n": 2}')] * 3)
    assert "the same key twice" in refusal(post(server, **fields), 422)["message"]


def test_a_forced_close_does_not_cut_a_key_short_so_that_it_repeats_another(server):
    server.engine.add_scripts('{"item_1": 1, "item_12345": 2}')
    result = api.ask(server, guided_json=INTEGERS, max_tokens=15, on_token_limit="close", stream=True)
    assert (result.content, result.force_closed) == ('{"item_1": 1, "item_":0}', True)
