"""A request to the Responses API."""

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field

from truecast.answers.limits import MAX_MESSAGES, MAX_TOOLS
from truecast.answers.question import Question
from truecast.answers.shape.parts import Format
from truecast.api.fields.base import Strict, one_or_many
from truecast.api.fields.common import Request, TokenLimit
from truecast.api.fields.formats import ResponseFormat
from truecast.api.fields.thinking import ThinkingFields
from truecast.api.fields.tools import FlatTool, ToolFields, only_functions
from truecast.api.reply import Occasion, Reply
from truecast.api.responses.history import STATELESS, Item, conversation
from truecast.api.responses.reply import ResponseReply

_ECHOED = {"instructions", "max_output_tokens", "metadata", "parallel_tool_calls", "temperature", "top_p"}


class _TextSettings(Strict):
    harmless = frozenset({"verbosity"})
    format: ResponseFormat | None = None


class ResponseRequest(Request, ToolFields, ThinkingFields):
    harmless = Request.harmless | {"include", "max_tool_calls"}  # both are about tools that OpenAI runs itself
    unsupported: ClassVar = Request.unsupported | {
        "previous_response_id": ((), STATELESS),
        "conversation": ((), STATELESS),
        "prompt": ((), STATELESS),
        "background": ((False,), STATELESS),
        "truncation": (("disabled",), "the server never drops a part of the input"),
    }
    input: Annotated[list[Item], Field(min_length=1, max_length=MAX_MESSAGES), BeforeValidator(one_or_many)]
    instructions: str | None = None
    text: _TextSettings = _TextSettings()
    tools: list[Annotated[FlatTool, BeforeValidator(only_functions)]] = Field(default=[], max_length=MAX_TOOLS)
    max_output_tokens: TokenLimit = None
    metadata: dict[str, Any] = {}
    n: Literal[1] = 1

    def formats(self) -> Iterator[Format]:
        if self.text.format:
            yield from self.text.format.formats("text.format")
        yield from super().formats()

    def question(self) -> Question:
        messages = conversation(self.instructions, self.input)
        return self._question((messages,), self.max_output_tokens, self.toolbox(self.tools), self.thinking())

    def reply(self, occasion: Occasion) -> Reply:
        return ResponseReply(occasion, self.model_dump(include={*_ECHOED, "tools", "tool_choice"}))
