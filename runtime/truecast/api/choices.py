"""The reply format that chat completions and completions share."""

from abc import ABC, abstractmethod
from typing import ClassVar

import orjson

from truecast.api.reply import Json, ResponseContext, StreamedUsage, answer_fields, data_event
from truecast.generation.events import Answer, ContentDelta, Delta, TokenCount, TokenLogprob
from truecast.protocol.errors import RequestError
from truecast.protocol.http import new_id

_DONE = b"data: [DONE]\n\n"


class ChoicesReply(ABC):
    id_prefix: ClassVar[str]
    whole_object: ClassVar[str]
    chunk_object: ClassVar[str]
    calls_reason: ClassVar[str] = "tool_calls"
    size = 0

    def __init__(self, context: ResponseContext, usage: StreamedUsage) -> None:
        self._context = context
        self._streamed_usage = usage
        self._tokens = [0] * context.choices
        self._envelope = {
            "id": new_id(self.id_prefix),
            "created": context.created,
            "model": context.model,
            "system_fingerprint": context.revision,
        }
        self._chunk = {**self._envelope, "object": self.chunk_object}
        self._content_events: dict[int, list[bytes]] = {}
        """For each choice, the bytes before and after the text of a content event, which is the most common event."""

    @abstractmethod
    def _whole_choice(self, answer: Answer) -> Json: ...

    @abstractmethod
    def _streamed_choice(self, delta: Delta | None) -> Json:
        """The fields of a streamed choice. If `delta` is None, the choice is empty."""

    @abstractmethod
    def _logprobs(self, choice: int, tokens: tuple[TokenLogprob, ...]) -> Json:
        """It is called with each of a choice's tokens once, in their order."""

    def _first_choice(self) -> Json:
        return self._streamed_choice(None)

    def _last_choice(self, answer: Answer) -> Json:
        return self._streamed_choice(None)

    def whole(self, answers: list[Answer]) -> Json:
        choices = [
            {"index": i, **self._whole_choice(answer), **self._finish_fields(answer), **self._logprobs_field(i, answer)}
            for i, answer in enumerate(answers)
        ]
        fields = {"object": self.whole_object, "choices": choices, "usage": self._usage(answers)}
        return self._envelope | fields | self._context.constraint_fields

    def opening(self) -> bytes:
        choices = ({"index": i, **self._first_choice(), "finish_reason": None} for i in range(self._context.choices))
        chunk = self._chunk | self._usage_so_far(0) | self._context.constraint_fields
        return b"".join(data_event(chunk | {"choices": [each]}) for each in choices)

    def progress(self, choice: int, event: Delta | Answer) -> bytes:
        if type(event) is ContentDelta and event.logprobs is None and self._streamed_usage is not StreamedUsage.ALWAYS:
            if choice not in self._content_events:
                self._content_events[choice] = self._event(choice, ContentDelta("\0")).rsplit(b'"\\u0000"', 1)
            return orjson.dumps(event.text).join(self._content_events[choice])
        return self._event(choice, event)

    def _event(self, choice: int, event: Delta | Answer) -> bytes:
        if isinstance(event, TokenCount | Answer):
            self._tokens[choice] = event.tokens
        if isinstance(event, TokenCount):
            return b""
        if isinstance(event, Answer):
            fields = self._last_choice(event) | self._finish_fields(event)
        else:
            fields = self._streamed_choice(event) | {"finish_reason": None}
            fields |= self._logprobs_field(choice, event) if isinstance(event, ContentDelta) else {}
        return data_event(self._chunk | {"choices": [fields | {"index": choice}]} | self._usage_so_far(choice))

    def closing(self, answers: list[Answer]) -> bytes:
        if self._streamed_usage is StreamedUsage.NEVER:
            return _DONE
        return data_event(self._chunk | {"choices": [], "usage": self._usage(answers)}) + _DONE

    def failure(self, error: RequestError) -> bytes:
        return data_event(error.body) + _DONE

    def _usage(self, answers: list[Answer]) -> Json:
        prompt, completion = self._context.prompt_tokens, sum(answer.tokens for answer in answers)
        return {
            "prompt_tokens": prompt,
            "completion_tokens": completion,
            "total_tokens": prompt + completion,
            "prompt_tokens_details": {"cached_tokens": self._context.cached_tokens(answers)},
            "completion_tokens_details": {
                "reasoning_tokens": sum(answer.reasoning_tokens for answer in answers),
                # A step may have gone on past a stop string.
                "accepted_prediction_tokens": sum(min(answer.accepted_drafts, answer.tokens) for answer in answers),
                "rejected_prediction_tokens": sum(answer.rejected_drafts for answer in answers),
            },
        }

    def _finish_fields(self, answer: Answer) -> Json:
        reason = self.calls_reason if answer.finish_reason == "tool_calls" else answer.finish_reason
        return {"logprobs": None, "finish_reason": reason, **answer_fields(answer)}

    def _logprobs_field(self, choice: int, part: Answer | ContentDelta) -> Json:
        return {} if part.logprobs is None else {"logprobs": self._logprobs(choice, part.logprobs)}

    def _usage_so_far(self, choice: int) -> Json:
        if self._streamed_usage is not StreamedUsage.ALWAYS:
            return {}
        prompt, completion = self._context.prompt_tokens, self._tokens[choice]
        return {
            "usage": {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}
        }
