"""Converts the content blocks of a request's messages to a conversation."""

import json
from collections.abc import Iterator
from itertools import groupby
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from truecast.api.fields.base import Lenient, one_or_many
from truecast.api.fields.content import Part, images_in, joined
from truecast.generation.limits import MAX_CONTENT_PARTS
from truecast.generation.request import Call, Conversation, Message, UserText

# Claude Code starts its system prompt with this line, which differs in each conversation and would defeat the cache.
_BILLING_LINE = "x-anthropic-billing-header:"


def _typed(block: object) -> object:
    match block:
        case str():
            return {"type": "text", "text": block}
        case {"type": "document", "source": {"type": "text", "data": text}, **others}:
            return {"type": "document", "text": text, "title": others.get("title")}
        case {"type": "document"}:
            raise ValueError("only text and images are supported")
        case {"type": "tool_reference", "tool_name": name}:
            return {"type": "text", "text": name}
    return block


_PARTS = Field(max_length=MAX_CONTENT_PARTS, fail_fast=True)
Parts = Annotated[list[Annotated[Part, BeforeValidator(_typed)]], _PARTS, BeforeValidator(one_or_many)]


class _Thinking(Lenient):
    type: Literal["thinking", "redacted_thinking"]
    thinking: str = ""


class _ToolUse(Lenient):
    type: Literal["tool_use"]
    id: str
    name: str
    input: Any = {}


class _ToolResult(Lenient):
    type: Literal["tool_result"]
    tool_use_id: str
    content: Parts = Field(default_factory=list)
    is_error: bool = False


_Block = Annotated[Part | _Thinking | _ToolUse | _ToolResult, Field(discriminator="type"), BeforeValidator(_typed)]


class Turn(Lenient):
    role: Literal["user", "assistant", "system"]
    content: Annotated[list[_Block], _PARTS, BeforeValidator(one_or_many)]

    def user_texts(self, at: int) -> Iterator[UserText]:
        for index, block in enumerate(self.content if self.role == "user" else ()):
            if isinstance(block, Part):
                yield UserText(at, index, block.text)
            elif isinstance(block, _ToolResult):
                yield UserText(at, index, "\n".join(part.text for part in block.content), "tool")

    def messages(self) -> Iterator[Message]:
        """Each tool result is a message of its own."""
        for is_result, group in groupby(self.content, lambda block: isinstance(block, _ToolResult)):
            blocks = list(group)
            if not is_result:
                yield _message(self.role, blocks)
            for block in blocks:
                if isinstance(block, _ToolResult):
                    text = "Error: " * block.is_error + joined(block.content)
                    yield Message("tool", text, tool_call_id=block.tool_use_id, images=images_in(block.content))


def conversation(system: list[Part], turns: list[Turn]) -> Conversation:
    instructions = joined([block for block in system if not block.text.startswith(_BILLING_LINE)])
    messages = [Message("system", instructions, images=images_in(system))] if instructions else []
    return (*messages, *(message for turn in turns for message in turn.messages()))


def _message(role: Literal["user", "assistant", "system"], blocks: list[_Block]) -> Message:
    uses = (block for block in blocks if isinstance(block, _ToolUse))
    calls = tuple(Call(use.id, use.name, json.dumps(use.input, ensure_ascii=False)) for use in uses)
    reasoning = "\n".join(block.thinking for block in blocks if isinstance(block, _Thinking) and block.thinking)
    parts = [block for block in blocks if isinstance(block, Part)]
    return Message(role, joined(parts), calls, reasoning=reasoning or None, images=images_in(parts))
