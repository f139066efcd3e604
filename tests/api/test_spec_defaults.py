"""A server whose spec changes the defaults, with a model whose second end token is "!"."""

import json

import pytest

from tests.engines.tensorrt.stand_in import write_model
from tests.support import api
from tests.support.api import post, refusal
from tests.support.scripted_engine import ScriptedEngine
from tests.support.threaded_server import ThreadedServer

pytestmark = pytest.mark.slow

SERVING = {"onTokenLimit": "Close", "defaultMaxTokens": 60, "maxResamples": 0, "reasoning": {"mode": "Enabled"}}
NO_THINKING = {"reasoning_effort": "none"}
STRING = {"guided_json": {"type": "string"}}


def engine_ignoring_seed(config):
    engine = ScriptedEngine(config)
    engine.capabilities = engine.capabilities._replace(ignored_sampling=frozenset({"seed"}))
    return engine


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with ThreadedServer(
        {"model": str(write_model(tmp_path_factory.mktemp("model"))), "serving": SERVING}, engine_ignoring_seed
    ) as server:
        yield server


@pytest.fixture
def server(running):
    running.engine.reset()
    return running


def test_a_second_end_token_is_text_inside_a_string(server):
    server.engine.add_scripts('"Stop! Now!"')
    assert api.ask(server, **STRING, **NO_THINKING).content == '"Stop! Now!"'


@pytest.mark.parametrize("constraint", [{}, {"regex": "[A-Za-z! ]{4,}"}, {"tools": [api.tool("a", {})]}])
def test_a_second_end_token_ends_an_answer_that_is_complete(server, constraint):
    server.engine.add_scripts("Stop! Now")
    result = api.ask(server, **constraint, **NO_THINKING)
    assert (result.content, result.finish) == ("Stop", "stop")


def test_the_spec_makes_a_model_think_and_closes_its_answer_within_the_default_limit(server):
    server.engine.add_scripts("Hm" * 99, '"' + "a" * 99)
    result = api.ask(server, **STRING)
    assert result.reasoning.startswith("HmHm") and json.loads(result.content).startswith("aaa")
    assert (result.force_closed, result.tokens) == (True, 60)


def test_a_request_can_ask_not_to_be_closed(server):
    server.engine.add_scripts('"' + "a" * 99)
    assert api.ask(server, on_token_limit="truncate", **STRING, **NO_THINKING).finish == "length"


def test_without_resamples_one_failure_is_an_error(server):
    server.engine.obeys_grammar = False
    refusal(post(server, **STRING, **NO_THINKING), 422)
    assert len(server.engine.requests) == 1


def test_a_setting_that_the_engine_would_ignore_is_refused(server):
    assert refusal(post(server, seed=1))["param"] == "seed"
