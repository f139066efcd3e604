"""The envelope that chat completions and completions share."""

from abc import ABC, abstractmethod
from typing import ClassVar

import orjson

from truecast.answers.errors import RequestError
from truecast.answers.events import Answer, Delta
from truecast.api.reply import Json, Occasion, data_event, error_body, new_id

_DONE = b"data: [DONE]\n\n"


class ChoicesReply(ABC):
    id_prefix: ClassVar[str]
    whole_object: ClassVar[str]
    chunk_object: ClassVar[str]

    def __init__(self, occasion: Occasion, *, streams_usage: bool) -> None:
        self._occasion = occasion
        self._streams_usage = streams_usage
        self._envelope = {"id": new_id(self.id_prefix), "created": occasion.created, "model": occasion.model}
        self._chunk = {**self._envelope, "object": self.chunk_object}
        self._chunk_start = b"data: " + orjson.dumps(self._chunk).removesuffix(b"}") + b',"choices":['

    @abstractmethod
    def _whole_choice(self, answer: Answer) -> Json: ...

    @abstractmethod
    def _streamed_choice(self, delta: Delta | None) -> Json:
        """With None, a choice that adds nothing."""

    def _first_choice(self) -> Json:
        return self._streamed_choice(None)

    def _last_choice(self, answer: Answer) -> Json:
        return self._streamed_choice(None)

    def whole(self, answers: list[Answer]) -> Json:
        choices = [{"index": i, **self._whole_choice(answer), **_ending(answer)} for i, answer in enumerate(answers)]
        fields = {"object": self.whole_object, "choices": choices, "usage": self._usage(answers)}
        return self._envelope | fields | self._occasion.checked_field

    def opening(self) -> bytes:
        choices = ({"index": i, **self._first_choice(), "finish_reason": None} for i in range(self._occasion.choices))
        return b"".join(
            data_event(self._chunk | {"choices": [each]} | self._occasion.checked_field) for each in choices
        )

    def progress(self, choice: int, news: Delta | Answer) -> bytes:
        if isinstance(news, Answer):
            fields = self._last_choice(news) | _ending(news)
        else:
            fields = self._streamed_choice(news)
            fields["finish_reason"] = None
        fields["index"] = choice
        return b"%b%b]}\n\n" % (self._chunk_start, orjson.dumps(fields))

    def closing(self, answers: list[Answer]) -> bytes:
        usage = data_event(self._chunk | {"choices": [], "usage": self._usage(answers)}) if self._streams_usage else b""
        return usage + _DONE

    def failure(self, error: RequestError) -> bytes:
        return data_event(error_body(error)) + _DONE

    def _usage(self, answers: list[Answer]) -> Json:
        read, written = self._occasion.prompt_tokens, sum(answer.tokens for answer in answers)
        return {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
            "completion_tokens_details": {"reasoning_tokens": sum(answer.reasoning_tokens for answer in answers)},
        }


def _ending(answer: Answer) -> Json:
    return {"logprobs": None, "finish_reason": answer.finish_reason, "force_closed": answer.force_closed}
