import pytest

from tests.constraints.enforcer import Enforcer
from truecast.answers.errors import RefusedConstraintError
from truecast.answers.shape.blueprint import draw_blueprint
from truecast.answers.shape.call_syntax import SYNTAXES
from truecast.answers.shape.parts import Calls, Shape, Tool
from truecast.answers.shape.verdict import find_fault
from truecast.constraints.source import Source
from truecast.spec.serving import ToolSyntaxName

HERMES = SYNTAXES[ToolSyntaxName.HERMES]


def form(name, fields):
    properties = {f"{name} has the field number {number}": {"type": "string"} for number in range(fields)}
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    return Tool(name, Source.json_schema(schema), f"tools.{name}")


def calling(*tools):
    return Shape(calls=Calls(tools, HERMES, required=True, parallel=False))


def test_of_too_many_tools_for_one_grammar_the_largest_are_left_to_the_validator():
    shape = calling(form("largest", 9), *(form(f"form{number}", 4) for number in range(128)), form("smallest", 1))
    blueprint = draw_blueprint(shape)
    enforcer = Enforcer(blueprint.ebnf)
    assert "largest#" in blueprint.checked and "smallest#" not in blueprint.checked
    assert not enforcer.writes(HERMES.write([("smallest", '{"other": 1}')]))
    assert enforcer.writes(HERMES.write([("largest", '{"other": 1}')]))
    assert find_fault(shape, "", [("largest", '{"other": 1}')])


def test_a_bad_tool_is_named():
    with pytest.raises(RefusedConstraintError, match=r"tools\.bad"):
        draw_blueprint(calling(form("good", 1), Tool("bad", Source.json_schema({"type": "text"}), "tools.bad")))
