"""The prompt's description of the constraint and the tools. The grammar enforces them but does not explain them."""

import json
from functools import lru_cache
from typing import Any

from truecast.constraints.schema.extensions import EXTENSIONS
from truecast.constraints.source import Kind
from truecast.generation.constraint.spec import ANY_OBJECT, TEXT_ARGUMENT, Format, StructuralTag, Tool
from truecast.generation.family.syntax import CallSyntax, TurnSyntax

_MAX_CACHED_LENGTH = 16 << 10
_WRITER = json.JSONEncoder(ensure_ascii=False)
_INTRODUCTIONS: dict[Kind, str] = {
    "json_schema": "Answer with JSON that matches this JSON Schema:",
    "regex": "Answer only with text that matches this regular expression:",
    "choices": "Answer with exactly one of these:",
    "ebnf": "Answer only with text that matches this grammar:",
}


def describe_format(content: Format) -> str:
    source = content.source
    if isinstance(source, StructuralTag):
        return ""  # only the client knows what its tags mean
    if source == ANY_OBJECT:  # given this schema, a small model answers with the schema
        return "\n".join(filter(None, (content.description, "Answer with a JSON object.")))
    is_json = source.kind in ("json_schema", "choices")
    text = (_cached if len(source.text) <= _MAX_CACHED_LENGTH else _spaced)(source.text) if is_json else source.text
    ours = (each.instruction for each in EXTENSIONS.values() if each.may_be_in(source))
    return "\n".join(filter(None, (content.description, _INTRODUCTIONS[source.kind], text, *ours)))


def _spaced(compact: str) -> str:
    return _WRITER.encode(json.loads(compact))


_cached = lru_cache(maxsize=256)(_spaced)


def ask_to_think(turn: TurnSyntax) -> str:
    start, end = turn.thinking_start.strip(), turn.thinking_end
    return f"First think step by step between {start} and {end}. Then give your answer."


def describe_tools(functions: list[dict[str, Any]], syntax: CallSyntax) -> str:
    listing = "\n".join(map(_WRITER.encode, functions))
    example = syntax.write([("TOOL_NAME", {"PARAMETER": "VALUE"} if syntax.markup else '{"PARAMETER": VALUE}')])
    return f"You can call these tools:\n{listing}\nTo call one, write:\n{example}"


def function_of(tool: Tool) -> dict[str, Any]:
    parameters = json.loads(tool.parameters.text)
    if source := tool.text_format:
        notation = "regular expression" if source.kind == "regex" else "grammar"
        parameters["properties"][TEXT_ARGUMENT]["description"] = f"Text that matches this {notation}:\n{source.text}"
    return {"name": tool.name, "description": tool.description or "", "parameters": parameters}
