"""The items of a response's `output`, each with the events that stream it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import ClassVar, Literal

from truecast.api.fields.tools import ListedTool, text_of
from truecast.api.reply import Json, logprob_object
from truecast.generation.events import TokenLogprob
from truecast.protocol.http import new_id

Status = Literal["in_progress", "completed", "incomplete"]
Event = tuple[str, Json]

_SEAL = "truecast:"


class Item(ABC):
    id_prefix: ClassVar[str]

    def __init__(self, index: int) -> None:
        self.id = new_id(self.id_prefix)
        self.status: Status = "in_progress"
        self.index = index
        self.deltas: list[str] = []

    @property
    def text(self) -> str:
        return "".join(self.deltas)

    def whole(self) -> Json:
        return {"id": self.id, "status": self.status, **self._fields()}

    def start(self) -> list[Event]:
        return [("output_item.added", {"output_index": self.index, "item": self.whole()})]

    @abstractmethod
    def extend(self, text: str) -> list[Event]: ...

    def finish(self, status: Status) -> list[Event]:
        self.status = status
        return [*self._last_events(), ("output_item.done", {"output_index": self.index, "item": self.whole()})]

    @abstractmethod
    def _fields(self) -> Json: ...

    @abstractmethod
    def _last_events(self) -> list[Event]: ...

    def _event(self, name: str, /, **fields: object) -> Event:
        return name, {"item_id": self.id, "output_index": self.index, **fields}


class _TextItem(Item):
    """An item with exactly one content part."""

    part_type: ClassVar[str]
    item_fields: ClassVar[Json]

    def start(self) -> list[Event]:
        added = ("output_item.added", {"output_index": self.index, "item": self.whole() | {"content": []}})
        return [added, self._event("content_part.added", content_index=0, part=self._part())]

    def extend(self, text: str) -> list[Event]:
        self.deltas.append(text)
        return [self._event(f"{self.part_type}.delta", content_index=0, delta=text)]

    def _fields(self) -> Json:
        return {**self.item_fields, "content": [self._part()]}

    def _last_events(self) -> list[Event]:
        return [
            self._event(f"{self.part_type}.done", content_index=0, text=self.text),
            self._event("content_part.done", content_index=0, part=self._part()),
        ]

    def _part(self) -> Json:
        return {"type": self.part_type, "text": self.text}


class ReasoningItem(_TextItem):
    id_prefix = "rs_"
    part_type = "reasoning_text"
    item_fields: ClassVar[Json] = {"type": "reasoning", "summary": []}


class SealedReasoningItem(ReasoningItem):
    """It also has its text in `encrypted_content`, which is all that some clients send back. That is no secret."""

    def _fields(self) -> Json:
        return super()._fields() | {"encrypted_content": _SEAL + self.text}


def unsealed(encrypted_content: str) -> str:
    """The thinking, or nothing if another provider wrote this."""
    return encrypted_content.removeprefix(_SEAL) if encrypted_content.startswith(_SEAL) else ""


class MessageItem(_TextItem):
    id_prefix = "msg_"
    part_type = "output_text"
    item_fields: ClassVar[Json] = {"type": "message", "role": "assistant"}

    def __init__(self, index: int) -> None:
        super().__init__(index)
        self._logprobs: list[Json] = []

    def extend(self, text: str, tokens: Iterable[TokenLogprob] = ()) -> list[Event]:
        logprobs = list(map(logprob_object, tokens))
        self._logprobs += logprobs
        return [(name, fields | {"logprobs": logprobs}) for name, fields in super().extend(text)]

    def _last_events(self) -> list[Event]:
        (name, fields), part = super()._last_events()
        return [(name, fields | {"logprobs": self._logprobs}), part]

    def _part(self) -> Json:
        return super()._part() | {"annotations": [], "logprobs": self._logprobs.copy()}


class CallItem(Item):
    id_prefix = "fc_"

    def __init__(self, index: int, call_id: str, tool: ListedTool) -> None:
        super().__init__(index)
        self._name = tool.name
        self._call = {"call_id": call_id, "name": tool.name} | ({"namespace": tool.namespace} if tool.namespace else {})

    def extend(self, text: str) -> list[Event]:
        self.deltas.append(text)
        return [self._event("function_call_arguments.delta", delta=text)]

    def _fields(self) -> Json:
        return {"type": "function_call", **self._call, "arguments": self.text}

    def _last_events(self) -> list[Event]:
        return [self._event("function_call_arguments.done", name=self._name, arguments=self.text)]


class TextCallItem(CallItem):
    """A call of a tool that takes text. Its input comes whole, at the end."""

    id_prefix = "ctc_"

    def extend(self, text: str) -> list[Event]:
        self.deltas.append(text)
        return []

    def _fields(self) -> Json:
        return {"type": "custom_tool_call", **self._call, "input": text_of(self.text)}

    def _last_events(self) -> list[Event]:
        text = text_of(self.text)
        return [
            self._event("custom_tool_call_input.delta", delta=text),
            self._event("custom_tool_call_input.done", input=text),
        ]
