"""Converts the items of a request's `input` to a conversation."""

from dataclasses import replace
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from truecast.api.fields.base import JsonText, Lenient
from truecast.api.fields.content import Content, ResultContent, Text, images_in, joined, message_of
from truecast.api.fields.tools import FlatTool, full_name, text_arguments
from truecast.api.responses.built_in import NOTHING, as_plain_item
from truecast.api.responses.items import ReasoningItem, unsealed
from truecast.generation.limits import MAX_TOOLS
from truecast.generation.request import Call, Conversation, Message

STATELESS = "the server stores nothing; send the whole history in input, and set store to false"


class MessageItem(Lenient):
    type: Literal["message"]
    role: Literal["system", "developer", "user", "assistant"]
    content: Content


class _ReasoningItem(Lenient):
    type: Literal["reasoning"]
    content: Text = []
    summary: Text = []
    encrypted_content: str = ""

    @property
    def text(self) -> str:
        return joined(self.content) or unsealed(self.encrypted_content) or joined(self.summary)


class _CallItem(Lenient):
    type: Literal["function_call", "custom_tool_call"]
    call_id: str
    name: str
    namespace: str | None = None
    arguments: JsonText = "{}"
    input: str = ""
    own_output: ResultContent | None = None

    @property
    def call(self) -> Call:
        arguments = self.arguments if self.type == "function_call" else text_arguments(self.input)
        return Call(self.call_id, full_name(self.namespace, self.name), arguments)


class ResultItem(Lenient):
    type: Literal["function_call_output", "custom_tool_call_output"]
    call_id: str = ""
    output: ResultContent
    found_tools: list[FlatTool] = Field(default_factory=list, max_length=MAX_TOOLS, fail_fast=True)
    """Those that a search for tools returned, which the model may call from then on."""


class ToolsItem(Lenient):
    """Tools that are listed in the input, as if they were in `tools`."""

    type: Literal["additional_tools"]
    tools: list[FlatTool] = Field(max_length=MAX_TOOLS, fail_fast=True)


def _typed(item: object) -> object:
    match item:
        case str():
            return {"type": "message", "role": "user", "content": item}
        case {"type": "item_reference", "id": str(name)} if name.startswith(ReasoningItem.id_prefix):
            return NOTHING  # the conversation is whole without its past thinking
        case {"type": "item_reference"}:
            raise ValueError(f"{STATELESS} (in Vercel's AI SDK, providerOptions: {{ openai: {{ store: false }} }})")
        case dict():
            return as_plain_item(item | {"type": item.get("type") or "message"})
    return item


Item = Annotated[
    MessageItem | _ReasoningItem | _CallItem | ResultItem | ToolsItem,
    Field(discriminator="type"),
    BeforeValidator(_typed),
]


def conversation(instructions: str | None, items: list[Item]) -> Conversation:
    """The messages of `items`. An assistant turn's thinking, text and calls are separate items, which are merged."""
    messages = [Message("system", instructions)] if instructions else []
    for item in items:
        turn = messages[-1] if messages and messages[-1].role == "assistant" else None
        match item:
            case ResultItem():
                messages.append(message_of("tool", item.output, tool_call_id=item.call_id))
            case _ReasoningItem():
                messages += [Message("assistant", "", reasoning=text) for text in [item.text] if text]
            case _CallItem() if turn:
                messages[-1] = replace(turn, calls=(*turn.calls, item.call))
            case _CallItem():
                messages.append(Message("assistant", "", (item.call,)))
            case MessageItem(role="assistant") if turn and not turn.content and not images_in(item.content):
                messages[-1] = replace(turn, content=joined(item.content))
            case MessageItem():
                role = "system" if item.role == "developer" else item.role
                messages.append(message_of(role, item.content))
        if isinstance(item, _CallItem) and item.own_output is not None:
            messages.append(message_of("tool", item.own_output, tool_call_id=item.call_id))
    return tuple(messages)
