"""The same three requests in each dialect: a small one, one with many tools, and one with an agent's long history."""

import json
from collections.abc import Callable
from typing import NamedTuple

from benchmarks.load import new_text
from tests.support import api
from tests.support.orders import AN_ORDER, ORDER

A_CALL = f'<call name="trade_0">{AN_ORDER}</call>'
# The free engine writes the script whose number is the seed.
_ANSWERING = {"model": "orders", "temperature": 0, "seed": 0}
_CALLING = _ANSWERING | {"seed": 2}
_TOOLS = [{"name": f"trade_{number}", "description": new_text(24), "parameters": ORDER} for number in range(20)]
_TURNS = [(f"call_{number}", new_text(40), new_text(60), new_text(30)) for number in range(25)]
"""Each is a call's id, the user's question, the call's result and the assistant's answer: 100 messages in all."""


class Dialect(NamedTuple):
    path: str
    small: Callable
    with_tools: Callable | None
    long_history: Callable


def _user(text=None):
    return {"role": "user", "content": text or new_text()}


def _chat_turn(call, question, result, answer):
    made = {"id": call, "type": "function", "function": {"name": "trade_0", "arguments": AN_ORDER}}
    calling, returned = {"role": "assistant", "tool_calls": [made]}, {"role": "tool", "tool_call_id": call}
    return [_user(question), calling, returned | {"content": result}, {"role": "assistant", "content": answer}]


def _responses_turn(call, question, result, answer):
    calling = {"type": "function_call", "call_id": call, "name": "trade_0", "arguments": AN_ORDER}
    returned = {"type": "function_call_output", "call_id": call, "output": result}
    return [_user(question), calling, returned, {"role": "assistant", "content": answer}]


def _messages_turn(call, question, result, answer):
    use = {"type": "tool_use", "id": call, "name": "trade_0", "input": json.loads(AN_ORDER)}
    returned = _user([{"type": "tool_result", "tool_use_id": call, "content": result}])
    return [
        _user(question),
        {"role": "assistant", "content": [use]},
        returned,
        {"role": "assistant", "content": answer},
    ]


def _conversational(path, field, turn, constraint, tools):
    history = [message for each in _TURNS for message in turn(*each)]
    return Dialect(
        path,
        small=lambda schema: _ANSWERING | constraint(schema) | {field: [_user()]},
        with_tools=lambda: _CALLING | {"tools": tools, field: [_user()]},
        long_history=lambda: _ANSWERING | constraint(ORDER) | {field: [*history, _user()]},
    )


def _response_format(schema):
    return {"response_format": api.json_format(schema)}


_TRANSCRIPT = "\n".join(text for turn in _TURNS for text in (*turn, AN_ORDER))

DIALECTS = {
    "Chat": _conversational(
        api.CHAT, "messages", _chat_turn, _response_format, [{"type": "function", "function": each} for each in _TOOLS]
    ),
    "Responses": _conversational(
        api.RESPONSES,
        "input",
        _responses_turn,
        lambda schema: {"text": {"format": {"type": "json_schema", "name": "answer", "schema": schema}}},
        [{"type": "function", **each} for each in _TOOLS],
    ),
    "Messages": _conversational(
        "/v1/messages",
        "messages",
        _messages_turn,
        lambda schema: {"output_config": {"format": {"type": "json_schema", "schema": schema}}},
        [{"name": each["name"], "description": each["description"], "input_schema": ORDER} for each in _TOOLS],
    ),
    "Completions": Dialect(
        api.COMPLETIONS,
        small=lambda schema: _ANSWERING | _response_format(schema) | {"prompt": new_text()},
        with_tools=None,
        long_history=lambda: _ANSWERING | _response_format(ORDER) | {"prompt": _TRANSCRIPT + new_text()},
    ),
}
