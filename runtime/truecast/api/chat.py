"""/v1/chat/completions: the request body and the reply."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field, model_validator

from truecast.api.choices import ChoicesReply
from truecast.api.fields.base import JsonText, Lenient, few_parts
from truecast.api.fields.common import ChoicesBody, TokenLimit, TopLogprobs
from truecast.api.fields.content import Content, leaving_out_old_files, message_of, or_left_out
from truecast.api.fields.thinking import ThinkingFields
from truecast.api.fields.tools import Function, ListedTool, NestedTool, ToolFields, text_arguments, text_of
from truecast.api.reply import Json, Reply, ResponseContext, StreamedUsage, answer_fields, logprob_object
from truecast.generation.events import (
    Answer,
    ArgumentsDelta,
    CallStart,
    ContentDelta,
    Delta,
    ReasoningDelta,
    TokenLogprob,
)
from truecast.generation.limits import MAX_MESSAGES, MAX_TOOLS
from truecast.generation.request import Call, Conversation, Message, PromptOptions, Thinking, ToolSettings, UserText
from truecast.protocol.errors import RequestError

_ONLY_TEXT = "only text is supported"
_ROLES: dict[str, Any] = {"developer": "system", "function": "tool"}


class _CalledFunction(Lenient):
    name: str
    arguments: Annotated[JsonText, BeforeValidator(lambda v: json.dumps(v) if isinstance(v, dict) else v)] = "{}"


class _PastCall(Lenient):
    id: str = ""
    function: _CalledFunction

    @model_validator(mode="before")
    @classmethod
    def _as_function(cls, given: Any) -> Any:
        match given:
            case {"custom": {"name": name, "input": str(text)}}:
                return given | {"function": {"name": name, "arguments": text_arguments(text)}}
        return given


class _Message(Lenient):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: Content = Field(default_factory=list)
    tool_calls: list[_PastCall] = Field(default_factory=list, max_length=MAX_TOOLS, fail_fast=True)
    function_call: _CalledFunction | None = None
    tool_call_id: str | None = None
    name: Any = None
    reasoning_content: str | None = None
    reasoning: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _with_readable_content(cls, given: Any) -> Any:
        match given:
            case {"content": [{"type": "thinking", "thinking": str(text)}, *rest]}:  # as some clients send it
                return given | {"content": rest, "reasoning": text}
            case {"role": "tool" | "function", "content": list(parts)}:
                return given | {"content": list(map(or_left_out, parts))}
        return given

    def message(self) -> Message:
        calls = [Call(call.id, call.function.name, call.function.arguments) for call in self.tool_calls]
        if self.function_call:
            calls.append(Call("", self.function_call.name, self.function_call.arguments))
        role = _ROLES.get(self.role, self.role)
        reasoning = self.reasoning_content or self.reasoning
        name = self.name if isinstance(self.name, str) else ""
        return message_of(
            role, self.content, calls=tuple(calls), tool_call_id=self.tool_call_id, reasoning=reasoning, name=name
        )


Messages = Annotated[
    list[_Message], Field(max_length=MAX_MESSAGES, fail_fast=True), leaving_out_old_files(), BeforeValidator(few_parts)
]


class ChatBody(ChoicesBody, ToolFields, ThinkingFields):
    unsupported: ClassVar = ChoicesBody.unsupported | {
        "modalities": ((["text"],), _ONLY_TEXT),
        "audio": ((), _ONLY_TEXT),
        "web_search_options": ((), "this server cannot search the web"),
        "chat_template": ((), "a request cannot bring a template; set serving.chatTemplateRef"),
        "documents": (([],), "put them in a message, or in chat_template_kwargs if the template takes them"),
        "add_special_tokens": ((False,), "the chat template adds them"),
    }
    messages: Messages = Field(min_length=1)
    tools: list[NestedTool] = Field(default_factory=list, max_length=MAX_TOOLS, fail_fast=True)
    functions: list[Function] = Field(default_factory=list, max_length=MAX_TOOLS, fail_fast=True)
    function_call: Any = None
    max_completion_tokens: TokenLimit = None
    max_tokens: TokenLimit = None
    logprobs: bool = False
    top_logprobs: TopLogprobs = 0
    continue_final_message: bool = False
    add_generation_prompt: bool | None = None

    def prompts(self) -> tuple[Conversation]:
        return (tuple(message.message() for message in self.messages),)

    def user_texts(self) -> Iterator[UserText]:
        for at, message in enumerate(self.messages):
            if (role := _ROLES.get(message.role, message.role)) in ("user", "tool"):
                yield from (UserText(at, index, part.text, role) for index, part in enumerate(message.content))

    def message_count(self) -> int:
        return len(self.messages)

    def prompt_options(self) -> PromptOptions:
        continues = self.continue_final_message
        ends_in_text = any(last.role == "assistant" and not last.tool_calls for last in self.messages[-1:])
        if continues and (not ends_in_text or self.add_generation_prompt):
            cause = "it needs a last message of the assistant's text, and no add_generation_prompt"
            raise RequestError(f"continue_final_message: {cause}", "continue_final_message")
        opens_turn = continues or self.add_generation_prompt is not False
        variables = self.template_variables()
        return super().prompt_options()._replace(continues=continues, opens_turn=opens_turn, variables=variables)

    def token_limit(self) -> int | None:
        return self.max_completion_tokens or self.max_tokens

    def wanted_logprobs(self) -> int | None:
        return self.top_logprobs if self.logprobs or self.top_logprobs else None

    def given_tools(self) -> Iterable[tuple[str, Any]]:
        return [*super().given_tools(), *((f"functions[{at}]", each) for at, each in enumerate(self.functions))]

    def tool_settings(self) -> ToolSettings:
        choice = self.function_call
        choice = choice | {"type": "function"} if isinstance(choice, dict) else choice or self.tool_choice
        return self.settings_for(choice, self.parallel_tool_calls and not self._is_legacy)

    def thinking(self) -> Thinking:
        return self.requested_thinking()

    def reply(self, context: ResponseContext) -> Reply:
        kind, alternatives = _LegacyReply if self._is_legacy else ChatReply, self.prompt_options().logprobs
        return kind(context, self.stream_options.usage, alternatives, self.listed_tools)

    @property
    def _is_legacy(self) -> bool:
        return bool(self.functions) and not self.tools


class ChatReply(ChoicesReply):
    id_prefix = "chatcmpl-"
    whole_object = "chat.completion"
    chunk_object = "chat.completion.chunk"
    has_one_prompt = True

    def __init__(
        self,
        context: ResponseContext,
        usage: StreamedUsage,
        prompt_alternatives: int | None,
        tools: Mapping[str, ListedTool],
    ) -> None:
        super().__init__(context, usage, prompt_alternatives)
        self._tools = tools

    def _whole_choice(self, answer: Answer) -> Json:
        content = None if answer.calls and not answer.content else answer.content
        message: Json = {"role": "assistant", "content": content, "refusal": None}
        if answer.reasoning:
            message |= _reasoning(answer.reasoning)
        return {"message": message | self._whole_calls(answer.calls) if answer.calls else message}

    def _whole_calls(self, calls: tuple[Call, ...]) -> Json:
        return {"tool_calls": list(map(self._call, calls))}

    def _logprobs(self, choice: int, tokens: tuple[TokenLogprob, ...]) -> Json:
        return {"content": list(map(logprob_object, tokens)), "refusal": None}

    def _first_choice(self) -> Json:
        return {"delta": {"role": "assistant", "content": ""}}

    def _last_choice(self, answer: Answer) -> Json:
        """Repeats our own fields in the delta, since OpenAI's stream helper drops the unknown fields of a choice.

        The input of a tool that takes text comes whole, at the end.
        """
        delta: Json = {name: value for name, value in answer_fields(answer).items() if value and name != "samples"}
        texts = [
            {"index": index, "custom": {"input": text_of(call.arguments)}}
            for index, call in enumerate(answer.calls)
            if self._tools[call.name].takes_text
        ]
        return {"delta": delta | {"tool_calls": texts} if texts else delta}

    def _streamed_choice(self, delta: Delta | None) -> Json:
        match delta:
            case ContentDelta():
                return {"delta": {"content": delta.text}}
            case ReasoningDelta():
                return {"delta": _reasoning(delta.text)}
            case CallStart():
                return self._call_delta(delta.position, self._call(Call(delta.id, delta.name, "")))
            case ArgumentsDelta() if not self._tools[delta.name].takes_text:
                return self._call_delta(delta.position, {"function": {"arguments": delta.text}})
        return {"delta": {}}

    def _call_delta(self, position: int, fields: Json) -> Json:
        return {"delta": {"tool_calls": [{"index": position, **fields}]}}

    def _call(self, call: Call) -> Json:
        if self._tools[call.name].takes_text:
            return {"id": call.id, "type": "custom", "custom": {"name": call.name, "input": text_of(call.arguments)}}
        return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}


class _LegacyReply(ChatReply):
    """The reply to a request with `functions`, which has at most one call."""

    calls_reason = "function_call"

    def _whole_calls(self, calls: tuple[Call, ...]) -> Json:
        return {"function_call": self._call(calls[0])["function"]}

    def _call_delta(self, position: int, fields: Json) -> Json:
        return {"delta": {"function_call": fields["function"]}}


def _reasoning(text: str) -> Json:
    """Clients are divided on the name."""
    return {"reasoning_content": text, "reasoning": text}
