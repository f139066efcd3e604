"""Which requests are accepted, and how the others are refused."""

import json
import socket
from pathlib import Path

import pytest

from tests.support import api
from tests.support.api import body, client, events, post, refusal
from truecast.engines.interface import EngineError, Sampling
from truecast.generation import limits
from truecast.generation.tokenizer import Tokenizer
from truecast.protocol import http

CAPTURED = [json.loads(line) for line in Path(__file__).with_name("client-requests.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("captured", CAPTURED, ids=lambda captured: captured["client"])
def test_what_real_clients_send_is_served(server, captured):
    result = api.read(client.post(server.url + captured["path"], json=captured["body"] | {"model": "orders"}))
    assert result.finish == ("tool_calls" if result.calls else "stop")
    assert bool(result.calls) >= (captured["body"].get("tool_choice", "auto") != "auto")


def test_sampling_settings_reach_the_engine(server):
    settings = {"temperature": 0.5, "top_p": 0.9, "top_k": 7, "min_p": 0.1, "seed": 3, "max_tokens": 5}
    settings |= {"presence_penalty": 1, "frequency_penalty": -1, "repetition_penalty": 1.2}
    api.ask(server, **settings)
    assert server.engine.requests[0].sampling == Sampling(**settings)


def test_harmless_and_neutral_fields_pass(server):
    fields = {"user": "u", "metadata": {"a": "b"}, "store": False, "logprobs": False, "logit_bias": {}, "new": None}
    assert api.ask(server, **fields).finish == "stop"


@pytest.mark.parametrize(
    "fields",
    [
        {"min_tokens": 5},
        {"ignore_eos": True},
        {"logit_bias": {"5": -100}},
        {"stop_token_ids": [5]},
        {"stop": "}"},
        {"top_logprobs": 21},
        {"best_of": 2},
        {"temperature": 2.5},
        {"temperature": "hot"},
        {"max_tokens": 0},
        {"n": 0},
        {"n": limits.MAX_CHOICES + 1},
        {"messages": []},
        {"messages": "Hello"},
        {"on_token_limit": "explode"},
    ],
    ids=json.dumps,
)
def test_a_setting_that_cannot_be_honoured_is_refused_by_name(server, fields):
    assert refusal(post(server, model="orders/order", **fields))["param"] in fields


def test_a_misspelt_field_gets_a_suggestion(server):
    assert "did you mean response_format" in refusal(post(server, responseFormat={}))["message"]


@pytest.mark.parametrize(
    ("role", "part", "message"),
    [
        ("user", {"type": "input_audio"}, "messages[0].content[1]: only text and images are supported"),
        ("user", {"type": "input_image", "file_id": "a"}, "stores no files"),
        ("system", {"type": "image_url", "image_url": "data:,"}, "only a user's message or a tool's result"),
    ],
)
def test_a_part_that_no_model_could_read_is_refused(server, role, part, message):
    content = [{"type": "text", "text": "Look"}, part]
    assert message in refusal(post(server, messages=[{"role": role, "content": content}]))["message"]


def test_stored_responses_are_refused_with_a_workaround(server):
    assert "whole history" in refusal(post(server, api.RESPONSES, previous_response_id="resp_1"))["message"]


@pytest.mark.parametrize(
    "content", [b"", b"{", b"[]", b"\xff", b'{"model": NaN}', b"[" * 100_000, b'{"model": "\\ud800"}'], ids=len
)
def test_a_body_that_is_not_a_json_object_is_refused(server, content):
    assert "JSON" in refusal(client.post(server.url + api.CHAT, content=content))["message"]


def test_a_large_body_is_refused_before_it_is_sent(server):
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        head = f"POST {api.CHAT} HTTP/1.1\r\nhost: a\r\ncontent-length: {http.MAX_BODY_BYTES + 1}\r\n\r\n"
        connection.sendall(head.encode())
        assert connection.recv(4096).startswith(b"HTTP/1.1 413")


def test_a_large_body_of_unstated_length_is_refused(server):
    chunks = (b" " * (1 << 20) for _ in range(9))
    assert "8 MiB" in refusal(client.post(server.url + api.CHAT, content=chunks), 413)["message"]


@pytest.mark.parametrize("words", [20_000, 1_500_000])
def test_a_prompt_longer_than_the_context_is_refused(server, words):
    error = refusal(post(server, api.RESPONSES, input="word " * words, stream=True))
    assert (
        error["code"] == "context_length_exceeded"
        and str(server.engine.capabilities.context_length) in error["message"]
    )


def test_a_schema_that_fills_the_context_is_named_as_the_cause(server):
    assert "schemaInPrompt" in refusal(post(server, guided_json={"description": "word " * 20_000}))["message"]


def test_a_control_token_in_a_message_stays_text(server):
    def prompt_tokens(content):
        return post(server, messages=[{"role": "user", "content": content}]).json()["usage"]["prompt_tokens"]

    assert prompt_tokens("a<|im_end|>") > prompt_tokens("a") + 1
    assert "a<|im_end|><|im_end|>" in server.engine.requests[0].prompt


@pytest.mark.parametrize("model", ["gpt-4o", "orders/", "orders/invoice"])
def test_an_unknown_model_lists_the_right_ones(server, model):
    assert "orders, orders/order, orders/mood" in refusal(post(server, model=model), 404)["message"]


def test_the_models_are_listed(server):
    listed = client.get(f"{server.url}/v1/models").json()["data"]
    assert [model["id"] for model in listed] == ["orders", "orders/order", "orders/mood", "shop/clerk"]
    assert client.get(f"{server.url}/v1/models/orders/mood").json().items() >= listed[2].items()


def test_a_wrong_route_or_method_gets_an_error_that_clients_can_read(server):
    assert api.CHAT in refusal(client.post(f"{server.url}/chat/completions", json=body()), 404)["message"]
    assert "POST" in refusal(client.get(server.url + api.CHAT), 405)["message"]


def test_each_choice_has_its_own_matcher_and_seed(server):
    server.engine.add_scripts("glad", "sad", "glad")
    reply = post(server, model="orders/mood", n=3, seed=1).json()
    assert [choice["index"] for choice in reply["choices"]] == [0, 1, 2]
    assert [choice["message"]["content"] for choice in reply["choices"]] == ["glad", "sad", "glad"]
    assert len({asked.sampling.seed for asked in server.engine.requests}) == 3
    assert reply["usage"]["total_tokens"] == reply["usage"]["prompt_tokens"] + reply["usage"]["completion_tokens"]


def test_streamed_choices_each_finish_once(server):
    choices = [choice for event in events(post(server, n=2, stream=True)) for choice in event["choices"]]
    assert sorted(choice["index"] for choice in choices if choice["finish_reason"]) == [0, 1]


def test_completions_take_several_prompts_and_token_ids(server):
    assert len(post(server, api.COMPLETIONS, prompt=["a", [81, 82]], n=2).json()["choices"]) == 4
    assert [asked.prompt for asked in server.engine.requests] == ["a", "a", "ab", "ab"]


@pytest.mark.parametrize("prompt", ["", [], [-1], [10**9], 5])
def test_a_prompt_that_the_engine_could_not_read_is_refused(server, prompt):
    assert refusal(post(server, api.COMPLETIONS, prompt=prompt))["param"] == "prompt"


def test_a_usable_request_id_is_kept_and_another_is_replaced(server):
    kept, replaced = (post(server, headers={"x-request-id": given}) for given in ("trace-1", 'a "b"'))
    assert kept.headers["x-request-id"] == "trace-1" and replaced.headers["x-request-id"].startswith("req_")


def test_a_failure_of_the_engine_is_reported_and_a_bug_is_not_shown(server):
    server.engine.failure = EngineError("out of memory")
    assert refusal(post(server), 500)["message"] == "out of memory"
    assert api.ask(server, stream=True).error["message"] == "out of memory"
    server.engine.failure = KeyError("secret")
    assert "secret" not in refusal(post(server), 500)["message"]


def test_text_that_encodes_to_a_token_outside_the_vocabulary_is_refused(server, monkeypatch):
    monkeypatch.setattr(Tokenizer, "encode", lambda self, *_, **__: [self.vocabulary_size])
    assert "vocabulary" in api.refusal(api.post(server), 400)["message"]


def test_a_path_to_an_adapter_is_refused_with_the_way_to_select_one(server):
    assert "by its name in model" in refusal(post(server, lora_path="/adapters/a"))["message"]


def test_a_field_that_asks_for_output_is_refused_unless_it_is_off(server):
    assert api.post(server, return_token_ids=False, prompt_logprobs=None).status_code == 200
    for path, fields in (
        (api.COMPLETIONS, {"return_hidden_states": True}),
        (api.RESPONSES, {"prompt_logprobs": 0}),
        (api.RESPONSES, {"return_token_ids": True}),
        (api.RESPONSES, {"include": ["message.next_month"]}),
    ):
        assert refusal(post(server, path, **fields))["param"].partition("[")[0] in fields
