"""The request fields that specify a constraint, in the forms of OpenAI, vLLM, SGLang and trtllm-serve."""

import json
import re
from collections.abc import Iterator
from enum import StrEnum
from typing import Annotated, Any, ClassVar, Literal

import pydantic_core
from pydantic import BeforeValidator, Field, StrictInt

from truecast.api.fields.base import Strict, Tolerant, small_json
from truecast.constraints.mistakes import why_no_schema
from truecast.constraints.source import Source
from truecast.generation.constraint.spec import ANY_OBJECT, Format, StructuralTag
from truecast.generation.limits import MAX_MESSAGES
from truecast.generation.request import OutputOptions
from truecast.protocol.errors import RequestError
from truecast.spec.serving import KeyOrder, OverridePolicy, Whitespace


def _decoded(value: object) -> object:
    value = pydantic_core.from_json(small_json(value), allow_inf_nan=False) if isinstance(value, str) else value
    if not isinstance(value, dict | bool):
        raise ValueError("must be a JSON object, or the text of one")
    return value


def _schema(value: object) -> object:
    if cause := why_no_schema(document := _decoded(value)):
        raise ValueError(f"this is not a JSON Schema: {cause}")
    return document


Document = Annotated[Any, BeforeValidator(_decoded)]
Schema = Annotated[Any, BeforeValidator(_schema)]
_TAG_FIELDS = ("format", "structures", "triggers")
_Choices = Annotated[list[str], Field(fail_fast=True)]


class _NamedSchema(Strict):
    ignored = frozenset({"name", "strict"})  # a schema is enforced whether it is strict or not
    description: str | None = None
    schema_: Schema = Field(alias="schema")


class ResponseFormat(Strict):
    """`response_format`, and the flatter `text.format` of the Responses API."""

    ignored = _NamedSchema.ignored
    type: Literal["text", "json_object", "json_schema", "json", "regex", "ebnf", "structural_tag"]
    json_schema: _NamedSchema | None = None
    description: str | None = None
    schema_: Schema = Field(default=None, alias="schema")
    regex: str | None = None
    ebnf: str | None = None
    format: dict[str, Any] | None = None
    structures: list[Any] | None = None
    triggers: list[Any] | None = None

    def formats(self, param: str) -> Iterator[Format]:
        given = []
        if self.model_fields_set - {"type", "json_schema"}:
            tag = {name: getattr(self, name) for name in _TAG_FIELDS if name in self.model_fields_set}
            flat = _formats(param, schema=_json(self.schema_), regex=_regex(self.regex), ebnf=_ebnf(self.ebnf))
            given = [Format(each.source, each.param, description=self.description) for each in flat]
            given += [Format(_structural_tag(tag), param, description=self.description)] if tag else []
        if named := self.json_schema:
            source = Source.json_schema(named.schema_)
            given.append(Format(source, f"{param}.json_schema.schema", description=named.description))
        if self.type == "json_object":
            given.append(Format(ANY_OBJECT, param))
        if bool(given) == (self.type == "text"):
            raise RequestError(f"{param}: the type {self.type} {'takes no' if given else 'needs a'} constraint", param)
        yield from given


_FIXED_WHITESPACE = "set structured_outputs.whitespace to OneLine, AsWritten or Compact instead"


def _in_any_case(choices: type[StrEnum]) -> BeforeValidator:
    """A request may spell AsWritten as the resource does, or as `as_written` like its other values."""
    by_letters = {choice.lower(): choice for choice in choices}
    return BeforeValidator(
        lambda value: by_letters.get(re.sub("[-_]", "", value).lower(), value) if isinstance(value, str) else value
    )


_QuoteSources = Annotated[
    list[StrictInt | Literal["user", "tool"]],
    Field(min_length=1, max_length=MAX_MESSAGES, fail_fast=True),
    BeforeValidator(lambda sources: sources if isinstance(sources, list) else [sources]),
]


class _StructuredOutputs(Strict):
    ignored = frozenset({"disable_fallback"})
    unsupported: ClassVar = {
        "whitespace_pattern": ((), _FIXED_WHITESPACE),
        "disable_additional_properties": ((False,), "set additionalProperties to false in the schema"),
    }
    json_: Schema = Field(default=None, alias="json")
    regex: str | None = None
    choice: _Choices | None = None
    grammar: str | None = None
    structural_tag: Document = None
    json_object: bool = False
    key_order: Annotated[KeyOrder | None, _in_any_case(KeyOrder)] = None
    whitespace: Annotated[Whitespace | None, _in_any_case(Whitespace)] = None
    disable_any_whitespace: bool = False
    schema_in_prompt: bool | None = None
    quote_from: _QuoteSources | None = None
    confidence: bool = False
    on_override: Annotated[OverridePolicy | None, _in_any_case(OverridePolicy)] = None

    def options(self) -> OutputOptions:
        whitespace = self.whitespace or (Whitespace.COMPACT if self.disable_any_whitespace else None)
        return OutputOptions(self.key_order, whitespace, self.schema_in_prompt)

    def formats(self) -> Iterator[Format]:
        return _formats(
            "structured_outputs",
            json=_json(self.json_),
            regex=_regex(self.regex),
            choice=_choices(self.choice),
            grammar=_ebnf(self.grammar),
            structural_tag=None if self.structural_tag is None else _structural_tag(self.structural_tag),
            json_object=ANY_OBJECT if self.json_object else None,
        )


class FormatFields(Tolerant):
    unsupported: ClassVar = {
        "guided_whitespace_pattern": ((), _FIXED_WHITESPACE),
        "guided_decoding_backend": (("auto", "xgrammar", "guidance", "llguidance"), "the server chooses the backend"),
    }
    response_format: ResponseFormat | None = None
    structured_outputs: _StructuredOutputs | None = None
    guided_json: Schema = None
    guided_regex: str | None = None
    guided_choice: _Choices | None = None
    guided_grammar: str | None = None
    structural_tag: Document = None
    json_schema: Schema = None
    regex: str | None = None
    ebnf: str | None = None
    grammar: str | None = None

    def formats(self) -> Iterator[Format]:
        if self.response_format:
            yield from self.response_format.formats("response_format")
        if self.structured_outputs:
            yield from self.structured_outputs.formats()
        if _ALIASES.isdisjoint(self.model_fields_set):
            return
        yield from _formats(
            "",
            guided_json=_json(self.guided_json),
            guided_regex=_regex(self.guided_regex),
            guided_choice=_choices(self.guided_choice),
            guided_grammar=_ebnf(self.guided_grammar),
            structural_tag=None if self.structural_tag is None else _structural_tag(self.structural_tag),
            json_schema=_json(self.json_schema),
            regex=_regex(self.regex),
            ebnf=_ebnf(self.ebnf),
            grammar=_ebnf(self.grammar or None),  # llama.cpp's clients send the empty text for none
        )


_ALIASES = FormatFields.model_fields.keys() - {"response_format", "structured_outputs"}


def single_format(formats: list[Format]) -> Format | None:
    """The constraint that all of `formats` agree on. Raises RequestError if they conflict."""
    if len(formats) < 2:
        return formats[0] if formats else None
    chosen = next((each for each in formats if each.source != ANY_OBJECT), formats[0])
    for other in formats:
        if other.source != chosen.source and not (other.source == ANY_OBJECT and _is_object_schema(chosen.source)):
            raise RequestError(f"{chosen.param} and {other.param} ask for different constraints; keep one", other.param)
    return chosen


def _is_object_schema(source: Source | StructuralTag) -> bool:
    schema = json.loads(source.text) if isinstance(source, Source) and source.kind == "json_schema" else None
    return isinstance(schema, dict) and schema.get("type") == "object"


def _formats(parent: str, **sources: Source | StructuralTag | None) -> Iterator[Format]:
    return (Format(source, f"{parent}.{name}".lstrip(".")) for name, source in sources.items() if source is not None)


def _json(schema: object) -> Source | None:
    return None if schema is None else Source.json_schema(schema)


def _regex(pattern: str | None) -> Source | None:
    return None if pattern is None else Source("regex", pattern)


def _ebnf(grammar: str | None) -> Source | None:
    return None if grammar is None else Source("ebnf", grammar)


def _choices(choices: list[str] | None) -> Source | None:
    return None if choices is None else Source.choices(choices)


def _structural_tag(document: object) -> StructuralTag:
    return StructuralTag(json.dumps(document))
