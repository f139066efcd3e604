"""Sends requests to the three endpoints, streamed or not, and parses every reply into one form."""

import json
from dataclasses import dataclass, field

import httpx

CHAT, COMPLETIONS, RESPONSES = "/v1/chat/completions", "/v1/completions", "/v1/responses"
_PROMPTS = {
    CHAT: {"messages": [{"role": "user", "content": "Hello"}]},
    COMPLETIONS: {"prompt": "Hello"},
    RESPONSES: {"input": "Hello"},
}
# The client is shared, because creating one loads every CA certificate.
client = httpx.Client(
    timeout=280, limits=httpx.Limits(max_connections=None), headers={"content-type": "application/json"}
)


@dataclass
class ParsedReply:
    content: str = ""
    reasoning: str = ""
    calls: list = field(default_factory=list)
    """A [name, arguments] pair for each call."""

    finish: str | None = None
    force_closed: bool = False
    overridden_fields: list | None = field(default=None, compare=False)
    tokens: int | None = None
    error: dict | None = None


def body(path=CHAT, **fields):
    return {"model": "orders", **_PROMPTS[path], **fields}


def post(server, path=CHAT, headers=None, **fields):
    return client.post(server.url + path, content=json.dumps(body(path, **fields)), headers=headers)


def refusal(response, status=400):
    assert response.status_code == status, response.text
    error = response.json()["error"]
    assert {"message", "type", "param", "code"} <= error.keys()
    return error


def events(response):
    assert response.headers["content-type"] == "text/event-stream", response.text
    lines = [line.removeprefix("data: ") for line in response.text.split("\n") if line.startswith("data: ")]
    return [json.loads(line) for line in lines if line != "[DONE]"]


def tool(name, parameters, **fields):
    return {"type": "function", "function": {"name": name, "parameters": parameters, **fields}}


def json_format(schema):
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}


def ask(server, path=CHAT, stream=False, **fields):
    return read(send(server, path, stream, **fields))


def send(server, path, stream, **fields):
    """`fields` use the names of chat completions, and are translated for the Responses API."""
    fields = _for_responses(fields) if path == RESPONSES else fields | {"stream_options": {"include_usage": True}}
    return post(server, path, stream=stream, **fields)


def read(response):
    assert response.status_code == 200, response.text
    streamed = response.headers["content-type"] == "text/event-stream"
    if response.url.path == RESPONSES:
        return _read_response_events(events(response)) if streamed else _read_response(response.json())
    return _read_choices(events(response) if streamed else [response.json()])


def _for_responses(fields):
    fields["max_output_tokens"] = fields.pop("max_tokens", None)
    if constraint := fields.pop("response_format", None):
        fields["text"] = {"format": _flat(constraint, "json_schema")}
    if isinstance(fields.get("tool_choice"), dict):
        fields["tool_choice"] = _flat(fields["tool_choice"], "function")
    return fields | {"tools": [_flat(each, "function") for each in fields.get("tools", ())]}


def _flat(nested, key):
    return {name: value for name, value in nested.items() if name != key} | nested.get(key, {})


def _read_choices(chunks):
    result = ParsedReply()
    for chunk in chunks:
        result.error = chunk.get("error")
        result.tokens = chunk.get("usage", {}).get("completion_tokens")
        for choice in chunk.get("choices", ()):
            message = choice.get("message") or choice.get("delta") or {"content": choice.get("text")}
            result.content += message.get("content") or ""
            result.reasoning += message.get("reasoning_content", "")
            result.finish, result.force_closed = choice["finish_reason"], choice.get("force_closed", False)
            result.overridden_fields = choice.get("overridden_fields")
            for call in message.get("tool_calls", ()):
                if "id" in call:
                    result.calls.append([call["function"]["name"], ""])
                result.calls[call.get("index", -1)][1] += call["function"]["arguments"]
    return result


def _read_response(response):
    result = ParsedReply(force_closed=response.get("force_closed", False), error=response["error"])
    result.overridden_fields = response.get("overridden_fields")
    for item in response["output"]:
        if item["type"] == "function_call":
            result.calls.append([item["name"], item["arguments"]])
        elif item["type"] == "reasoning":
            result.reasoning += item["content"][0]["text"]
        else:
            result.content += item["content"][0]["text"]
    result.finish = {"incomplete": "length", "completed": "tool_calls" if result.calls else "stop"}.get(
        response["status"]
    )
    result.tokens = (response["usage"] or {}).get("output_tokens")
    return result


def _read_response_events(stream):
    def joined(kind):
        return "".join(event["delta"] for event in stream if event["type"] == f"response.{kind}.delta")

    result = _read_response(stream[-1]["response"])
    assert [event["sequence_number"] for event in stream] == list(range(len(stream)))
    assert (joined("output_text"), joined("reasoning_text")) == (result.content, result.reasoning)
    assert joined("function_call_arguments") == "".join(arguments for _, arguments in result.calls)
    return result
