"""Rewrites the items of OpenAI's built-in tools, such as its shell, as the items of a function.

A conversation that was begun with another provider has them, and the model needs to know what was done in it.
"""

import json
from typing import Any

from truecast.api.fields.content import as_text, left_out
from truecast.api.fields.tools import full_name

Json = dict[str, Any]

NOTHING = {"type": "reasoning"}
"""An item that adds nothing to the conversation."""

_BOOKKEEPING = frozenset({"type", "id", "call_id", "status", "execution", "caller", "created_by", "fingerprint"})


def as_plain_item(item: Json) -> Json:
    """An item of an unknown type is returned as it is."""
    match item:
        case {"type": "function_call" | "function_call_output" | "custom_tool_call" | "custom_tool_call_output"}:
            return item
        case {"type": "mcp_call", "name": str(name), "server_label": str(server)}:
            result = f"Error: {as_text(item['error'])}" if item.get("error") else as_text(item.get("output") or "")
            return _call(item, full_name(server, name), item.get("arguments") or {}, result)
        case {"type": "code_interpreter_call"}:
            return _call(item, "code_interpreter", {"code": item.get("code")}, as_text(item.get("outputs") or ""))
        case {"type": "file_search_call", "results": [_, *_] as results}:
            return _call(item, "file_search", {"queries": item.get("queries")}, as_text(results))
        case {"type": "image_generation_call"}:
            return _call(item, "image_generation", {"prompt": item.get("revised_prompt")}, left_out("image"))
        case {"type": "web_search_call" | "file_search_call" | "mcp_list_tools" | "reasoning_deadline"}:
            return NOTHING
        case {"type": "mcp_approval_request" | "mcp_approval_response"}:  # a call that was approved follows them
            return NOTHING if item.get("approve", True) else _message("user", "I do not approve that call of a tool.")
        case {"type": "compaction"}:  # it is encrypted
            return _message("system", left_out("summary"))
        case {"type": "current_time_reminder", "current_time": str(time)}:
            return _message("system", f"The time is {time}.")
        case {"type": "tool_search_output", "tools": list(tools)}:
            names = [each.get("name") for each in tools if isinstance(each, dict)]
            return _result(item, as_text({"tools": names})) | {"found_tools": tools}
        case {"type": "computer_call_output", "output": screenshot}:
            return _result(item, screenshot)
        case {"type": str(kind)} if kind.endswith("_output"):
            return _result(item, as_text(item.get("output") or item.get("result") or item.get("status") or ""))
        case {"type": str(kind)} if kind.endswith("_call") or kind == "program":
            others = {name: value for name, value in item.items() if name not in _BOOKKEEPING}
            arguments = item.get("arguments") or item.get("action") or item.get("operation") or others
            return _call(item, kind.removesuffix("_call"), arguments)
    return item


def _call(item: Json, name: str, arguments: object, output: object = None) -> Json:
    """A call that the provider ran holds its own output."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return {"type": "function_call", "call_id": _call_id(item), "name": name, "arguments": text, "own_output": output}


def _result(item: Json, output: object) -> Json:
    return {"type": "function_call_output", "call_id": _call_id(item), "output": output}


def _call_id(item: Json) -> object:
    return item.get("call_id") or item.get("id") or ""


def _message(role: str, content: object) -> Json:
    return {"type": "message", "role": role, "content": content}
