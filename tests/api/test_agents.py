"""What today's clients and agents send is served, and nothing that would change the answer is ignored."""

import json
import re
import socket
from pathlib import Path

import pytest

from tests.support import api
from tests.support.api import client, events, post, refusal
from tests.support.model import model_folder

pytestmark = pytest.mark.slow

AGENTS = [
    json.loads(line) for line in (Path(__file__).parents[1] / "clients/agent-requests.jsonl").read_text().splitlines()
]
ZONE = {"type": "object", "properties": {"zone": {"type": "string"}}, "required": ["zone"]}
ROUTE = {"type": "function", "name": "route", "parameters": ZONE}
NOTE = {"name": "note", "format": {"type": "grammar", "syntax": "lark", "definition": 'start: "+" /[a-z]+/ "\\n"'}}


def call(name, **arguments):
    return f'<call name="{name}">{json.dumps(arguments)}</call>'


def said(*texts):
    return [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(texts)]


@pytest.mark.parametrize("captured", AGENTS, ids=lambda captured: captured["client"])
def test_what_coding_agents_send_is_served_with_every_tool_enforced(server, captured):
    server.engine.answers_after_thinking("Done.")
    stream = events(client.post(server.url + captured["path"], json=captured["body"] | {"model": "orders"}))
    assert stream[-1]["type"] in ("response.completed", "message_stop")
    reply = stream[0].get("response") or stream[0]["message"]
    assert "ignored_keywords" not in reply and not any(each.endswith("#") for each in reply["checked_keywords"])


def test_an_unknown_field_is_ignored_counted_and_logged_once(server, caplog):
    caplog.set_level("INFO")
    fields = {
        "next_months_field": 1,
        "client_metadata": {"a": 1},
        "prompt_cache_options": {},
        "reasoning": {"context": "all"},
    }
    assert [post(server, path, **fields).status_code for path in (api.CHAT, api.RESPONSES)] == [200, 200]
    assert server.metric("truecast_ignored_fields_total", field="next_months_field") == 2
    assert [getattr(record, "field", "") for record in caplog.records].count("next_months_field") == 1


@pytest.mark.parametrize(
    "fields",
    [
        *(
            {name: {"type": "object"}}
            for name in ("guided_jsn", "gided_json", "respons_format", "format", "schema", "regx")
        ),
        *({name: 5} for name in ("temprature", "max_token", "max_new_tokens", "max_output_tokens", "typical_p")),
        {"extra_body": {"guided_json": {}}},
        {"structured_outputs": {"jsn": {}}},
        {"stop_sequences": ["a"]},
        {"tool": [ROUTE]},
        {"tools": [{"type": "fuction", "function": {"name": "a"}}]},
        {"tools": [{"type": "function", "function": {"name": "a", "paramters": ZONE}}]},
        {"tools": [{"type": "function", "function": {"name": "a", "input_schema": ZONE}}]},
        {"chat_template_kwargs": {"chat_template": "{{ 1 }}"}},
        {"add_generation_prompt": False},
        {"continue_final_message": True},
        {"logit_bias": {"999999999": 1}},
        {"min_tokens": 9, "max_tokens": 8},
    ],
    ids=json.dumps,
)
def test_a_field_that_would_change_the_answer_is_refused_by_name(server, fields):
    assert refusal(post(server, **fields))["param"].startswith(next(iter(fields)))


def test_a_flood_of_unknown_fields_is_refused(server):
    assert "unknown fields" in refusal(post(server, **{f"x{number}": 1 for number in range(5000)}))["message"]


@pytest.mark.parametrize(
    ("fields", "thinks"),
    [
        ({"thinking": {"type": "enabled"}}, True),
        ({"thinking": {"type": "disabled"}}, False),
        ({"enable_thinking": True}, True),
        ({"reasoning_effort": "max"}, True),
        ({"chat_template_kwargs": {"enable_thinking": False, "preserve_thinking": True}}, False),
    ],
)
def test_each_spelling_of_the_thinking_switch(server, fields, thinks):
    server.engine.answers_after_thinking("Yes")
    message = post(server, **fields).json()["choices"][0]["message"]
    assert (message["content"], message.get("reasoning"), message.get("reasoning_content")) == (
        "Yes",
        *["Hm.\n" if thinks else None] * 2,
    )


def test_thinking_can_be_left_out_of_the_reply(server):
    server.engine.answers_after_thinking("Yes")
    reply = api.ask(server, enable_thinking=True, include_reasoning=False)
    assert (reply.content, reply.reasoning) == ("Yes", "")


def test_the_fields_of_llama_cpp(server):
    server.engine.add_scripts("bay 9")
    assert api.ask(server, grammar='root ::= "bay " [1-4]', max_tokens=-1, repeat_penalty=1.1).content == "bay 1"
    assert server.engine.requests[0].sampling.repetition_penalty == 1.1


def test_stop_ends_prose_beside_tools_but_never_a_call(server, ask):
    server.engine.add_scripts("Hm. Observation: no", call("route", zone="Observation:"))
    fields = {"tools": [api.tool("route", ZONE)], "stop": ["Observation:"]}
    assert ask(**fields).content == "Hm. "
    assert ask(**fields).calls == [["route", '{"zone": "Observation:"}']]


def test_legacy_functions_get_a_legacy_reply(server):
    server.engine.add_scripts(*[call("route", zone="north")] * 2)
    past = [
        {"role": "assistant", "function_call": {"name": "route", "arguments": "{}"}},
        {"role": "function", "name": "route", "content": "lost"},
    ]
    fields = {
        "functions": [{"name": "route", "parameters": ZONE}],
        "function_call": {"name": "route"},
        "messages": said("Hi") + past,
    }
    (choice,) = post(server, **fields).json()["choices"]
    assert choice["message"]["function_call"] == {"name": "route", "arguments": '{"zone": "north"}'}
    assert choice["finish_reason"] == "function_call" and "Result of route: lost" in server.engine.requests[0].prompt
    deltas = [
        event["choices"][0]["delta"].get("function_call", {}) for event in events(post(server, **fields, stream=True))
    ]
    assert "".join(each.get("arguments", "") for each in deltas) == '{"zone": "north"}'


@pytest.mark.parametrize("stream", [False, True])
def test_namespaces_custom_tools_and_hosted_tools(server, stream):
    server.engine.add_scripts(f"{call('yard__route', zone='north')}\n{call('note', input='+hi' + chr(10))}")
    tools = [
        {"type": "namespace", "name": "yard", "description": "Of the yard", "tools": [ROUTE]},
        {"type": "custom", **NOTE},
        {"type": "web_search"},
    ]
    response = post(server, api.RESPONSES, tools=tools, stream=stream)
    reply = events(response)[-1]["response"] if stream else response.json()
    routed, noted = reply["output"]
    assert (routed["namespace"], routed["name"], noted["type"], noted["input"]) == (
        "yard",
        "route",
        "custom_tool_call",
        "+hi\n",
    )
    assert reply["ignored_tools"] == ["web_search"] and "Of the yard" in server.engine.requests[0].prompt
    results = [
        {"type": f"{each['type']}_output", "call_id": each["call_id"], "output": "ok"} for each in reply["output"]
    ]
    assert post(server, api.RESPONSES, tools=tools, input=[*said("Hi"), *reply["output"], *results]).status_code == 200
    assert "Result of yard__route: ok\n\nResult of note: ok" in server.engine.requests[1].prompt
    assert (
        "cannot run" in refusal(post(server, api.RESPONSES, tools=tools, tool_choice={"type": "web_search"}))["message"]
    )


def test_a_custom_tool_in_chat_keeps_to_its_grammar(server):
    server.engine.add_scripts(call("note", input="+a\nand more"))
    note = {"name": "note", "format": {"type": "grammar", "grammar": {"syntax": "regex", "definition": "\\+[a-z]\n"}}}
    (called,) = post(server, tools=[{"type": "custom", "custom": note}]).json()["choices"][0]["message"]["tool_calls"]
    assert called["custom"] == {"name": "note", "input": "+a\n"}


def test_a_sloppy_tool_is_served_and_its_faults_are_listed(server):
    server.engine.add_scripts(call("label", marks=[1], n=1))
    sloppy = {"type": "dict", "properties": {"marks": {"$ref": "#/definitions/Marks"}, "n": {"type": "integer"}}}
    reply = post(server, tools=[api.tool("route", ZONE), api.tool("label", sloppy)]).json()
    assert reply["choices"][0]["finish_reason"] == "tool_calls"
    assert reply["ignored_keywords"] == ["label#/type", "label#/properties/marks/$ref"]
    assert refusal(post(server, tools=[api.tool("label", sloppy, strict=True)]))["pointer"] == "/type"


def test_a_reference_to_thinking_is_dropped_and_another_names_the_setting_that_helps(server):
    def with_reference(name):
        return post(server, api.RESPONSES, input=[*said("Hi"), {"type": "item_reference", "id": name}, *said("Again")])

    assert with_reference("rs_1").status_code == 200
    assert "store: false" in refusal(with_reference("msg_1"))["message"]


def test_a_message_is_continued_and_can_be_echoed(server):
    server.engine.add_scripts(" 3", " 3")
    fields = {"messages": said("Count", "1, 2,"), "continue_final_message": True, "add_generation_prompt": False}
    assert [api.ask(server, echo=echo, **fields).content for echo in (False, True)] == [" 3", "1, 2, 3"]
    assert server.engine.requests[0].prompt.endswith("assistant\n1, 2,")
    assert refusal(post(server, model="orders/order", **fields))["param"] == "continue_final_message"


@pytest.mark.parametrize("stream", [False, True])
def test_a_completion_can_echo_truncate_and_keep_its_stop_string(server, stream):
    server.engine.add_scripts("c. d")
    fields = {"echo": True, "truncate_prompt_tokens": 1, "stop": ".", "include_stop_str_in_output": True}
    assert api.ask(server, api.COMPLETIONS, stream, prompt=[81, 82], **fields).content == "abc."
    assert server.engine.requests[0].prompt == "b"


def test_every_chunk_can_have_the_usage_so_far(server):
    server.engine.add_scripts("one two three")
    stream = events(post(server, stream=True, stream_options={"include_usage": True, "continuous_usage_stats": True}))
    assert [event["usage"]["completion_tokens"] for event in stream] == [0, 1, 2, 3, 3, 3]


def test_half_an_emoji_is_replaced_in_a_conversation_and_refused_in_a_constraint(server):
    past = {"role": "assistant", "tool_calls": [{"function": {"name": "a", "arguments": json.dumps({"b": "c\ud83d"})}}]}
    assert post(server, messages=[*said("\\ud83d 😀 cut \ud83d"), past]).status_code == 200
    assert all(each in server.engine.requests[0].prompt for each in ("\\ud83d 😀 cut \ufffd", '"c\ufffd"'))
    assert refusal(post(server, guided_choice=["\ud83d"]))["param"] == "guided_choice"


@pytest.mark.parametrize("is_split", [False, True])
def test_an_offer_of_http2_is_declined_and_the_body_is_read(server, is_split):
    body = json.dumps(api.body()).encode()
    head = f"POST {api.CHAT} HTTP/1.1\r\nHost: a\r\nConnection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\n"
    request = f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body
    with socket.create_connection(("127.0.0.1", server.port), timeout=10) as connection:
        for _ in range(2):
            for piece in [request[at : at + 7] for at in range(0, len(request), 7)] if is_split else [request]:
                connection.sendall(piece)
            reply = b""
            while not reply.endswith(b"}"):
                reply += connection.recv(65536)
            assert reply.startswith(b"HTTP/1.1 200")


def test_text_becomes_tokens_and_back(server):
    def ask(path, **fields):
        return client.post(server.url + path, json=fields).json()

    counted = ask("/tokenize", model="orders", prompt="Seven crates", return_token_strs=True)
    assert "".join(counted["token_strs"]) == ask("/detokenize", tokens=counted["tokens"])["prompt"] == "Seven crates"
    assert (counted["count"], counted["max_model_len"]) == (
        len(counted["tokens"]),
        server.engine.capabilities.context_length,
    )
    chat, unopened = (ask("/tokenize", messages=said("Hello"), add_generation_prompt=each) for each in (True, False))
    assert unopened["count"] < chat["count"] == post(server).json()["usage"]["prompt_tokens"]
    assert ask("/detokenize", tokens=[10**9])["error"]["param"] == "tokens"


def test_the_model_answers_to_each_of_its_names(server):
    for name in ("shop/clerk", str(model_folder())):
        assert (
            client.get(f"{server.url}/v1/models/{name}").json()["id"]
            == post(server, model=name).json()["model"]
            == name
        )
        assert api.ask(server, model=f"{name}/mood").content in ("glad", "sad")
    assert post(server, model=None).json()["model"] == "orders"
    assert client.get(f"{server.url}/health").status_code == 200


def test_stop_waits_for_min_tokens_and_control_tokens_can_be_skipped(server):
    server.engine.add_scripts("a. b<|im_start|> c. d")
    assert api.ask(server, stop=".", min_tokens=3, skip_special_tokens=True).content == "a. b c"


def test_a_limit_too_small_for_an_answer_goes_to_the_thinking(server):
    server.engine.add_scripts("one two")
    reply = api.ask(server, enable_thinking=True, max_tokens=1)
    assert (reply.reasoning, reply.finish, reply.tokens) == ("one", "length", 1)


@pytest.mark.parametrize(
    ("parameters", "ignored"),
    [([], None), (True, None), (json.dumps(ZONE), None), ({"a": {"type": "integer"}}, ["odd#"])],
)
def test_parameters_as_careless_clients_send_them(server, parameters, ignored):
    response = post(server, tools=[api.tool("odd", parameters, description=5)])
    assert (response.status_code, response.json().get("ignored_keywords")) == (200, ignored)


STRINGS = {"type": "array", "items": {"type": "string"}}


@pytest.mark.parametrize(
    ("argument", "below"),
    [
        (STRINGS | {"enum": ["weight", "age"]}, ""),
        ({"type": "integer", "minimum": 2, "maximum": 1}, ""),
        ({"type": "string", "format": "date", "maxLength": 8}, ""),
        ({"anyOf": [{"type": "string", "pattern": "^a$", "minLength": 2}, {"type": "null"}]}, ""),
        ({"type": "object", "required": ["by"], "additionalProperties": False}, ""),
        ({"type": "object", "additionalProperties": {"type": "integer", "const": "1"}}, "/additionalProperties"),
        ({"anyOf": [STRINGS | {"enum": ["age"]}, {"type": "null"}]}, ""),
        ({"type": "array", "items": {"type": "integer", "enum": ["1"]}}, "/items"),
        ({"type": "object", "properties": {"by": {"type": "string", "const": 1}}}, "/properties/by"),
    ],
)
def test_an_optional_argument_that_could_never_be_written_is_reported(server, argument, below):
    parameters = {"type": "object", "properties": {"sort": argument, "never": False, "nor": {"not": {}}}}
    reply = post(server, tools=[api.tool("list_crates", parameters)]).json()
    assert reply["ignored_keywords"] == [f"list_crates#/properties/sort{below}"]
    strict = post(server, tools=[api.tool("list_crates", parameters, strict=True)])
    assert refusal(strict)["pointer"] == f"/properties/sort{below}"


@pytest.mark.parametrize("strict", [False, True])
def test_geminis_types_are_enforced(server, strict):
    server.engine.add_scripts(call("track", parcel=4471))
    parameters = {"type": "OBJECT", "properties": {"parcel": {"type": "STRING"}}, "required": ["parcel"]}
    reply = post(server, tools=[api.tool("track", parameters, strict=strict)]).json()
    arguments = json.loads(reply["choices"][0]["message"]["tool_calls"][0]["function"]["arguments"])
    assert isinstance(arguments["parcel"], str) and "ignored_keywords" not in reply


def test_a_tools_arguments_are_an_object_even_if_they_are_called_nullable(server):
    server.engine.add_scripts('<call name="track">null</call>')
    parameters = {"type": "OBJECT", "nullable": True, "properties": {"parcel": {"type": "STRING"}}}
    reply = api.ask(server, stream=True, tools=[api.tool("track", parameters)])
    assert (reply.calls, reply.error) == ([["track", "{}"]], None)


def test_models_have_their_context_length(server):
    listed, one = (client.get(f"{server.url}/v1/models{name}").json() for name in ("", "/orders"))
    assert {each["max_model_len"] for each in (*listed["data"], one)} == {server.engine.capabilities.context_length}


@pytest.mark.parametrize("times", [1, 100], ids=["counted", "too long to count"])
@pytest.mark.parametrize(
    ("path", "words"),
    [
        (api.CHAT, r"^This model's maximum context length is LENGTH tokens\. .*reduce the length of the messages"),
        (api.COMPLETIONS, "^This model's maximum context length is LENGTH tokens"),
        (api.RESPONSES, "input exceeds the context window"),
        ("/v1/messages", r"^prompt is too long: \d+ tokens > \d+ maximum"),
    ],
)
def test_an_overflow_has_the_words_that_agents_look_for(server, path, words, times):
    length = server.engine.capabilities.context_length
    text = "7" * length * times
    fields = {api.COMPLETIONS: {"prompt": text}, api.RESPONSES: {"input": text}}.get(path, {"messages": said(text)})
    error = refusal(client.post(server.url + path, json={"model": "orders/order", **fields}))
    assert error["code"] == "context_length_exceeded"
    assert re.search(words.replace("LENGTH", str(length)), error["message"])
