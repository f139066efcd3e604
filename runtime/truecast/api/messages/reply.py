"""The reply of the Messages API, as one JSON body or as a stream of events."""

import json

import orjson

from truecast.api.reply import Json, ResponseContext, answer_fields, named_event
from truecast.generation.events import Answer, ArgumentsDelta, CallStart, ContentDelta, Delta, ReasoningDelta
from truecast.protocol.errors import RequestError
from truecast.protocol.http import new_id

# Clients need a signature to send thinking back. This server reads the thinking itself, and checks none.
_SIGNATURE = "unsigned"
_DELTA_EVENT = b'event: content_block_delta\ndata: {"type":"content_block_delta","index":%d,"delta":%b}\n\n'
_STOP_REASONS = {"stop": "end_turn", "length": "max_tokens", "tool_calls": "tool_use"}


class MessageReply:
    size = 0

    def __init__(self, context: ResponseContext) -> None:
        self._context = context
        self._message = {
            "id": new_id("msg_"),
            "type": "message",
            "role": "assistant",
            "model": context.model,
            "system_fingerprint": context.revision,
        }
        self._index = -1
        self._open_type: str | None = None
        self._held: list[Delta] = []

    def whole(self, answers: list[Answer]) -> Json:
        (answer,) = answers
        blocks = [_thinking(answer.reasoning, _SIGNATURE)] if answer.reasoning else []
        blocks += [_text(answer.content)] if answer.content or not answer.calls else []
        blocks += [_tool_use(call.id, call.name, _input(call.arguments, answer)) for call in answer.calls]
        fields = {"content": blocks, **_ending(answer), "usage": self._usage(answer.tokens, answer.cached_tokens)}
        return self._message | fields | self._context.constraint_fields

    def opening(self) -> bytes:
        fields: Json = {"content": [], "stop_reason": None, "stop_sequence": None, "usage": self._usage(0, 0)}
        return _event("message_start", message=self._message | fields | self._context.constraint_fields)

    def progress(self, choice: int, event: Delta | Answer) -> bytes:
        if type(event) is ContentDelta and self._open_type == "text":  # by far the most common event
            return self._delta(type="text_delta", text=event.text)
        if isinstance(event, Answer):
            empty = self._start(_text("")) if self._open_type in (None, "thinking") else b""
            return empty + b"".join(map(self._events, self._held)) + self._stop()
        # Clients run a tool as soon as its block stops, so the next block waits until the answer is validated.
        if self._held or (isinstance(event, CallStart) and event.position):
            self._held.append(event)
            return b""
        return self._events(event)

    def closing(self, answers: list[Answer]) -> bytes:
        (answer,) = answers
        usage = self._usage(answer.tokens, answer.cached_tokens)
        return _event("message_delta", delta=_ending(answer), usage=usage) + _event("message_stop")

    def failure(self, error: RequestError) -> bytes:
        return named_event("error", error.anthropic_body)

    def _events(self, delta: Delta) -> bytes:
        match delta:
            case CallStart():
                return self._start(_tool_use(delta.id, delta.name, {}))
            case ArgumentsDelta():
                return self._delta(type="input_json_delta", partial_json=delta.text)
            case ReasoningDelta():
                start = b"" if self._open_type == "thinking" else self._start(_thinking("", ""))
                return start + self._delta(type="thinking_delta", thinking=delta.text)
            case ContentDelta():
                start = b"" if self._open_type == "text" else self._start(_text(""))
                return start + self._delta(type="text_delta", text=delta.text)
        return b""

    def _start(self, block: Json) -> bytes:
        stop = self._stop()
        self._index, self._open_type = self._index + 1, block["type"]
        return stop + _event("content_block_start", index=self._index, content_block=block)

    def _delta(self, **delta: str) -> bytes:
        return _DELTA_EVENT % (self._index, orjson.dumps(delta))

    def _stop(self) -> bytes:
        signed = self._delta(type="signature_delta", signature=_SIGNATURE) if self._open_type == "thinking" else b""
        return signed + _event("content_block_stop", index=self._index) if self._open_type else b""

    def _usage(self, output_tokens: int, cached_tokens: int) -> Json:
        return {
            "input_tokens": self._context.prompt_tokens - cached_tokens,
            "cache_creation_input_tokens": 0,
            "cache_read_input_tokens": cached_tokens,
            "output_tokens": output_tokens,
        }


def _thinking(text: str, signature: str) -> Json:
    return {"type": "thinking", "thinking": text, "signature": signature}


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _tool_use(call_id: str, name: str, arguments: object) -> Json:
    return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}


def _input(arguments: str, answer: Answer) -> object:
    """The arguments keep their own spelling. Those that were cut off are not JSON, and become an empty object."""
    if answer.truncated:
        try:
            json.loads(arguments)
        except (ValueError, RecursionError):
            return {}
    return orjson.Fragment(arguments)


def _ending(answer: Answer) -> Json:
    reason = "stop_sequence" if answer.stop_string else _STOP_REASONS[answer.finish_reason]
    return {"stop_reason": reason, "stop_sequence": answer.stop_string, **answer_fields(answer)}


def _event(kind: str, **fields: object) -> bytes:
    return named_event(kind, {"type": kind, **fields})
