"""A family's syntax is found from its chat template, and no part of a conversation is lost in any template."""

import json
import re
from pathlib import Path

import pytest

from tests.support import templates
from truecast.constraints.source import Source
from truecast.generation.constraint.spec import Format, OutputSpec, Tool
from truecast.generation.family.known import FAMILIES
from truecast.generation.prompt.writer import PromptSettings
from truecast.generation.request import Call, Message, PromptOptions, Thinking
from truecast.protocol.errors import RequestError

pytestmark = pytest.mark.slow

TURNS = "{% for m in messages %}[{{ m.role }}]{{ m.content or '' }}CALLS{% endfor %}[assistant]"
LISTING = "{% if tools %}[tools]{{ tools | tojson }}{% endif %}"


def with_calls(call):
    return TURNS.replace("CALLS", "{% for c in m.tool_calls or [] %}{% set f = c.function %}" + call + "{% endfor %}")


PLAIN = TURNS.replace("CALLS", "")
QWEN = (
    LISTING
    + with_calls('<tool_call>\n{"name": "{{ f.name }}", "arguments": {{ f.arguments | tojson }}}\n</tool_call>')
    + "{% if enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}"
)
LLAMA = LISTING + with_calls(
    "{% if loop.length > 1 %}{{ raise_exception('one call a turn') }}{% endif %}"
    '{"name": "{{ f.name }}", "parameters": {{ f.arguments | tojson }}}'
)
DEEPSEEK = (
    with_calls("{{ '<｜tool▁call▁begin｜>' + f.name + '<｜tool▁sep｜>' + f.arguments }}<｜tool▁call▁end｜>")
    + "{{ '<think>' if thinking else '</think>' }}"
)
R1 = (
    with_calls("<｜tool▁call▁begin｜>function<｜tool▁sep｜>{{ f.name + '\n```json\n' + f.arguments }}\n```") + "<think>"
)
NO_SYSTEM = "{% if messages[0].role == 'system' %}{{ raise_exception('no system role') }}{% endif %}" + PLAIN

ADD = Tool("add", Source.json_schema({"type": "object", "properties": {"n": {"type": "integer"}}}), "", "Adds up")
HELLO = (Message("user", "Hello"),)
CALLED = (
    *HELLO,
    Message("assistant", "", (Call("1", "add", '{"n": 1}'), Call("2", "add", '{"n": 2}'))),
    Message("tool", "one", tool_call_id="1"),
    Message("tool", "two", tool_call_id="2"),
)


def prompt(template, messages=HELLO, output=OutputSpec(), syntax="Auto", **settings):  # noqa: B008
    return templates.writer_for(template, syntax).write(messages, output, PromptSettings(**settings)).text


@pytest.mark.parametrize(
    ("template", "syntax", "thinks"),
    [
        (PLAIN, "Generic", False),
        (QWEN, "Hermes", True),
        (LLAMA, "Llama3", False),
        (DEEPSEEK, "DeepSeek", False),
        (R1, "DeepSeekR1", True),
    ],
    ids=["plain", "qwen", "llama", "deepseek", "r1"],
)
class TestSmallTemplates:
    def test_is_detected(self, template, syntax, thinks):
        writer = templates.writer_for(template)
        assert (writer.family.name, writer.thinks_by_default) == (syntax, thinks)

    def test_is_told_its_tools_once_and_sees_its_past_calls_in_its_own_syntax(self, template, syntax, thinks):
        text, calls = prompt(template, CALLED, tools=(ADD,)), FAMILIES[syntax].calls
        assert text.count("Adds up") == 1 and "one" in text and "two" in text
        assert all(f'{calls.before_name}add{calls.before_arguments[0]}{{"n": {n}}}' in text for n in (1, 2))

    def test_starts_inside_the_thinking_exactly_when_it_is_on(self, template, syntax, thinks):
        def last_turn(thinking):
            return prompt(template, thinking=Thinking(thinking)).rpartition("[assistant]")[2]

        assert last_turn(True).strip() == "<think>"
        assert last_turn(False).rfind("<think>") <= last_turn(False).rfind("</think>")


@pytest.mark.parametrize("name", FAMILIES)
def test_the_spec_overrides_what_is_detected(name):
    calls = [("add", {"n": n}) for n in (1, 2)]
    assert FAMILIES[name].calls.write(calls) in prompt(PLAIN, CALLED, syntax=name, tools=(ADD,))
    assert templates.writer_for(QWEN, name).family.name == name


def test_only_a_model_without_native_thinking_is_asked_to_think():
    assert ["step by step" in prompt(each, thinking=Thinking(True)) for each in (PLAIN, QWEN)] == [True, False]


def test_the_schema_reaches_a_model_without_a_system_role_unless_the_spec_forbids():
    output = OutputSpec(Format(Source.choices(["café"]), ""))
    assert "café" in prompt(NO_SYSTEM, output=output)
    assert "café" not in prompt(NO_SYSTEM, output=output, shows_format=False)


def test_a_conversation_that_the_template_rejects_is_a_request_error():
    rejecting = "{% if messages | length > 7 %}{{ raise_exception('too chatty') }}{% endif %}" + PLAIN
    with pytest.raises(RequestError, match="too chatty"):
        prompt(rejecting, (*HELLO, Message("assistant", "Hi")) * 4)


def test_variables_reach_the_template():
    assert prompt("{{ mood }}" + PLAIN, options=PromptOptions(variables={"mood": "glad"})).startswith("glad")


def test_a_family_that_nobody_has_seen_is_derived_from_its_template():
    call = "<run><what>{{ f.name }}</what>"
    call += "{% for k, v in f.arguments.items() %}<k>{{ k }}</k><v>{{ v }}</v>{% endfor %}</run>"
    family = templates.writer_for(with_calls(call).removesuffix("[assistant]")).family
    assert family.name == "Derived"
    assert (
        family.calls.write([("a", {"b": "c", "d": 1})]) == "<run><what>a</what><k>b</k><v>c</v><k>d</k><v>1</v></run>"
    )


def history(roles):
    """Each text is unique. `calls` is an assistant's turn with text and two calls."""
    messages, results = [], iter(("a", "b") * 9)
    for number, role in enumerate(roles.split()):
        calls = tuple(Call(name, "add", json.dumps({"n": f"{name}value{number}."})) for name in "ab" if role == "calls")
        call_id = next(results) if role == "tool" else None
        messages.append(Message("assistant" if calls else role, f"text{number}.", calls, call_id))
    return tuple(messages)


HISTORIES = [
    "system system user user",
    "system user assistant system user",
    "assistant user assistant assistant user",
    "user calls tool tool",
    "system user calls tool tool user assistant user",
    "user system calls tool tool calls tool tool",
    "user tool user",
]
RECURSIVE = {
    "type": "object",
    "properties": {"a": {"$ref": "#"}, "b": {"type": ["string", "null"]}, "c": True, "d": {}},
}
# These are for speech or translation, or need variables of their own.
NO_CHAT = re.compile("-tts|translategemma|firefunction")


@pytest.mark.parametrize("name", templates.NAMES)
def test_a_real_template_renders_every_text_or_refuses_clearly(name):
    source, tools = templates.source_of(name), (ADD, Tool("odd", Source.json_schema(RECURSIVE), "", "Is odd"))
    if NO_CHAT.search(name):
        with pytest.raises(RequestError, match="chat template rejected"):
            prompt(source)
        return
    for roles in HISTORIES:
        messages = history(roles)
        text = prompt(source, messages, tools=tools)
        texts = ["Adds up", "Is odd", *(each.content for each in messages)]
        texts += [json.loads(call.arguments)["n"] for each in messages for call in each.calls]
        assert [each for each in texts if each not in text] == [], roles


@pytest.mark.usefixtures("real_templates")
def test_each_real_template_has_the_family_that_the_manual_links_to():
    found = {}
    for name in templates.NAMES:
        if not NO_CHAT.search(name):
            found.setdefault(templates.writer_for(templates.source_of(name)).family.name, []).append(name)
    assert found == json.loads(Path(__file__).with_name("template_families.json").read_text())


@pytest.mark.usefixtures("real_templates")
def test_each_result_follows_its_own_call_where_a_turn_can_have_only_one():
    calls = [Message("assistant", "", (Call(name, name, "{}"),)) for name in ("weather", "stock")]
    results = [Message("tool", f"{name}_result", tool_call_id=name) for name in ("weather", "stock")]
    text = prompt(templates.source_of("openai-gpt-oss-120b"), (*HELLO, *calls, *results))
    assert re.findall(r"functions\.(\w+) to=assistant.*?(\w+)_result", text) == [("weather",) * 2, ("stock",) * 2]


@pytest.mark.usefixtures("real_templates")
def test_a_template_that_takes_quadratic_time_gets_fewer_messages():
    long = (*HELLO, Message("assistant", "Hi")) * 4000 + HELLO
    assert prompt(PLAIN, long)
    with pytest.raises(RequestError, match="too slow"):
        prompt(templates.source_of("google-gemma-4-31B-it"), long)


def test_results_are_put_in_the_order_of_their_calls():
    assert prompt(QWEN, (*CALLED[:2], CALLED[3], CALLED[2])) == prompt(QWEN, CALLED)


@pytest.mark.usefixtures("real_templates")
def test_text_beside_a_call_does_not_cost_gpt_oss_the_thinking_of_its_turn():
    turn = Message("assistant", "On it.", CALLED[1].calls[:1], reasoning="Hm.")
    assert "Hm.\n\nOn it." in prompt(templates.source_of("openai-gpt-oss-120b"), (*HELLO, turn, CALLED[2]))
