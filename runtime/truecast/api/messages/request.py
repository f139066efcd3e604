"""A request to the Messages API."""

from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator, Field, Tag

from truecast.api.fields.base import Tolerant, few_parts
from truecast.api.fields.common import RequestBody, StopStrings, TokenLimit
from truecast.api.fields.content import leaving_out_old_files
from truecast.api.fields.formats import ResponseFormat
from truecast.api.fields.thinking import Effort, ThinkingFields
from truecast.api.fields.tools import Function, Hosted, Parameters, ToolFields, by_type
from truecast.api.messages.history import Parts, Turn, conversation, readable_blocks
from truecast.api.messages.reply import MessageReply
from truecast.api.reply import Reply, ResponseContext
from truecast.generation.constraint.spec import Format
from truecast.generation.limits import MAX_MESSAGES, MAX_TOOLS
from truecast.generation.request import Conversation, PromptOptions, Thinking, ToolSettings, UserText
from truecast.protocol.errors import RequestError


class _Tool(Function):
    type: Literal["custom"] = "custom"
    parameters: Parameters = Field(alias="input_schema")


_AnyTool = Annotated[Annotated[_Tool, Tag("custom")] | Annotated[Hosted, Tag("hosted")], by_type("custom")]


class _ToolChoice(Tolerant):
    type: Literal["auto", "any", "tool", "none"] = "auto"
    name: str = ""
    disable_parallel_tool_use: bool = False


class _OutputConfig(Tolerant):
    format: ResponseFormat | None = None
    effort: Effort | None = None


class MessagesBody(RequestBody, ToolFields, ThinkingFields):
    ignored = RequestBody.ignored | {"cache_control", "context_management", "speed"}
    unsupported: ClassVar = RequestBody.unsupported | {
        "mcp_servers": (([],), "this server calls no MCP servers; list their tools in tools"),
        "container": ((), "this server runs no code"),
    }
    system: Parts = []
    messages: Annotated[
        list[Turn],
        Field(min_length=1, max_length=MAX_MESSAGES, fail_fast=True),
        leaving_out_old_files(readable_blocks),
        BeforeValidator(few_parts),
    ]
    max_tokens: TokenLimit = None
    stop_sequences: StopStrings = []
    tools: list[_AnyTool] = Field(default_factory=list, max_length=MAX_TOOLS, fail_fast=True)
    tool_choice: _ToolChoice = _ToolChoice()
    output_config: _OutputConfig = _OutputConfig()
    output_format: ResponseFormat | None = None
    n: Literal[1] = 1

    def formats(self) -> Iterator[Format]:
        for param, given in (
            ("output_config.format", self.output_config.format),
            ("output_format", self.output_format),
        ):
            yield from given.formats(param) if given else ()
        yield from super().formats()

    def prompts(self) -> tuple[Conversation]:
        if not (messages := conversation(self.system, self.messages)):
            raise RequestError("messages: they have no content", "messages")
        return (messages,)

    def user_texts(self) -> Iterator[UserText]:
        for at, turn in enumerate(self.messages):
            yield from turn.user_texts(at)

    def message_count(self) -> int:
        return len(self.messages)

    def prompt_options(self) -> PromptOptions:
        """A last message of the assistant's text is the beginning of the answer."""
        last = self.messages[-1]
        continues = last.role == "assistant" and {block.type for block in last.content} == {"text"}
        return PromptOptions(continues=continues, variables=self.template_variables())

    def stop_strings(self) -> tuple[str, ...]:
        return tuple(self.stop_sequences or self.stop)

    def token_limit(self) -> int | None:
        return self.max_tokens

    def tool_settings(self) -> ToolSettings:
        choice = self.tool_choice
        named = {"type": "function", "name": choice.name}
        return self.settings_for(named if choice.type == "tool" else choice.type, not choice.disable_parallel_tool_use)

    def thinking(self) -> Thinking:
        return self.requested_thinking(self.output_config.effort)

    def reply(self, context: ResponseContext) -> Reply:
        return MessageReply(context)
