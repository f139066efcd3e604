import json

import pytest

from tests.support import api
from tests.support.api import post, refusal, tool
from tests.support.orders import AN_ORDER, ORDER

THOUGHT = 'Perhaps {"ticker": "nonsense"} < or not? </thin\n'
ON = {"reasoning": {"effort": "high"}}
ENDLESS = "Hmm, wait. " * 500


def test_thinking_is_unconstrained_and_returned_separately_in_one_engine_request(server, ask):
    server.engine.add_scripts(f"{THOUGHT}</think>\n\n{AN_ORDER}")
    result = ask(model="orders/order", **ON)
    assert (result.reasoning, result.content, result.finish) == (THOUGHT, AN_ORDER, "stop")
    assert len(server.engine.requests) == 1


def test_the_answer_after_the_thinking_is_masked(server, ask):
    server.engine.add_scripts("Easy.</think>{{ I refuse")
    assert "ticker" in json.loads(ask(model="orders/order", **ON).content)


def test_thinking_may_come_before_a_call(server, ask):
    server.engine.add_scripts(f'I could <call name="fly">.</think>\n\n<call name="trade">{AN_ORDER}</call>')
    result = ask(tools=[tool("trade", ORDER)], **ON)
    assert (result.reasoning, result.content, result.calls) == ('I could <call name="fly">.', "", [["trade", AN_ORDER]])


def test_thinking_may_come_before_prose(server, ask):
    server.engine.add_scripts("Easy.</think>\n\nHello.")
    result = ask(**ON)
    assert (result.reasoning, result.content) == ("Easy.", "Hello.")


def test_an_answer_keeps_its_leading_newline(server):
    server.engine.add_scripts("Easy.</think>\n\n\nA")
    assert api.ask(server, regex=r"\nA", **ON).content == "\nA"


@pytest.mark.parametrize(
    ("switch", "thinks"),
    [
        ({}, False),
        ({"reasoning_effort": "low"}, True),
        ({"reasoning_effort": "none"}, False),
        ({"reasoning": {"enabled": True}}, True),
        ({"chat_template_kwargs": {"enable_thinking": True}}, True),
        ({"chat_template_kwargs": {"thinking": False}}, False),
        ({"thinking_token_budget": 50}, True),
        ({"thinking_token_budget": 0}, False),
    ],
)
def test_thinking_is_switched_for_each_request(server, switch, thinks):
    server.engine.add_scripts("Well.</think>\n\nsad")
    result = api.ask(server, model="orders/mood", **switch)
    assert result.content in ("glad", "sad")
    assert bool(result.reasoning) == server.engine.requests[0].prompt.endswith("<think>\n") == thinks


def test_switches_that_disagree_are_refused(server):
    refusal(post(server, reasoning_effort="high", chat_template_kwargs={"enable_thinking": False}))


def test_tokens_are_reserved_for_the_answer(server, ask):
    server.engine.add_scripts(ENDLESS, AN_ORDER)
    result = ask(model="orders/order", max_tokens=80, **ON)
    assert (result.content, result.finish) == (AN_ORDER, "stop")
    assert result.tokens <= 80
    assert server.engine.requests[1].resumed == f"{result.reasoning}\n</think>\n\n"


def test_an_engine_that_cannot_resume_starts_the_grammar_of_the_answer_after_the_thinking(server, monkeypatch):
    planner = server._server._state.loaded().planner
    monkeypatch.setattr(planner, "_capabilities", planner._capabilities._replace(resumes=False))
    server.engine.add_scripts(ENDLESS, "Not JSON")
    result, second = api.ask(server, model="orders/order", max_tokens=200, **ON), server.engine.requests[1]
    assert "ticker" in json.loads(result.content)
    assert second.prompt.endswith(f"{result.reasoning}\n</think>\n\n") and not second.resumed


@pytest.mark.parametrize("budget", range(1, 6))
def test_a_budget_that_ends_within_a_character_drops_that_character(server, budget):
    server.engine.add_scripts("🦜" * 9, "sad")
    result = api.ask(server, model="orders/mood", thinking_token_budget=budget)
    assert (result.reasoning.strip("🦜"), result.content) == ("", "sad")


def test_the_budget_is_enforced_and_counted(server):
    server.engine.add_scripts(ENDLESS, "sad")
    reply = post(server, model="orders/mood", thinking_token_budget=5).json()
    assert reply["choices"][0]["message"]["reasoning_content"] == "Hmm, wait."
    assert reply["usage"]["completion_tokens_details"]["reasoning_tokens"] >= 5


def test_a_model_that_ends_while_thinking_still_answers(server, ask):
    server.engine.add_scripts("That is all.", "Hello.")
    result = ask(**ON)
    assert (result.reasoning, result.content, result.finish) == ("That is all.", "Hello.", "stop")


@pytest.mark.parametrize("limit", range(1, 12))
def test_a_tiny_limit_is_never_exceeded(server, limit):
    server.engine.add_scripts(ENDLESS, AN_ORDER)
    result = api.ask(server, model="orders/order", max_tokens=limit, **ON)
    assert result.finish == "length" and result.tokens <= limit
