"""OutputSpec and its parts. All are hashable, so that an OutputSpec can be the cache key of its grammar."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from truecast.constraints.options import JsonStyle
from truecast.constraints.schema.extensions.quote import Quote
from truecast.constraints.source import Source
from truecast.generation.family.syntax import CallSyntax, TurnSyntax

TEXT_ARGUMENT = "input"
"""A tool that takes free text is shown to the model as a function with this one argument."""

JSON_STARTS = "{["
"""A message that begins with one of these is the answer, although it opens like a preamble."""

ANY_OBJECT = Source.json_schema({"type": "object"})


@dataclass(frozen=True, slots=True)
class StructuralTag:
    text: str
    """XGrammar's description of text with constrained parts, as JSON."""


@dataclass(frozen=True, slots=True)
class Format:
    """The constraint on an answer's content."""

    source: Source | StructuralTag
    param: str
    """The request field that the constraint came from. Errors name it."""

    declared: bool = False
    description: str | None = field(default=None, compare=False, repr=False)
    digest: str | None = field(default=None, compare=False, repr=False)
    """Only a declared schema has one."""

    @property
    def is_json(self) -> bool:
        return isinstance(self.source, Source) and self.source.kind == "json_schema"


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    parameters: Source
    param: str
    description: str | None = field(default=None, compare=False, repr=False)
    strict: bool = True
    """If not, the keywords of `parameters` that cannot be understood are ignored, and do not fail the request."""

    text_format: Source | None = None
    """The regex or the grammar that the argument TEXT_ARGUMENT must match."""

    @property
    def size(self) -> int:
        return len(self.parameters.text) + len(self.description or "") + len((self.text_format or ANY_OBJECT).text)


@dataclass(frozen=True, slots=True)
class Calls:
    tools: tuple[Tool, ...]
    syntax: CallSyntax
    required: bool
    parallel: bool


def may_quote(content: Format | None, tools: tuple[Tool, ...]) -> bool:
    schemas = [tool.parameters for tool in tools]
    if content:  # a structural tag holds schemas
        source = content.source
        schemas.append(source if isinstance(source, Source) else Source("json_schema", source.text))
    return any(map(Quote.may_be_in, schemas))


class GrammarSettings(NamedTuple):
    content: JsonStyle = JsonStyle()
    arguments: JsonStyle = JsonStyle(key_order="any")
    has_llguidance: bool = True
    """Whether the engine can use llguidance. Every engine can use XGrammar."""

    leading_space: bool = False
    """Whether the model is used to beginning with a space, which is no part of its answer."""


@dataclass(frozen=True, slots=True)
class OutputSpec:
    """What the model may generate: optional thinking, then content or calls.

    Content without a format is prose, which calls may follow.
    """

    format: Format | None = None
    calls: Calls | None = None
    thinking: bool = False
    settings: GrammarSettings = GrammarSettings()  # noqa: RUF009
    turn: TurnSyntax = TurnSyntax()  # noqa: RUF009
    thinking_is_optional: bool = False
    """Whether the model opens the thinking itself, if it wants to. Otherwise the prompt has opened it."""

    is_continued: bool = False
    """Whether the prompt ends within the prose."""

    @property
    def tells_thinking_apart(self) -> bool:
        """Whether the start of the text shows if it is thinking. A regex or a grammar may match the same markup."""
        return self.format is None or self.format.is_json

    @property
    def constrained(self) -> bool:
        return self.format is not None or self.calls is not None

    @property
    def allows_prose(self) -> bool:
        return self.format is None and not (self.calls and self.calls.required)

    @property
    def preamble_is_thinking(self) -> bool:
        """It is so where the content has no place for prose."""
        return self.tells_thinking_apart and not self.allows_prose

    @property
    def may_quote(self) -> bool:
        return may_quote(self.format, self.calls.tools if self.calls else ())

    @property
    def size(self) -> int:
        """The approximate size in bytes."""
        tools = self.calls.tools if self.calls else ()
        texts = [self.format.source.text, self.format.description or ""] if self.format else []
        return sum(map(len, texts)) + sum(tool.size for tool in tools)

    def with_parameters(self, schemas: Mapping[str, str]) -> "OutputSpec":
        """Give the tools of these names these schemas."""
        if not schemas or self.calls is None:
            return self
        tools = (
            replace(each, parameters=Source("json_schema", schemas[each.name])) if each.name in schemas else each
            for each in self.calls.tools
        )
        return replace(self, calls=replace(self.calls, tools=tuple(tools)))
