"""A request to the Responses API."""

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from truecast.api.fields.base import Tolerant, few_parts, one_or_many
from truecast.api.fields.common import RequestBody, TokenLimit, TopLogprobs
from truecast.api.fields.content import leaving_out_old_files
from truecast.api.fields.formats import ResponseFormat
from truecast.api.fields.thinking import ThinkingFields
from truecast.api.fields.tools import FlatTool, ToolFields
from truecast.api.reply import Reply, ResponseContext
from truecast.api.responses.history import STATELESS, Item, MessageItem, ResultItem, ToolsItem, conversation
from truecast.api.responses.reply import ResponseReply
from truecast.generation.constraint.spec import Format
from truecast.generation.limits import MAX_MESSAGES, MAX_TOOLS
from truecast.generation.request import Conversation, PromptOptions, Thinking, ToolSettings, UserText
from truecast.protocol.errors import RequestError

_ECHOED = {"instructions", "max_output_tokens", "metadata", "parallel_tool_calls", "temperature", "top_p"}
_LOGPROBS = "message.output_text.logprobs"
_ENCRYPTED_REASONING = "reasoning.encrypted_content"


def _includable(name: str) -> str:
    """There is nothing to include about hosted tools or images, since no response holds any."""
    if (
        name not in (_ENCRYPTED_REASONING, _LOGPROBS)
        and not name.partition(".")[0].endswith(("_call", "_call_output"))
        and "image" not in name
    ):
        raise ValueError(f"this server cannot return {name[:64]}")
    return name


class _TextSettings(Tolerant):
    ignored = frozenset({"verbosity"})
    format: ResponseFormat | None = None


class ResponsesBody(RequestBody, ToolFields, ThinkingFields):
    ignored = RequestBody.ignored | {"max_tool_calls"}  # it is about the tools that OpenAI runs itself
    unsupported: ClassVar = RequestBody.unsupported | {
        "previous_response_id": ((), STATELESS),
        "conversation": ((), STATELESS),
        "prompt": ((), STATELESS),
        "background": ((False,), STATELESS),
        "truncation": (("disabled",), "the server never drops a part of the input"),
    }
    input: Annotated[
        list[Item],
        Field(min_length=1, max_length=MAX_MESSAGES, fail_fast=True),
        leaving_out_old_files(),
        BeforeValidator(few_parts),
        BeforeValidator(one_or_many),
    ]
    instructions: str | None = None
    text: _TextSettings = _TextSettings()
    tools: list[FlatTool] = Field(default_factory=list, max_length=MAX_TOOLS, fail_fast=True)
    include: Annotated[list[Annotated[str, AfterValidator(_includable)]], Field(fail_fast=True)] = []
    top_logprobs: TopLogprobs = 0
    max_output_tokens: TokenLimit = None
    metadata: dict[str, Any] = {}
    n: Literal[1] = 1

    def formats(self) -> Iterator[Format]:
        if self.text.format:
            yield from self.text.format.formats("text.format")
        yield from super().formats()

    def prompts(self) -> tuple[Conversation]:
        if not (messages := conversation(self.instructions, self.input)):
            raise RequestError("input: it has no message", "input")
        return (messages,)

    def user_texts(self) -> Iterator[UserText]:
        for at, item in enumerate(self.input):
            if isinstance(item, MessageItem) and item.role == "user":
                yield from (UserText(at, index, part.text) for index, part in enumerate(item.content))
            elif isinstance(item, ResultItem):
                yield from (UserText(at, index, part.text, "tool") for index, part in enumerate(item.output))

    def message_count(self) -> int:
        return len(self.input)

    def prompt_options(self) -> PromptOptions:
        return PromptOptions(variables=self.template_variables())

    def token_limit(self) -> int | None:
        return self.max_output_tokens

    def wanted_logprobs(self) -> int | None:
        return self.top_logprobs if self.top_logprobs or _LOGPROBS in self.include else None

    def given_tools(self) -> Iterator[tuple[str, Any]]:
        yield from super().given_tools()
        for at, item in enumerate(self.input):
            if isinstance(item, ToolsItem):
                yield from ((f"input[{at}].tools[{index}]", tool) for index, tool in enumerate(item.tools))

    def found_tools(self) -> Iterator[tuple[str, Any]]:
        for at, item in enumerate(self.input):
            if isinstance(item, ResultItem):
                yield from ((f"input[{at}].tools[{index}]", tool) for index, tool in enumerate(item.found_tools))

    def tool_settings(self) -> ToolSettings:
        return self.settings_for(self.tool_choice, self.parallel_tool_calls)

    def thinking(self) -> Thinking:
        return self.requested_thinking()

    def reply(self, context: ResponseContext) -> Reply:
        settings = self.model_dump(include={*_ECHOED, "tools", "tool_choice"})
        return ResponseReply(context, settings, self.listed_tools, seals_reasoning=_ENCRYPTED_REASONING in self.include)
