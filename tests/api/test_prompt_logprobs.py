"""What a reply can say about the prompt and the tokens: `echo` with `logprobs`, `prompt_logprobs` and token ids."""

import numpy
import pytest

from tests.support import api
from truecast.engines.interface import PromptLogprobs
from truecast.generation import limits

ONE_TWO = [537, 827]
# What lm-evaluation-harness's `local-completions` sends to score the choices of a question.
HARNESS = {"temperature": 0, "max_tokens": 1, "logprobs": 1, "seed": 1234, "echo": True}


def chunks_of(response):
    assert response.status_code == 200, response.text
    return api.events(response) if "event-stream" in response.headers["content-type"] else [response.json()]


def choices_in(response, index=0):
    return [each for chunk in chunks_of(response) for each in chunk["choices"] if each["index"] == index]


def logprobs_in(response, index=0):
    pieces = [each["logprobs"] for each in choices_in(response, index) if each.get("logprobs")]
    return {name: [each for piece in pieces for each in piece[name]] for name in pieces[0]}


def only(name, places):
    (value,) = (each[name] for each in places if name in each)
    return value


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("prompt", ["one two", ["one two"], ONE_TWO, [ONE_TWO]])
def test_an_echo_has_logprobs_before_those_of_the_answer(server, prompt, stream):
    server.engine.add_scripts(" three")
    response = api.send(server, api.COMPLETIONS, stream, prompt=prompt, **HARNESS)
    assert api.read(response).content == "one two three"
    assert logprobs_in(response) == {
        "tokens": ["one", " two", " three"],
        "token_logprobs": [None, -8, -0.5],
        "top_logprobs": [None, {" two": -8, "<|endoftext|>": -0.25}, {" three": -0.5}],
        "text_offset": [0, 3, 7],
    }
    assert len(server.engine.requests) == 1


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("script", "fields", "last"),
    [
        ("<|im_end|>", {}, "<|im_end|>"),
        ("<|im_end|>", {"ignore_eos": True}, "<|im_end|>"),
        ("𠛖", {}, "\\xf0"),
        (" three", {"stop": " three"}, " three"),
    ],
)
def test_an_echo_ends_with_the_sampled_token_even_if_that_spells_no_text(server, stream, script, fields, last):
    """The harness drops the last entry, and would otherwise leave the prompt's last token out of its score."""
    server.engine.add_scripts(script)
    response = api.send(server, api.COMPLETIONS, stream, prompt=ONE_TWO, **HARNESS | fields)
    assert api.read(response).content == "one two"
    assert logprobs_in(response)["tokens"] == ["one", " two", last]
    assert logprobs_in(response)["token_logprobs"] == [None, -8, -0.5]


def test_a_chats_echo_needs_no_logprobs_of_the_prompt(server, monkeypatch):
    monkeypatch.setattr("tests.support.scripted_engine._prompt_logprobs", None)
    assert api.post(server, echo=True, logprobs=True).status_code == 200


@pytest.mark.parametrize("stream", [False, True])
def test_each_choice_of_a_batch_has_its_own_prompt_and_may_have_no_answer(server, stream):
    prompts = [ONE_TWO, ONE_TWO[:1], ONE_TWO * 600]
    response = api.send(server, api.COMPLETIONS, stream, prompt=prompts, n=2, echo=True, logprobs=0, max_tokens=0)
    for index, count in enumerate([2, 2, 1, 1, 1200, 1200]):
        logprobs, choices = logprobs_in(response, index), choices_in(response, index)
        assert logprobs["token_logprobs"] == [None] + [-8] * (count - 1)
        assert "".join(logprobs["tokens"]) == "".join(each["text"] for each in choices)
        assert choices[-1]["finish_reason"] == "length"
    assert api.read(response).tokens == 0


def test_offsets_count_characters_of_the_echo_even_if_the_prompt_was_truncated(server):
    fields = {"prompt": "é𠛖 one two", "truncate_prompt_tokens": 2, "max_tokens": 0}
    assert logprobs_in(api.post(server, api.COMPLETIONS, **HARNESS | fields))["text_offset"] == [2, 6]


@pytest.mark.parametrize("stream", [False, True])
def test_prompt_logprobs_have_vllms_form_and_their_own_number_of_alternatives(server, stream):
    response = api.send(server, api.COMPLETIONS, stream, prompt=ONE_TWO, prompt_logprobs=1, echo=True, logprobs=3)
    assert only("prompt_logprobs", choices_in(response)) == [
        None,
        {
            "827": {"logprob": -8, "rank": 50, "decoded_token": " two"},
            "0": {"logprob": -0.25, "rank": 1, "decoded_token": "<|endoftext|>"},
        },
    ]
    assert len(logprobs_in(response)["top_logprobs"][1]) == 4


@pytest.mark.parametrize("stream", [False, True])
def test_a_chat_has_its_prompts_fields_beside_the_choices(server, stream):
    fields = {"prompt_logprobs": 0, "return_token_ids": True, "guided_choice": ["yes"], "n": 2}
    chunks = chunks_of(api.send(server, api.CHAT, stream, **fields))
    tokens, (first, *others) = only("prompt_token_ids", chunks), only("prompt_logprobs", chunks)
    assert first is None and [int(token) for each in others for token in each] == tokens[1:]
    assert len(tokens) == chunks[-1]["usage"]["prompt_tokens"]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("path", "script", "fields", "written"),
    [
        (api.COMPLETIONS, "one 𠛖 two", {}, "one 𠛖 two"),
        (api.COMPLETIONS, "one two three", {"stop": " two"}, "one two"),
        (api.CHAT, "Hm.</think>\n\nYes", {"enable_thinking": True}, "Hm.</think>\n\nYes"),
        (api.CHAT, '{\n "a": 1}', {"guided_json": {"type": "object"}}, '{\n "a": 1}'),
    ],
    ids=["plain", "stopped", "thinking", "rewritten"],
)
def test_token_ids_are_what_the_model_wrote(server, stream, path, script, fields, written):
    server.engine.add_scripts(script)
    response = api.send(server, path, stream, return_token_ids=True, **fields)
    tokens = only("token_ids", choices_in(response))
    assert api.client.post(f"{server.url}/detokenize", json={"tokens": tokens}).json()["prompt"] == written
    assert len(tokens) == api.read(response).tokens


def test_an_impossible_token_has_a_number_that_json_can_write(server, monkeypatch):
    scores = PromptLogprobs(numpy.array([[827]]), numpy.array([[-numpy.inf]]), numpy.array([9]))
    monkeypatch.setattr("tests.support.scripted_engine._prompt_logprobs", lambda _: scores)
    response = api.post(server, api.COMPLETIONS, prompt=ONE_TWO, echo=True, logprobs=0, max_tokens=0)
    assert logprobs_in(response)["token_logprobs"] == [None, -9999]


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"max_tokens": 0}, "max_tokens"),
        ({"max_tokens": 0, "echo": True, "min_tokens": 1}, "max_tokens"),
        ({"prompt_logprobs": -1}, "prompt_logprobs"),
        ({"prompt_logprobs": limits.MAX_TOP_LOGPROBS + 1}, "prompt_logprobs"),
        ({"prompt_logprobs": 20, "n": 10, "prompt": [5] * 2000}, "prompt_logprobs"),
        ({"echo": True, "logprobs": 20, "prompt": [[5] * 2000] * 10}, "echo"),
    ],
)
def test_a_request_for_too_much_or_for_nothing_is_refused_before_the_engine(server, fields, param):
    assert api.refusal(api.post(server, api.COMPLETIONS, **fields))["param"] == param
    assert not server.engine.requests
