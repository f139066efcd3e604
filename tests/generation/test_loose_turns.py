"""A whole server reads the turns in which real models stray from their templates. The turns are model-written."""

import json
from contextlib import ExitStack

import pytest

from tests.generation.native_turns import TURNS
from tests.support import api, templates
from tests.support.taught_model import write_tokenizer
from tests.support.threaded_server import ThreadedServer

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("real_templates")]

STOCK = {"type": "object", "properties": {"item": {"type": "string"}, "bay": {"type": "integer"}}, "required": ["item"]}
CODE = {"oneOf": [{"type": "string", "pattern": "^[0-9]{5}$"}, {"type": "integer", "maximum": 99}]}
TOOLS = {"tools": [api.tool("find_stock", STOCK), api.tool("send", {"properties": {"n": {}, "code": CODE}})]}
REQUIRED = TOOLS | {"tool_choice": "required"}
JSON = {"response_format": {"type": "json_object"}}
ROPE = ("find_stock", {"item": "rope"})

BARE = "<function=find_stock>\n<parameter=item>\nrope\n</parameter>\n</function>"
CALL = f"<tool_call>\n{BARE}\n</tool_call>"
ONE_LINE = CALL.replace("rope\n</parameter>", "rope</parameter>\n<parameter=bay>\n4\n</parameter>")
SEND = (
    "<tool_call>\n<function=send>\n<parameter=n>\n1\n</parameter>\n<parameter=code>\n90210\n</parameter>\n</function>"
)
SENT = ("send", {"n": 1, "code": "90210"})
KIMI = '<|tool_call_begin|>functions.find_stock:0<|tool_call_argument_begin|>{"item": "rope"}<|tool_call_end|>'
SECTION = f"<|tool_calls_section_begin|>{KIMI}<|tool_calls_section_end|>"
MENTION = "Is it <tool_call>\n<function=NAME>, or <tool_call>?"

NEXT = "<|end|><|start|>assistant"
ANALYSIS, PREAMBLE, FINAL = (f"<|channel|>{each}<|message|>" for each in ("analysis", "commentary", "final"))
TO_STOCK = '<|channel|>commentary to=functions.find_stock <|constrain|>json<|message|>{"item": "rope"}'
TWICE = f"{ANALYSIS}A greeting.{NEXT}{ANALYSIS}No tool.{NEXT}"
ASIDE = f"{ANALYSIS}Hm.{NEXT}{PREAMBLE}One moment.{NEXT}"

# The family, the request, what the model writes, and then the reply's reasoning, content and calls.
CASES = [
    ("qwen3.5", TOOLS, f"</think>\n\nI will look.\n\n{BARE}\n</tool_call>", "", "I will look.", [ROPE]),
    ("qwen3.5", REQUIRED, f"</think>\n\n{BARE}\n{BARE}", "", "", [ROPE, ROPE]),
    ("qwen3.5", TOOLS, f"Check.\n</think>\n\n{ONE_LINE}", "Check.", "", [("find_stock", {"item": "rope", "bay": 4})]),
    ("qwen3.5", TOOLS, f"I need it.\n{CALL}\n</think>\n\n", "I need it.", "", [ROPE]),
    ("qwen3.5", REQUIRED, f"{MENTION}\n{CALL}\n{CALL}", MENTION, "", [ROPE, ROPE]),
    ("qwen3.5", TOOLS, f"I need it.\n{BARE}\n</tool_call>", "I need it.", "", [ROPE]),
    ("qwen3.5", TOOLS, f"I need it.<tool_call>{BARE}</tool_call>", "I need it.", "", [ROPE]),
    ("qwen3.5", TOOLS, "Not <function=find_stock>.</think>No.", "Not <function=find_stock>.", "No.", []),
    ("kimi-k2", TOOLS, f"<think>I need it.{KIMI}", "I need it.", "", [ROPE]),
    ("qwen3.5", TOOLS | JSON, f"I need it.\n{CALL}", "I need it.", "", [ROPE]),
    ("qwen3.5", TOOLS, f"{MENTION}\n</think>\n\nNo.", MENTION, "No.", []),
    ("qwen3.5", TOOLS | {"tool_choice": "none"}, f"{CALL}\n</think>\n\nNo.", CALL, "No.", []),
    ("qwen3.5", TOOLS, f"</think>\n\n{SEND}\n{CALL}\n{SEND}", "", "", [SENT, ROPE, SENT]),
    ("kimi-k2", TOOLS, f"<think>I need it.{SECTION}", "I need it.", "", [ROPE]),
    ("kimi-k2", REQUIRED, f"<think>I need it.{SECTION}</think>", "I need it.", "", [ROPE]),
    ("kimi-k2", TOOLS, f"<think>Hm.</think>On it.{KIMI}", "Hm.", "On it.", [ROPE]),
    *(("gpt-oss", each, f"{TWICE}{FINAL}Hello.", "A greeting.\n\nNo tool.", "Hello.", []) for each in (TOOLS, {})),
    *(("gpt-oss", each, f"{ASIDE}{FINAL}Hello.", "Hm.", "One moment.\n\nHello.", []) for each in (TOOLS, {})),
    ("gpt-oss", TOOLS, f"{TWICE}{TO_STOCK}", "A greeting.\n\nNo tool.", "", [ROPE]),
    ("gpt-oss", TOOLS, f"{ASIDE}{ANALYSIS}Stock.{NEXT}{TO_STOCK}", "Hm.\n\nStock.", "One moment.", [ROPE]),
    ("gpt-oss", TOOLS, f"{ANALYSIS}Hm.{NEXT}{PREAMBLE}Hello.<|end|>", "Hm.", "Hello.", []),
    ("gpt-oss", TOOLS, f"{ANALYSIS}Hm.{NEXT}{FINAL}Hello.<|end|>", "Hm.", "Hello.", []),
    ("gpt-oss", REQUIRED, f"{ASIDE}{TO_STOCK}", "Hm.\n\nOne moment.", "", [ROPE]),
    *(("gpt-oss", each, f"{ASIDE}{FINAL}{{}}", "Hm.\n\nOne moment.", "{}", []) for each in (JSON, JSON | TOOLS)),
    ("gpt-oss", JSON, f"{ANALYSIS}Hm.{NEXT}{PREAMBLE}{{}}", "Hm.", "{}", []),
]


@pytest.fixture(scope="module")
def server_of(tmp_path_factory):
    """It gives a family's server, with a scripted model, and its tokenizer."""
    started = {}

    def start(family):
        if family not in started:
            turn, folder = TURNS[family], tmp_path_factory.mktemp("model")
            source = templates.source_of("Kimi-K2-Thinking" if family == "kimi-k2" else turn.template)
            tokenizer = write_tokenizer(folder, source, turn.controls.split(), turn.tokenizer_end or turn.end)
            (folder / "config.json").write_text("{}")
            started[family] = stack.enter_context(ThreadedServer({"model": str(folder)})), tokenizer
        started[family][0].engine.reset()
        return started[family]

    with ExitStack() as stack:
        yield start


@pytest.mark.parametrize("case", CASES, ids=[f"{each[0]}-{number}" for number, each in enumerate(CASES)])
def test_the_mask_allows_the_turn_and_the_reply_has_what_it_means(server_of, case):
    family, fields, text, reasoning, content, calls = case
    server, tokenizer = server_of(family)
    for stream in (False, True):
        server.engine.add_scripts(text)
        reply = api.ask(server, stream=stream, max_tokens=1000, **fields)
        assert (reply.reasoning.strip(), reply.content.strip()) == (reasoning, content)
        assert [(name, json.loads(arguments)) for name, arguments in reply.calls] == calls
        assert reply.finish == ("tool_calls" if calls else "stop") and not reply.overridden_fields
        assert reply.tokens == len(tokenizer.encode(text, add_special_tokens=False))


@pytest.mark.parametrize(("fields", "then"), [({}, "Hello."), (TOOLS, "<|message|>Hello.")], ids=["plain", "tools"])
def test_a_model_that_thinks_again_after_its_budget_is_led_to_its_answer(server_of, fields, then):
    server, _ = server_of("gpt-oss")
    server.engine.add_scripts(ANALYSIS + "Hm. " * 50, ANALYSIS + "More.", then)
    reply = api.ask(server, max_tokens=200, thinking_token_budget=20, **fields)
    assert (reply.content, reply.finish) == ("Hello.", "stop") and "More" not in reply.reasoning


@pytest.mark.parametrize("budget", range(3, 24, 4))
def test_the_budget_may_end_within_the_opening_of_a_call(server_of, budget):
    server, _ = server_of("qwen3.5")
    server.engine.add_scripts(f"Hm.\n{CALL}", CALL)
    reply = api.ask(server, max_tokens=200, thinking_token_budget=budget, **TOOLS)
    assert [(name, json.loads(arguments)) for name, arguments in reply.calls] == [ROPE]


def test_thinking_after_a_preamble_is_returned_once_if_the_call_is_sampled_again(server_of):
    server, _ = server_of("gpt-oss")
    item = {"type": "string", "x-rules": [{"rule": "size(self) < 90"}]}
    tools = [api.tool("find_stock", {"properties": {"item": item}, "required": ["item"]})]
    server.engine.add_scripts(f"{ASIDE}{ANALYSIS}Stock.{NEXT}{TO_STOCK}".replace("rope", "x" * 99), '"rope"}')
    reply = api.ask(server, max_tokens=1000, tools=tools, structured_outputs={"on_override": "keep"})
    assert server.engine.requests[-1].resumed and (reply.reasoning, reply.content) == ("Hm.\n\nStock.", "One moment.")


@pytest.mark.parametrize("stream", [False, True])
def test_a_turn_ends_where_the_model_wants_although_its_last_string_is_open(server_of, stream):
    server, _ = server_of("qwen3.5")
    server.engine.prefer({"Hm.</think>" + CALL.replace("\n</parameter>", ""): 1})
    reply = api.ask(server, stream=stream, max_tokens=200, **TOOLS)
    assert (reply.calls, reply.finish) == ([["find_stock", '{"item": "rope"}']], "tool_calls")


def test_a_value_is_repaired_in_a_call_that_began_within_the_thinking(server_of):
    server, _ = server_of("qwen3.5")
    call = "Hm.\n<tool_call>\n<function=paint>\n<parameter=colour>{}</parameter></function>"
    server.engine.prefer({call.format("grey"): 0.6, call.format("silver"): 0.39, call.format("green"): 0.01})
    tools = [api.tool("paint", {"properties": {"colour": {"enum": ["green", "silver"]}}, "required": ["colour"]})]
    reply = api.ask(server, max_tokens=200, tools=tools)
    assert reply.calls == [["paint", '{"colour": "silver"}']] and len(reply.overridden_fields) == 1
