"""A chat request."""

from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator, Field

from truecast.answers.limits import MAX_MESSAGES, MAX_TOOLS
from truecast.answers.question import Call, Message, Question
from truecast.api.chat.reply import ChatReply
from truecast.api.fields.base import Lenient, Text, joined
from truecast.api.fields.common import Request, TokenLimit
from truecast.api.fields.thinking import ThinkingFields
from truecast.api.fields.tools import NestedTool, ToolFields, only_functions
from truecast.api.reply import Occasion, Reply

_ONLY_TEXT = "only text is supported"
_FINISHED_TURNS = "the model always writes a whole turn of its own"


class _CalledFunction(Lenient):
    name: str
    arguments: str = "{}"


class _PastCall(Lenient):
    id: str = ""
    function: _CalledFunction


class _Message(Lenient):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Text = []
    tool_calls: list[_PastCall] = Field(default=[], max_length=MAX_TOOLS)
    tool_call_id: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None

    def message(self) -> Message:
        return Message(
            role="system" if self.role == "developer" else self.role,
            content=joined(self.content),
            calls=tuple(Call(call.id, call.function.name, call.function.arguments) for call in self.tool_calls),
            answers_call=self.tool_call_id,
            reasoning=self.reasoning_content or self.reasoning,
        )


class ChatRequest(Request, ToolFields, ThinkingFields):
    unsupported: ClassVar = Request.unsupported | {
        "functions": (([],), "use tools"),
        "function_call": ((), "use tool_choice"),
        "modalities": ((["text"],), _ONLY_TEXT),
        "audio": ((), _ONLY_TEXT),
        "add_generation_prompt": ((True,), _FINISHED_TURNS),
        "continue_final_message": ((False,), _FINISHED_TURNS),
    }
    messages: list[_Message] = Field(min_length=1, max_length=MAX_MESSAGES)
    tools: list[Annotated[NestedTool, BeforeValidator(only_functions)]] = Field(default=[], max_length=MAX_TOOLS)
    max_completion_tokens: TokenLimit = None
    max_tokens: TokenLimit = None

    def question(self) -> Question:
        conversation = tuple(message.message() for message in self.messages)
        limit = self.max_completion_tokens or self.max_tokens
        return self._question((conversation,), limit, self.toolbox(self.tools), self.thinking())

    def reply(self, occasion: Occasion) -> Reply:
        return ChatReply(occasion, streams_usage=self.stream_options.include_usage)
