"""In every family's markup, the grammar admits the valid calls and no others, and the reader returns them as JSON."""

import asyncio
import json
from random import Random

import pytest

from tests.constraints.enforcer import Enforcer
from tests.generation.transcripts import plan_for
from tests.support import templates
from truecast.constraints.cfg.recognizer import shortest_ending
from truecast.constraints.source import Source
from truecast.generation.answer_validator import AnswerValidator
from truecast.generation.constraint.frame import frame_of
from truecast.generation.constraint.guide import build_guide
from truecast.generation.constraint.spec import Calls, GrammarSettings, OutputSpec, Tool
from truecast.generation.constraint.validation import find_fault
from truecast.generation.family.known import FAMILIES
from truecast.generation.output.doubts import settled_calls
from truecast.generation.output.reader import ReaderSettings, reader_for
from truecast.protocol.errors import RefusedConstraintError

STRING, INTEGER = {"type": "string"}, {"type": "integer", "maximum": 99}
POINT = {
    "type": "object",
    "properties": {"x": INTEGER, "a b": STRING},
    "required": ["x"],
    "additionalProperties": False,
}
PROPERTIES = {
    "text": STRING,
    "code": {"type": "string", "pattern": "^[0-9]{2,3}$"},
    "short": {"type": "string", "maxLength": 5},
    "n": INTEGER,
    "n2": {"type": "number"},
    "flag": {"type": "boolean"},
    "mode": {"enum": ["on", "it's", 3, None]},
    "maybe": {"type": ["string", "null"]},
    "long": {"anyOf": [{"type": "string", "minLength": 8}, INTEGER]},
    "few": {"anyOf": [{"type": "string", "maxLength": 2}, {"type": "array", "items": INTEGER}]},
    "points": {"type": "array", "items": POINT},
    "map": {"type": "object", "additionalProperties": INTEGER},
}
SCHEMA = {"type": "object", "properties": PROPERTIES, "required": ["n"], "additionalProperties": False}
VALID = [
    {"n": 1, "text": "a \"b\" 'c' \\d\n<e> é}, </x>", "code": "007"},
    {"text": "", "flag": False, "n": -5, "n2": 1.5e30, "mode": "it's"},
    {"text": "true", "maybe": None, "mode": 3, "long": 5, "n": 0, "few": [1, 2, 3]},
    {"maybe": "nullable", "long": "12345678 9", "few": "ab", "short": "12", "n": 7, "mode": None},
    {"n": 1, "points": [{"x": 1, "a b": "}]"}, {"x": 2}], "map": {"k": 1, "other key": 2}},
]
INVALID = [{}, {"n": 100}, {"n": "x"}, {"n": 1, "code": "7"}, {"n": 1, "short": "123456"}, {"n": 1, "points": [{}]}]
INVALID += [{"n": 1, "mode": "off"}, {"n": 1, "unknown": 1}, {"n": 1, "long": "short"}, {"n": 1, "map": {"k": "v"}}]
TEXT = {"type": "object", "properties": {"input": STRING}, "required": ["input"], "additionalProperties": False}
SUMS = 'start: sum\nsum: term ("+" term)*\nterm: /[a-z\\n]+/ | "\\"" sum "\\"" | "\\\\"'

each_family = pytest.mark.parametrize("syntax", [each.calls for each in FAMILIES.values()], ids=FAMILIES)


def tool(name, schema, **fields):
    return Tool(name, Source.json_schema(schema), name, **fields)


TOOLS = (tool("do", SCHEMA), tool("do_nothing", {"type": "object", "additionalProperties": False}))


class InThisProcess:
    async def run(self, job, *arguments):
        return job(*arguments)


class Turn:
    def __init__(self, syntax, tools=TOOLS, required=True, **settings):
        self.output = OutputSpec(calls=Calls(tools, syntax, required, True), settings=GrammarSettings(**settings))
        self.guide = build_guide(self.output)
        self.enforcer = Enforcer(self.guide.text)

    def read(self, text, step=1000):
        reader = reader_for(self.output, None, ReaderSettings(argument_types=self.guide.argument_types))
        for start in range(0, len(text), step):
            reader.feed(text[start : start + step])
        assert reader.finish(), text
        plan, validator = plan_for(self.output, self.guide), AnswerValidator(InThisProcess())
        calls = asyncio.run(settled_calls(reader, plan, validator)) if reader.doubts else reader.calls
        return reader.content, [(call.name, call.arguments) for call in calls]

    def values(self, text, step=1000):
        return [(name, json.loads(arguments)) for name, arguments in self.read(text, step)[1]]


@each_family
def test_valid_calls_are_admitted_and_read_back_however_they_are_split(syntax):
    turn = Turn(syntax)
    for calls in [[("do", each)] for each in VALID] + [
        [("do_nothing", {}), ("do", VALID[0])][: 1 + bool(syntax.separators)]
    ]:
        text = syntax.write(calls)
        assert turn.enforcer.writes(text), text
        assert all(turn.values(text, step) == calls for step in (1, 3, 1000)), text
    assert [each for each in INVALID if turn.enforcer.writes(syntax.write([("do", each)]))] == []


@each_family
def test_whatever_the_masks_allow_is_valid_and_can_be_closed(syntax):
    schema = SCHEMA | {"properties": {name: each for name, each in PROPERTIES.items() if name != "map"}}
    turn, random = Turn(syntax, (tool("do", schema),)), Random(0)
    for _ in range(12):
        text = turn.enforcer.walk(random, steps=120, keeps_unfinished=True)
        text += shortest_ending(turn.guide.answer_rules, text).text
        assert turn.enforcer.writes(text) and find_fault(turn.output, *turn.read(text)) is None, text


@each_family
def test_prose_may_come_before_calls_or_instead_and_holds_no_markup(syntax):
    turn, prose = Turn(syntax, required=False), "[See](this) <me> {now}. "
    calls = syntax.write([("do", VALID[0])])
    calls = calls.replace("[", syntax.openings[0], 1) if syntax.bare_opening else calls
    assert turn.enforcer.writes(prose + calls) and turn.enforcer.writes(syntax.write([("do", VALID[1])]))
    assert turn.read(prose + calls, 1)[0] == turn.read(prose, 1)[0] == prose
    assert turn.enforcer.writes(prose) and not turn.enforcer.writes(prose + frame_of(turn.output).triggers[0])
    assert not turn.enforcer.writes(syntax.write([("do", INVALID[1])]))


@each_family
def test_a_call_that_is_cut_off_is_not_taken_for_whole_or_for_prose(syntax):
    turn, text = Turn(syntax), syntax.write([("do", VALID[4])])
    is_whole = turn.enforcer.writes  # a call may lack its last tag
    for end in range(1, len(text)):
        reader = reader_for(turn.output, None, ReaderSettings(argument_types=turn.guide.argument_types))
        reader.feed(text[:end])
        assert not reader.content and (not reader.finish() or is_whole(text[:end])), text[:end]


@each_family
def test_without_llguidance_the_calls_are_still_written_and_validated(syntax):
    turn = Turn(syntax, has_llguidance=False)
    text = syntax.write([("do", {"text": "a", "n": 1})])
    assert turn.guide.backend == "xgrammar" and turn.enforcer.writes(text)
    assert ("do#" in turn.guide.checked) == (syntax.markup is not None)
    assert turn.values(text) == [("do", {"text": "a", "n": 1})]


@each_family
@pytest.mark.parametrize(
    ("source", "valid", "invalid"),
    [(Source("ebnf", SUMS), '"a\nb+"\\""+c', '"a+'), (Source("regex", '[a-z"]+\n'), 'a"b\n', "ab")],
    ids=["lark", "regex"],
)
def test_a_tool_that_takes_text_has_it_held_to_its_grammar(syntax, source, valid, invalid):
    turn = Turn(syntax, (tool("note", TEXT, text_format=source),))
    good, bad = (syntax.write([("note", {"input": each})]) for each in (valid, invalid))
    assert turn.enforcer.writes(good) and not turn.enforcer.writes(bad)
    assert [bool(find_fault(turn.output, *turn.read(each))) for each in (good, bad)] == [False, True]


@pytest.mark.slow
@pytest.mark.usefixtures("real_templates")
def test_every_syntax_that_is_derived_from_a_real_template_works():
    found = {templates.writer_for(templates.source_of(name)).family.calls for name in templates.NAMES}
    for syntax in found - {each.calls for each in FAMILIES.values()}:
        turn, calls = (
            Turn(syntax, required=False),
            [("do", VALID[0]), ("do_nothing", {})][: 1 + bool(syntax.separators)],
        )
        text = syntax.write(calls)
        assert turn.enforcer.writes(text) and turn.values(text, 2) == calls, text


@pytest.mark.parametrize(
    ("fault", "ignored"),
    [
        ({"$ref": "#/definitions/Gone"}, ["/$ref"]),
        ({"type": "str"}, ["/type"]),
        ("string", [""]),
        (
            {"type": "string", "required": True, "pattern": "(", "maxLength": "5"},
            ["/maxLength", "/pattern", "/required"],
        ),
        ({"anyOf": [{"type": "string"}, "int"]}, ["/anyOf/1"]),
    ],
)
def test_a_sloppy_schema_loses_only_its_faults_unless_it_is_strict(fault, ignored):
    schema, syntax = {"type": "object", "properties": {"n": INTEGER, "a/b": fault}}, FAMILIES["Hermes"].calls
    turn = Turn(syntax, (*TOOLS, tool("odd", schema, strict=False)))
    assert sorted(turn.guide.ignored) == [f"odd#/properties/a~1b{each}" for each in ignored]
    assert [turn.enforcer.writes(syntax.write([("odd", {"a/b": "x", "n": n})])) for n in (1, 100)] == [True, False]
    with pytest.raises(RefusedConstraintError):
        Turn(syntax, (*TOOLS, tool("odd", schema)))


def test_a_long_count_in_a_raw_string_is_left_to_the_validator():
    properties = {
        "a": STRING | {"maxLength": 256},
        "b": STRING | {"maxLength": 257},
        "c": STRING | {"pattern": "^.{0,999}$"},
    }
    turn = Turn(FAMILIES["GLM"].calls, (tool("do", {"type": "object", "properties": properties}),))
    assert turn.guide.checked == ("do#/properties/b/maxLength", "do#/properties/c/pattern")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("12", 12),
        ("012", "012"),
        ("[1,\n 2]", [1, 2]),
        ("{'a': None}", {"a": None}),
        ("""['it\\'s "None"', True]""", ['it\'s "None"', True]),
        *((each, each) for each in ("[NaN]", "{a=1}", "[INFO] x", "[1] # see note 1", "[0x10]", "[1_000]", "[+1]")),
        *((each, each) for each in ("[(1, 2)]", "{1: 2}", "['a' 'b']", "[1],", "[1,]", "[1] ", "[.5]", "{'a', 'b'}")),
        *((each, each) for each in ('{"a": 1, "a": 2}', "['a]", "[r'a']", "[1]\n[2]")),
    ],
)
def test_a_value_of_any_type_is_a_string_unless_it_is_json_or_python(text, value):
    syntax = FAMILIES["QwenCoder"].calls
    turn = Turn(syntax, (tool("do", {"type": "object", "properties": {"v": {}}}),))
    assert turn.values(syntax.write([("do", {"v": text})]), 1) == [("do", {"v": value})]


@pytest.mark.parametrize("prose", ["[f(x) for x in xs]", "\n[do(n=1000)] is the call"])
def test_only_a_tools_name_at_the_very_start_begins_a_bare_call(prose):
    turn = Turn(FAMILIES["Llama4"].calls, required=False)
    assert turn.enforcer.writes(prose) and turn.read(prose, 1) == (prose, [])


@each_family
def test_geminis_types_decide_how_an_argument_is_read(syntax):
    schema = {"type": "OBJECT", "properties": {"parcel": {"type": "STRING"}, "n": {"type": "INTEGER"}}}
    calls = [("track", {"parcel": "4471", "n": 2})]
    assert Turn(syntax, (tool("track", schema, strict=False),)).values(syntax.write(calls)) == calls
