"""The fields `tools` and `tool_choice`. Chat nests a tool's fields under its type; the Responses API does not."""

import json
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple

import pydantic_core
from pydantic import BeforeValidator, Discriminator, Field, Tag

from truecast.api.fields.base import Lenient, Strict, Tolerant, small_json
from truecast.constraints.mistakes import why_no_schema
from truecast.constraints.schema.drafts import from_gemini
from truecast.constraints.source import Source
from truecast.generation.constraint.spec import TEXT_ARGUMENT, Tool
from truecast.generation.family.syntax import NAME_CHARACTERS
from truecast.generation.limits import MAX_TOOLS
from truecast.generation.request import ToolSettings
from truecast.protocol.errors import RequestError

_ANNOTATIONS = {"type", "title", "description", "$schema"}
_FUNCTION_FIELDS = {"function", "custom", "parameters", "input_schema"}
_TEXT_PARAMETERS = Source.json_schema(
    {
        "type": "object",
        "properties": {TEXT_ARGUMENT: {"type": "string"}},
        "required": [TEXT_ARGUMENT],
        "additionalProperties": False,
    }
)
_NO_TOOLS = ToolSettings()

Name = Annotated[str, Field(pattern=f"^[{NAME_CHARACTERS}]{{1,128}}$")]


class ListedTool(NamedTuple):
    """A tool as the model sees it, and what the client calls it."""

    tool: Tool
    name: str
    namespace: str | None = None
    takes_text: bool = False
    ignored: tuple[str, ...] = ()


def full_name(namespace: str | None, name: str) -> str:
    """A model knows no namespaces, so the name that it sees has both, unless the namespace is the default."""
    return f"{namespace.removesuffix('__')}__{name}" if namespace and namespace != "functions" else name


def text_arguments(text: str) -> str:
    return json.dumps({TEXT_ARGUMENT: text}, ensure_ascii=False)


def text_of(arguments: str) -> str:
    """The input of a tool that takes text. That of a call which was cut off is empty."""
    try:
        return str(json.loads(arguments)[TEXT_ARGUMENT])
    except (ValueError, KeyError):
        return ""


class _Described(Tolerant):
    ignored = frozenset({"cache_control", "defer_loading", "output_schema"})  # every tool is shown from the start
    name: Name
    description: Annotated[str | None, BeforeValidator(str)] = None


def _as_object(parameters: object) -> object:
    """PHP writes an empty object as a list, and some clients encode the schema twice."""
    if parameters in ([], ""):
        return {}
    if parameters is True:
        return {"type": "object"}
    return (
        pydantic_core.from_json(small_json(parameters), allow_inf_nan=False)
        if isinstance(parameters, str)
        else parameters
    )


Parameters = Annotated[dict[str, Any], BeforeValidator(_as_object)]


class Function(_Described):
    parameters: Parameters = {}
    strict: bool = False

    def listed(self, at: str, namespace: str | None = None) -> Iterator[ListedTool]:
        """`at` is the path of this object in the request."""
        name, param = (
            full_name(namespace, self.name),
            f"{at}.{type(self).model_fields['parameters'].alias or 'parameters'}",
        )
        kind = from_gemini(self.parameters).get("type", "object")
        is_object = kind == "object" or (isinstance(kind, list) and "object" in kind)
        if self.strict and not is_object:
            raise RequestError(f"{param}: the type must be object", param, "/type")
        tool = Tool(name, Source.json_schema(_object_schema(self.parameters)), param, self.description, self.strict)
        faults = {f"{name}#/type": not is_object, f"{name}#": why_no_schema(self.parameters)}
        yield ListedTool(tool, self.name, namespace, ignored=tuple(filter(faults.get, faults)))


class _Grammar(Strict):
    syntax: Literal["lark", "regex"] | None = None
    definition: str | None = None


class _TextFormat(_Grammar):
    type: Literal["text", "grammar"] = "text"
    grammar: _Grammar | None = None


class _Custom(_Described):
    format: _TextFormat = _TextFormat()

    def listed(self, at: str, namespace: str | None = None) -> Iterator[ListedTool]:
        grammar, param = self.format.grammar or self.format, f"{at}.format"
        if (grammar.definition is None) != (self.format.type == "text"):
            raise RequestError(f"{param}: the type grammar needs a definition, and the type text takes none", param)
        kind: Literal["regex", "ebnf"] = "regex" if grammar.syntax == "regex" else "ebnf"
        source = None if grammar.definition is None else Source(kind, grammar.definition)
        tool = Tool(full_name(namespace, self.name), _TEXT_PARAMETERS, param, self.description, text_format=source)
        yield ListedTool(tool, self.name, namespace, takes_text=True)


class Hosted(Lenient):
    """A tool that only its provider can run, such as a web search."""

    model_config = Lenient.model_config | {"extra": "allow"}
    type: str = Field(max_length=128)

    def listed(self, at: str, namespace: str | None = None) -> Iterator[ListedTool]:
        return iter(())


class _FlatFunction(Function):
    type: Literal["function"]


class _FlatCustom(_Custom):
    type: Literal["custom"]


class _NestedFunction(Tolerant):
    ignored = _Described.ignored
    type: Literal["function"]
    function: Function
    strict: bool = False

    def listed(self, at: str) -> Iterator[ListedTool]:
        function = self.function.model_copy(update={"strict": True}) if self.strict else self.function
        return function.listed(f"{at}.function")


class _NestedCustom(Tolerant):
    type: Literal["custom"]
    custom: _Custom

    def listed(self, at: str) -> Iterator[ListedTool]:
        return self.custom.listed(f"{at}.custom")


def by_type(*served: str) -> Discriminator:
    """Tags a tool with its type, or as hosted. One without a type gets the first of `served`."""

    def choose(tool: Any) -> str:
        kind = tool.get("type") if isinstance(tool, dict) else getattr(tool, "type", None)
        if kind in served:
            return str(kind)
        # A misspelt type must not make a function vanish.
        is_function = isinstance(tool, dict) and kind != "tool_search" and not _FUNCTION_FIELDS.isdisjoint(tool)
        return "hosted" if isinstance(kind, str) and not is_function else served[0]

    return Discriminator(choose)


_Flat = (
    Annotated[_FlatFunction, Tag("function")] | Annotated[_FlatCustom, Tag("custom")] | Annotated[Hosted, Tag("hosted")]
)


class _Namespace(_Described):
    type: Literal["namespace"]
    tools: list[Annotated[_Flat, by_type("function", "custom")]] = Field(max_length=MAX_TOOLS, fail_fast=True)

    def listed(self, at: str) -> Iterator[ListedTool]:
        for index, tool in enumerate(self.tools):
            # A function's own description may rely on that of its namespace, which is given once.
            described = tool
            if not index and self.description and isinstance(tool, _Described):
                about = f"{tool.description or ''}\n\nAbout the group of tools {self.name}: "
                described = tool.model_copy(update={"description": about.lstrip() + self.description})
            yield from described.listed(f"{at}.tools[{index}]", self.name)


FlatTool = Annotated[_Flat | Annotated[_Namespace, Tag("namespace")], by_type("function", "custom", "namespace")]
NestedTool = Annotated[
    Annotated[_NestedFunction, Tag("function")]
    | Annotated[_NestedCustom, Tag("custom")]
    | Annotated[Hosted, Tag("hosted")],
    by_type("function", "custom"),
]


class ToolFields(Tolerant):
    tool_choice: Any = "auto"
    parallel_tool_calls: bool = True

    def given_tools(self) -> Iterable[tuple[str, Any]]:
        """The path of each tool in the request, and the tool."""
        return ((f"tools[{index}]", tool) for index, tool in enumerate(getattr(self, "tools", ())))

    def found_tools(self) -> Iterable[tuple[str, Any]]:
        """The same for the tools that searches in the history found. These may repeat any tool."""
        return ()

    @cached_property
    def listed_tools(self) -> dict[str, ListedTool]:
        """The tools, by the names that the model sees."""
        by_name: dict[str, ListedTool] = {}
        for tools, may_repeat in ((self.given_tools(), False), (self.found_tools(), True)):
            for each in (each for at, given in tools for each in given.listed(at)):
                if by_name.setdefault(each.tool.name, each) is not each and not may_repeat:
                    raise RequestError(f"tools: two tools are named {each.tool.name}", "tools")
                if len(by_name) > MAX_TOOLS:
                    raise RequestError(f"tools: a request may have {MAX_TOOLS} tools at most", "tools")
        return by_name

    def settings_for(self, choice: Any, parallel: bool) -> ToolSettings:
        if choice == "auto" and not any(self.given_tools()) and not any(self.found_tools()):
            return _NO_TOOLS
        listed = self.listed_tools
        tools = tuple(each.tool for each in listed.values())
        given = (
            each for _, tool in self.given_tools() for each in (tool.tools if isinstance(tool, _Namespace) else [tool])
        )
        hosted = tuple(dict.fromkeys(each.type for each in given if isinstance(each, Hosted)))
        mode, names = _parse_tool_choice(choice, hosted)
        if unknown := [name for name in names or () if name not in listed]:
            raise RequestError(
                f"tool_choice: no tool that this server can call is named {unknown[0][:128]}", "tool_choice"
            )
        allowed = tuple(tool for tool in tools if mode != "none" and (names is None or tool.name in names))
        if mode in ("required", "named") and not allowed:
            raise RequestError("tool_choice: a call is required, and there is no tool to call", "tool_choice")
        ignored = tuple(pointer for each in listed.values() for pointer in each.ignored)
        return ToolSettings(
            tools, allowed, mode in ("required", "named"), parallel and mode != "named", hosted, ignored
        )


def _parse_tool_choice(choice: Any, hosted: tuple[str, ...]) -> tuple[str, list[str] | None]:
    """The mode of a `tool_choice`, and the names of the tools that it selects. None selects all of them."""
    match choice:
        case "none" | "auto" | "required":
            return choice, None
        case "any":  # Mistral's word
            return "required", None
        case {"type": "allowed_tools", "allowed_tools": allowed} | ({"type": "allowed_tools"} as allowed):
            match allowed:
                case {"mode": "auto" | "required" as mode, "tools": list(references)} if len(references) <= MAX_TOOLS:
                    served = (
                        each for each in references if not (isinstance(each, dict) and each.get("type") in hosted)
                    )
                    return mode, list(map(_name_in, served))
        case {"type": kind} if kind in hosted:
            raise RequestError(f"tool_choice: this server cannot run the tool {kind}", "tool_choice")
    return "named", [_name_in(choice)]


def _name_in(reference: object) -> str:
    match reference:
        case {"type": "function" | "custom", "name": str(name), "namespace": str(namespace)}:
            return full_name(namespace, name)
        case (
            {"type": "function" | "custom", "name": str(name)}
            | {"type": "function", "function": {"name": str(name)}}
            | {"type": "custom", "custom": {"name": str(name)}}
        ):
            return name
    raise RequestError("tool_choice: must be none, auto, required, a function or allowed_tools", "tool_choice")


def _object_schema(parameters: dict[str, Any]) -> dict[str, Any]:
    """The schema of a tool's arguments, which are always an object. A tool that lists no parameters takes none."""
    parameters = from_gemini(parameters)
    empty = {name for name in ("properties", "required") if parameters.get(name) in ({}, [])}
    takes_none = not parameters or ("properties" in empty and parameters.keys() <= _ANNOTATIONS | empty)
    closed = {"additionalProperties": False} if takes_none else {}
    kept = {name: value for name, value in parameters.items() if name != "nullable"}
    return kept | {"type": "object"} | closed
