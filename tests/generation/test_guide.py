import json
from random import Random

import pytest

from tests.constraints.enforcer import Enforcer
from truecast.constraints.cfg.recognizer import shortest_ending
from truecast.constraints.options import JsonStyle
from truecast.constraints.source import Source
from truecast.generation.constraint.guide import build_guide
from truecast.generation.constraint.sharing import decode_guide, encode_guide, guide_key
from truecast.generation.constraint.spec import Calls, Format, GrammarSettings, OutputSpec, StructuralTag, Tool
from truecast.generation.constraint.validation import find_fault
from truecast.generation.family.known import FAMILIES
from truecast.protocol.errors import RefusedConstraintError
from truecast.spec.serving import ToolSyntaxName

pytestmark = pytest.mark.slow

SYNTAXES = {
    name: family.calls for name, family in FAMILIES.items() if not family.calls.markup and not family.turn.preamble
}
HERMES = SYNTAXES[ToolSyntaxName.HERMES]


def form(name, fields):
    properties = {f"{name} has the field number {number}": {"type": "string"} for number in range(fields)}
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    return Tool(name, Source.json_schema(schema), f"tools.{name}")


SERVED = JsonStyle("any", rewritten=True)
"""A request's tools get this style, which also lets the model write keys that are dropped."""


def calling(*tools, **settings):
    return OutputSpec(calls=Calls(tools, HERMES, required=True, parallel=False), settings=GrammarSettings(**settings))


def test_the_largest_tools_are_left_to_the_validator_when_xgrammar_is_alone_and_they_are_too_large():
    tools = (form("largest", 9), *(form(f"form{number}", 4) for number in range(128)), form("smallest", 1))
    output = calling(*tools, has_llguidance=False, arguments=JsonStyle("schema"))
    guide = build_guide(output)
    enforcer = Enforcer(guide.text)
    assert "largest#" in guide.checked and "smallest#" not in guide.checked
    assert not enforcer.writes(HERMES.write([("smallest", '{"other": 1}')]))
    assert enforcer.writes(HERMES.write([("largest", '{"other": 1}')]))
    assert find_fault(output, "", [("largest", '{"other": 1}')])


def test_a_bad_tool_is_named():
    with pytest.raises(RefusedConstraintError, match=r"tools\.bad"):
        build_guide(calling(form("good", 1), Tool("bad", Source.json_schema({"type": "text"}), "tools.bad")))


def test_512_tools_have_all_their_arguments_in_the_grammar():
    guide = build_guide(calling(*(form(f"form{number}", 6) for number in range(512)), arguments=SERVED))
    enforcer = Enforcer(guide.text)
    assert (guide.backend, guide.checked) == ("llguidance", ())
    arguments = {f"form511 has the field number {number}": "" for number in (5, 0, 3)}
    assert enforcer.writes(HERMES.write([("form511", json.dumps(arguments))]))
    assert not enforcer.writes(HERMES.write([("form51", json.dumps(arguments))]))


def test_tools_share_their_equal_rules_and_keep_their_own():
    def tool(name, kind):
        part = {"type": "object", "properties": {"a": {"type": kind}, "b": {"type": "string", "x-quote": True}}}
        return Tool(name, Source.json_schema({"type": "object", "properties": {name: part}}), name)

    alike, unlike = (
        build_guide(calling(tool("f", "null"), tool("g", kind), arguments=SERVED)) for kind in ("null", "boolean")
    )
    assert alike.text.count("_after::_:") == unlike.text.count("_after::_:") - 1 and alike.has_quotes
    for guide, value, other in ((alike, "null", "true"), (unlike, "true", "null")):
        enforcer = Enforcer(guide.text)
        assert enforcer.writes(HERMES.write([("g", f'{{"g": {{"b": "x", "a": {value}}}}}')]))
        assert not enforcer.writes(HERMES.write([("g", f'{{"g": {{"b": "x", "a": {other}}}}}')]))


def test_the_largest_tools_are_left_to_the_validator_when_llguidance_has_too_few_symbols():
    tools = (form("largest", 51), *(form(f"form{number}", 50) for number in range(390)), form("smallest", 1))
    guide = build_guide(calling(*tools, arguments=SERVED))
    assert guide.backend == "llguidance" and "largest#" in guide.checked and "smallest#" not in guide.checked
    assert Enforcer(guide.text).writes(HERMES.write([("smallest", '{"smallest has the field number 0": ""}')]))


@pytest.mark.parametrize("syntax", SYNTAXES.values(), ids=SYNTAXES)
@pytest.mark.parametrize("thinking", [False, True])
@pytest.mark.parametrize("beside", ["prose", "content", "nothing"])
def test_llguidance_finds_where_each_part_of_an_answer_ends(syntax, thinking, beside):
    person = {"type": "object", "properties": {"name": {"type": "string"}, "names": {"type": "integer"}}}
    tools = tuple(Tool(name, Source.json_schema(person), name) for name in ("get", "get_all"))
    content = Format(Source.json_schema(person), "format") if beside == "content" else None
    guide = build_guide(OutputSpec(content, Calls(tools, syntax, beside == "nothing", parallel=True), thinking))
    enforcer, before = Enforcer(guide.text), "Hm <b> </think is </thin</think>\n" * thinking
    calls = [("get", '{\n  "names": 1, "name": "</call>"\n}'), ("get_all", "{}")][: 1 + bool(syntax.separators)]
    prose = f"A {syntax.triggers[0][:-1]}, and a {syntax.triggers[0][0]}"
    contents = ['{"name": "get"}', '{"name": "ge", "names": 2}', '{"names": 2}', '{ "name" : "get_all" }']
    valid = {
        "prose": ["", prose, prose + syntax.write(calls)],
        "content": contents,
        "nothing": [],
    }[beside]
    assert guide.backend == "llguidance"
    for text in [syntax.write(calls), syntax.write(calls[-1:]), *valid]:
        assert enforcer.writes(before + text), text
        assert shortest_ending(guide.rules, before + text).text == "", text
        for cut in range(0, len(text), 3):
            assert enforcer.writes(before + text[:cut] + shortest_ending(guide.answer_rules, text[:cut]).text), cut
    assert not enforcer.writes(before + syntax.write([("get", '{"names": ""}')]))
    enforcer.walk(Random(0), steps=40, audit=True)


@pytest.mark.parametrize(
    "source",
    [StructuralTag(json.dumps({"format": {"type": "any_text"}})), Source("regex", ".{0,500}")],
    ids=["tag", "regex"],
)
def test_xgrammar_gets_the_combinations_that_a_greedy_lexer_could_misread(source):
    built = build_guide(OutputSpec(Format(source, "format"), Calls((form("a", 2),), HERMES, False, False)))
    arguments = '{"a has the field number 1": "", "a has the field number 0": ""}'
    assert built.backend == "xgrammar"
    assert Enforcer(built.text).writes(HERMES.write([("a", arguments)]))


def test_a_guide_is_shared_whole_under_a_key_that_ignores_only_descriptions():
    tool = form("café", 3)
    output = OutputSpec(
        calls=Calls((tool,), HERMES, False, True),
        thinking=True,
        settings=GrammarSettings(arguments=JsonStyle(rewritten=True)),
    )
    assert decode_guide(encode_guide(guide := build_guide(output))) == guide
    described = Tool(tool.name, tool.parameters, tool.param, "Fills a form.")
    assert guide_key(calling(tool)) == guide_key(calling(described))
    assert len({guide_key(each) for each in (output, calling(tool), calling(tool, has_llguidance=False))}) == 3
