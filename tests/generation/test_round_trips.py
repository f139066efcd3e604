"""A call's arguments come back as the model meant them, in every family's markup and however loosely it is written."""

import json
import re
from random import Random

import pytest

from tests.constraints.enforcer import Enforcer
from tests.generation.test_markup import INTEGER, STRING, Turn, each_family, tool
from tests.support import templates
from truecast.constraints.markup import Tags
from truecast.generation.constraint.guide import build_guide
from truecast.generation.constraint.spec import Calls, OutputSpec
from truecast.generation.family.known import FAMILIES, THINK_TAGS
from truecast.generation.family.probes import TAG
from truecast.generation.output import doubts

KEYS = ["a", "a:b", "og:title", "tags[]", "x y", "é", "it's", "f(x)", "k=v", "$ref", "a.b/c~", "1", "true", "a,b", "{}"]
DECLARED_KEYS = [*KEYS, "a>b", "12:30", "a:true", 'a"b', "a: b"]
TEXTS = [
    "",
    " ",
    "\n",
    "\n\n",
    "\t",
    "90210",
    "1.50",
    "true",
    "None",
    "null",
    "[1] # note",
    "[0x10]",
    "{'a': 1}",
    "é😀",
]
TEXTS += ['"', "'", "\\", "\\n", ",", ":", "}", ")", "]", "<", ">", "</", "<b>", "&amp;", "\x00", "\r\n", "word"]
SCALARS = [("integer", 0), ("integer", -12), ("integer", 10**20), ("number", 2.5), ("number", -1e-07)]
SCALARS += [("boolean", True), ("boolean", False), ("null", None)]
ZIP = {"type": "string", "pattern": "^[0-9]{5}$"}
QWEN, GEMMA = FAMILIES["QwenCoder"].calls, FAMILIES["Gemma4"].calls

each_tagged_family = pytest.mark.parametrize("name", ["QwenCoder", "GLM", "MiniMax", "DeepSeekV32"])


def exactly(**properties):
    return {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}


def some_value(random, depth):
    """A schema, and a value that it allows."""
    match random.choice(["text", "text", "bounded", "constant", "scalar", "union", *["array", "object"] * depth]):
        case "text":
            return STRING, "".join(random.choices(TEXTS, k=random.randint(1, 3)))
        case "bounded":
            text = "".join(random.choices(TEXTS, k=2))
            return STRING | {"minLength": len(text), "maxLength": len(text)}, text
        case "constant":
            return {"enum": [text := random.choice(TEXTS), 7]}, text
        case "union":
            return {"oneOf": [ZIP, INTEGER]}, random.choice(["90210", "00501", 42])
        case "array":
            schema, value = some_value(random, depth - 1)
            return {"type": "array", "items": schema}, [value] * random.randint(0, 2)
        case "object":
            return some_object(random, depth - 1)
    kind, value = random.choice(SCALARS)
    return {"type": kind}, value


def some_object(random, depth):
    if random.random() < 0.3:
        schema, value = some_value(random, depth)
        return {"type": "object", "additionalProperties": schema}, dict.fromkeys(random.sample(KEYS, 3), value)
    members = {key: some_value(random, depth) for key in random.sample(DECLARED_KEYS, 4)}
    return exactly(**{key: each[0] for key, each in members.items()}), {key: each[1] for key, each in members.items()}


def assert_read(turn, text, calls, content=""):
    assert turn.enforcer.writes(text), text
    for step in (1, 4, 1000):
        assert json.dumps(turn.values(text, step)) == json.dumps(calls), text
        assert turn.read(text, step)[0].rstrip() == content, text


@each_family
def test_random_arguments_come_back_unchanged(syntax):
    random = Random(repr(syntax))
    cases = {f"do{number}": some_object(random, 1) for number in range(20)}
    turn = Turn(syntax, tuple(tool(name, schema) for name, (schema, _) in cases.items()))
    for name, (_, value) in cases.items():
        assert_read(turn, syntax.write([(name, value)]), [(name, value)])


@each_family
def test_a_value_has_the_type_of_its_own_branch_wherever_the_tag_is(syntax):
    place = exactly(kind={"const": "zip"}, code=STRING, rest={"type": ["string", "integer"]})
    count = exactly(kind={"const": "count"}, code={"type": "integer"}, rest={"type": "null"})
    by_pattern = {"type": "object", "patternProperties": {"^s": STRING, "^n": {"type": "integer"}}}
    turn = Turn(syntax, (tool("do", {"oneOf": [place, count]}), tool("many", by_pattern)))
    for call in [
        ("do", {"kind": "zip", "code": "90210", "rest": 5}),
        ("do", {"kind": "count", "code": 90210, "rest": None}),
        ("do", {"code": "90210", "rest": 5, "kind": "zip"}),
        ("many", {key: value for number in range(9) for key, value in [(f"s{number}", "1"), (f"n{number}", 1)]}),
    ]:
        assert_read(turn, syntax.write([call]), [call])


@pytest.mark.parametrize(
    ("schema", "waits"),
    [({"anyOf": [STRING, {"type": "null"}]}, False), ({}, False), ({"anyOf": [STRING, INTEGER]}, True)],
)
def test_a_stream_waits_for_the_validator_only_where_the_schema_leaves_a_doubt(schema, waits):
    assert Turn(QWEN, (tool("do", exactly(a=schema)),)).guide.argument_types["do"]["a"].is_doubtful == waits


@pytest.mark.parametrize("schema", [{"type": "object"}, exactly(**{"a:b": STRING, "og:title": {}, "tags[]": {}})])
def test_gemma_writes_keys_without_quotes_whatever_is_in_them(schema):
    text = '<|tool_call>call:do{a:b:<|"|>c<|"|>,og:title:true,tags[]:[{xml:lang:null,n:1}]}<tool_call|>'
    value = {"a:b": "c", "og:title": True, "tags[]": [{"xml:lang": None, "n": 1}]}
    assert_read(Turn(GEMMA, (tool("do", schema),)), text, [("do", value)])


@pytest.mark.parametrize("text", ["k:100:1", "k:true:1", "k:100"])
def test_a_forbidden_value_does_not_become_part_of_its_key(text):
    turn = Turn(GEMMA, (tool("do", {"type": "object", "additionalProperties": INTEGER}),))
    assert not turn.enforcer.writes(GEMMA.write([("do", text + "}")]))


@pytest.mark.parametrize(
    ("schema", "written", "value"),
    [
        *((STRING, each, "rope") for each in ("\nrope", "rope\n", "rope")),
        *((schema, each, "") for each in ("\n\n", "\n", "") for schema in (STRING, {"enum": ["", "a"]})),
        (STRING, "\n\nrope\n\n", "\nrope\n"),
        (STRING | {"maxLength": 4}, "rope", "rope"),
        (STRING | {"minLength": 5}, "\nrope\n", None),
        ({"enum": ["rope\n"]}, "\nrope\n", None),
        (INTEGER, "4", 4),
        ({"type": ["string", "integer"]}, "\n4", 4),
        ({"type": "array"}, "[4]", [4]),
    ],
)
def test_the_line_breaks_around_a_value_are_optional_and_no_part_of_it(schema, written, value):
    turn = Turn(QWEN, (tool("do", exactly(a=schema, b=INTEGER)),))
    call = (
        f"<tool_call>\n<function=do>\n<parameter=a>{written}</parameter>\n<parameter=b>\n4\n</parameter>\n</function>"
    )
    text = f"{call}\n</tool_call>\n{call}\n</tool_call>"
    if value is None:
        assert not turn.enforcer.writes(text)
    else:
        assert_read(turn, text, [("do", {"a": value, "b": 4})] * 2)


@pytest.mark.parametrize("required", [[], ["b"]])
@each_tagged_family
def test_a_string_without_its_closing_tag_ends_at_the_next_argument(name, required):
    syntax, tags = FAMILIES[name].calls, FAMILIES[name].calls.markup
    turn = Turn(syntax, (tool("do", exactly(a=STRING, b=INTEGER) | {"required": required}),))
    value = {"a": f"x{tags.next_key}c{tags.before_string}y", "b": 4}
    arguments = tags.write(value).replace(tags.after_value, "", 1) + tags.write({"b": 4}) * len(required)
    assert_read(turn, syntax.write([("do", arguments)]), [("do", value)])


@each_tagged_family
def test_the_last_string_without_its_closing_tag_does_not_swallow_the_next_call(name):
    syntax, tags = FAMILIES[name].calls, FAMILIES[name].calls.markup
    turn = Turn(syntax, (tool("do", exactly(a=STRING)),))
    calls = [("do", {"a": f"x{syntax.separators[0]}other{syntax.closings[0]}"}), ("do", {"a": "y"})]
    assert_read(turn, syntax.write(calls).replace(tags.after_value, "", 1), calls)


def test_a_text_that_is_no_finite_number_is_a_string():
    turn, calls = Turn(QWEN, (tool("do", exactly(commit={})),)), [("do", {"commit": "12e4567"})]
    assert_read(turn, QWEN.write(calls), calls)


def test_a_call_with_very_many_doubts_is_not_validated_once_for_each(monkeypatch):
    validated = []
    monkeypatch.setattr(doubts, "MAX_TRIED_READING_CHARACTERS", 1000)
    monkeypatch.setattr(doubts, "plain_form", lambda _, content, calls: validated.append(calls) or (content, calls))
    turn = Turn(QWEN, (tool("do", {"type": "object", "additionalProperties": {"oneOf": [ZIP, INTEGER]}}),))
    calls = [("do", {f"k{number}": "90210" for number in range(300)})]
    assert turn.values(QWEN.write(calls)) == calls and len(validated) < 150


@pytest.mark.parametrize("start", ["", "<think>"])
@pytest.mark.parametrize("name", ["Hermes", "Mistral", "Gemma4", "Llama4"])
def test_a_call_without_its_first_tag_is_held_to_its_schema_after_the_thinking(name, start):
    syntax, tools = FAMILIES[name].calls, (tool("do", exactly(n=INTEGER)),)
    output = OutputSpec(
        calls=Calls(tools, syntax, False, True), thinking=True, turn=THINK_TAGS, thinking_is_optional=bool(start)
    )
    calls = [syntax.write([("do", {"n": n})]).removeprefix(syntax.triggers[0]).lstrip() for n in (1, 100)]
    enforcer = Enforcer(build_guide(output).text)
    for gap in ("", "\n", "\n\n", "\n\n\n"):
        assert [enforcer.writes(f"{start}Hm.</think>{gap}{each}") for each in [*calls, "No."]] == [True, False, True]


def assert_loose_calls_are_read(syntax):
    turn = Turn(syntax, (tool("do", exactly(a=STRING, b=INTEGER)),), required=False)
    calls = [("do", {"a": "x", "b": 1}), ("do", {"a": "", "b": 2})][: 1 + bool(syntax.separators)]
    text, opening = syntax.write(calls), syntax.openings[0]
    assert_read(turn, text + "\n", calls)
    if isinstance(syntax.markup, Tags):
        assert_read(turn, text.replace("\n<", "<"), calls)
        assert_read(turn, re.sub(r"(</[^<>]+>)\n<", r"\1\n\n  <", text), calls)
    if not (tag := TAG.match(opening)) or syntax.bare_opening:
        return
    rest = opening.removeprefix(tag[0]).lstrip()
    if rest or TAG.match(syntax.before_arguments[0]):
        bare = text.removeprefix(tag[0]).lstrip()
        assert_read(turn, bare, calls)
        assert not turn.enforcer.writes(syntax.write([("do", {"a": "x", "b": 100})]).removeprefix(tag[0]).lstrip())
    if rest and "\ue001" not in rest:
        assert_read(turn, f"I will look.\n\n{bare}", calls, "I will look.")
    if rest and not rest.startswith(syntax.triggers) and "\ue001" not in rest:
        prose = f"{rest}other and\n\n{rest}NAME are no calls."
        assert_read(turn, prose, [], prose)
        assert_read(turn, f"{prose}\n\n{bare}", calls, prose)


@each_family
def test_a_call_may_have_other_whitespace_and_lack_its_first_tag(syntax):
    assert_loose_calls_are_read(syntax)


@pytest.mark.slow
@pytest.mark.usefixtures("real_templates")
def test_so_may_one_whose_syntax_is_derived_from_a_real_template():
    found = {templates.writer_for(templates.source_of(name)).family.calls for name in templates.NAMES}
    for syntax in found - {each.calls for each in FAMILIES.values()}:
        assert_loose_calls_are_read(syntax)


def test_json_in_the_prose_of_llama_is_a_call_only_if_it_names_a_tool():
    turn, prose = Turn(FAMILIES["Llama3"].calls, required=False), 'Like {"name": "Ada", "age": 36}.'
    assert_read(turn, prose, [], prose)
    assert_read(turn, prose + '{"name": "do", "parameters": {"n": 1}}', [("do", {"n": 1})], prose)
