"""Converts the content blocks of a request's messages to a conversation."""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from truecast.api.fields.base import Lenient, one_or_many
from truecast.api.fields.content import FEW_PARTS, Part, as_text, left_out, message_of, or_left_out, require_readable
from truecast.generation.request import Call, Conversation, Message, UserText

# Claude Code starts its system prompt with this line, which differs in each conversation and would defeat the cache.
_BILLING_LINE = "x-anthropic-billing-header:"


def _typed(block: Any) -> Any:
    """The blocks of Anthropic's own tools become those of the client's, and all that holds text becomes a part."""
    match block:
        case str(text) | {"type": "tool_reference", "tool_name": text} | {"type": "compaction", "content": str(text)}:
            return {"type": "text", "text": text}
        case {"type": "document", "source": {"type": "text", "data": text} | {"type": "content", "content": text}}:
            return _document(text, block.get("title"), block.get("context"))
        case {"type": "search_result", "content": text}:
            return _document(text, block.get("title"), block.get("source"))
        case {"type": "server_tool_use" | "mcp_tool_use"}:
            return block | {"type": "tool_use"}
        case {"type": "mcp_tool_result"}:
            return block | {"type": "tool_result"}
        case {"type": str(kind), "content": result} if kind.endswith("_tool_result"):
            return block | {"type": "tool_result", "content": as_text(result)}
        case {"type": "browser_state"}:
            return {"type": "text", "text": as_text(block)}
        case {"type": "container_upload"}:
            return left_out("file")
        case {"type": "compaction" | "fallback" | "mcp_tool_listing"}:  # these hold nothing that was said
            return {"type": "redacted_thinking"}
    return block


def _document(content: object, *headings: object) -> object:
    texts = [each.get("text") if isinstance(each, dict) else each for each in one_or_many(content)]
    text = "\n".join(each for each in texts if isinstance(each, str))
    return {"type": "document", "text": text, "title": "\n".join(str(each) for each in headings if each)}


def _blocks(content: object, *, are_results: bool = False) -> list[object]:
    """The images of a document follow it. What a tool returned may also come beside its result."""
    blocks = []
    for block in one_or_many(content):
        blocks.append(_typed(block))
        match block:
            case {"type": "document", "source": {"content": list(inner)}}:
                blocks += [each for each in inner if isinstance(each, dict) and each.get("type") == "image"]
            case {"type": "tool_result"}:
                are_results = True
    return list(map(or_left_out, blocks)) if are_results else blocks


def readable_blocks(content: object) -> list[object]:
    """For content that an agent cannot take back. What no model here can read is left out."""
    return _blocks(content, are_results=True)


Parts = Annotated[list[Part], FEW_PARTS, BeforeValidator(_blocks)]
_ResultParts = Annotated[list[Part], FEW_PARTS, BeforeValidator(readable_blocks)]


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
    content: _ResultParts = Field(default_factory=list)
    is_error: bool = False


_Block = Annotated[
    Part | _Thinking | _ToolUse | _ToolResult, Field(discriminator="type"), BeforeValidator(require_readable)
]


class Turn(Lenient):
    role: Literal["user", "assistant", "system"]
    content: Annotated[list[_Block], FEW_PARTS, BeforeValidator(_blocks)]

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
                    result = message_of("tool", block.content, tool_call_id=block.tool_use_id)
                    yield replace(result, content=f"Error: {result.content}") if block.is_error else result


def conversation(system: list[Part], turns: list[Turn]) -> Conversation:
    instructions = message_of("system", [block for block in system if not block.text.startswith(_BILLING_LINE)])
    messages = [instructions] if instructions.content else []
    return (*messages, *(message for turn in turns for message in turn.messages()))


def _message(role: Literal["user", "assistant", "system"], blocks: list[_Block]) -> Message:
    uses = (block for block in blocks if isinstance(block, _ToolUse))
    calls = tuple(Call(use.id, use.name, json.dumps(use.input, ensure_ascii=False)) for use in uses)
    reasoning = "\n".join(block.thinking for block in blocks if isinstance(block, _Thinking) and block.thinking)
    parts = [block for block in blocks if isinstance(block, Part)]
    return message_of(role, parts, calls=calls, reasoning=reasoning or None)
