"""The reply of the Responses API, as one JSON body or as a stream of events."""

import itertools
from collections.abc import Iterator, Mapping

import orjson
from pydantic_core import to_json

from truecast.api.fields.tools import ListedTool
from truecast.api.reply import Json, ResponseContext, answer_fields, named_event
from truecast.api.responses.items import (
    CallItem,
    Event,
    Item,
    MessageItem,
    ReasoningItem,
    SealedReasoningItem,
    TextCallItem,
)
from truecast.generation.events import (
    Answer,
    ArgumentsDelta,
    CallStart,
    ContentDelta,
    Delta,
    ReasoningDelta,
    TokenCount,
)
from truecast.protocol.errors import RequestError
from truecast.protocol.http import new_id

_TEXT_EVENT = (
    b'event: response.output_text.delta\ndata: {"item_id":"%b","output_index":%d,"content_index":0,"delta":%b,'
    b'"logprobs":[],"type":"response.output_text.delta","sequence_number":%d}\n\n'
)


class ResponseReply:
    def __init__(
        self, context: ResponseContext, settings: Json, tools: Mapping[str, ListedTool], *, seals_reasoning: bool
    ) -> None:
        """`settings` are the request's fields that the response repeats."""
        self._context = context
        self._tools = tools
        self._reasoning_item = SealedReasoningItem if seals_reasoning else ReasoningItem
        self._items: list[Item] = []
        self._sequence = itertools.count()
        # A schema may hold an integer that is too large for orjson.
        repeated = {name: to_json(value, inf_nan_mode="null") for name, value in settings.items()}
        self.size = sum(map(len, repeated.values()))
        self._response: Json = {
            "id": new_id("resp_"),
            "object": "response",
            "created_at": context.created,
            "model": context.model,
            "system_fingerprint": context.revision,
            "status": "in_progress",
            "error": None,
            "incomplete_details": None,
            "usage": None,
            "store": False,
            **{name: orjson.Fragment(text) for name, text in repeated.items()},
            **context.constraint_fields,
        }

    def whole(self, answers: list[Answer]) -> Json:
        (answer,) = answers
        for event in (*_deltas(answer), answer):
            self._advance(event)
        return self._snapshot()

    def opening(self) -> bytes:
        return self._encode([(name, {"response": self._snapshot()}) for name in ("created", "in_progress")])

    def progress(self, choice: int, event: Delta | Answer) -> bytes:
        last = self._items[-1] if self._items else None
        if type(event) is ContentDelta and not event.logprobs and type(last) is MessageItem:  # the most common event
            last.deltas.append(event.text)
            return _TEXT_EVENT % (last.id.encode(), last.index, orjson.dumps(event.text), next(self._sequence))
        return self._encode(self._advance(event))

    def closing(self, answers: list[Answer]) -> bytes:
        return self._encode([(self._response["status"], {"response": self._snapshot()})])

    def failure(self, error: RequestError) -> bytes:
        body = error.body
        self._response |= {"status": "failed", "error": {"code": "server_error", "message": body["error"]["message"]}}
        # Send both forms: OpenAI documents flat error fields, but its client raises only on nested ones.
        event = self._event("error", body["error"] | body)
        return event + self._encode([("failed", {"response": self._snapshot()})])

    def _advance(self, event: Delta | Answer) -> list[Event]:
        if isinstance(event, Answer):
            return self._finish(event)
        last, index = self._items[-1] if self._items else None, len(self._items)
        match event:
            case CallStart():
                tool = self._tools[event.name]
                return self._start((TextCallItem if tool.takes_text else CallItem)(index, event.id, tool))
            case ReasoningDelta() if not isinstance(last, ReasoningItem):
                return self._start(self._reasoning_item(index)) + self._items[-1].extend(event.text)
            case ContentDelta():
                message = last if isinstance(last, MessageItem) else MessageItem(index)
                started = [] if message is last else self._start(message)
                return started + message.extend(event.text, event.logprobs or ())
            case TokenCount():
                return []
        return self._items[-1].extend(event.text)

    def _start(self, item: Item) -> list[Event]:
        """Start an item, and finish the previous one if it is a reasoning item.

        Messages and calls stay open until the answer is validated, because clients act on a finished item.
        """
        thinking = self._items[-1] if self._items and isinstance(self._items[-1], ReasoningItem) else None
        self._items.append(item)
        return [*(thinking.finish("completed") if thinking else []), *item.start()]

    def _finish(self, answer: Answer) -> list[Event]:
        events = [] if answer.content or answer.calls else self._start(MessageItem(len(self._items)))
        for item in self._items:
            if item.status == "in_progress":
                events += item.finish("incomplete" if answer.truncated else "completed")
        self._response |= {
            "status": "incomplete" if answer.truncated else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if answer.truncated else None,
            **answer_fields(answer),
            "usage": {
                "input_tokens": self._context.prompt_tokens,
                "input_tokens_details": {
                    "cached_tokens": self._context.cached_tokens([answer]),
                    "cache_write_tokens": 0,
                },
                "output_tokens": answer.tokens,
                "output_tokens_details": {"reasoning_tokens": answer.reasoning_tokens},
                "total_tokens": self._context.prompt_tokens + answer.tokens,
            },
        }
        return events

    def _snapshot(self) -> Json:
        return self._response | {"output": [item.whole() for item in self._items]}

    def _encode(self, events: list[Event]) -> bytes:
        return b"".join(self._event(f"response.{name}", fields) for name, fields in events)

    def _event(self, kind: str, fields: Json) -> bytes:
        payload = {**fields, "type": kind, "sequence_number": next(self._sequence)}
        return named_event(kind, payload)


def _deltas(answer: Answer) -> Iterator[Delta]:
    if answer.reasoning:
        yield ReasoningDelta(answer.reasoning)
    if answer.content:
        yield ContentDelta(answer.content, answer.logprobs)
    for position, call in enumerate(answer.calls):
        yield CallStart(position, call.id, call.name)
        yield ArgumentsDelta(position, call.name, call.arguments)
