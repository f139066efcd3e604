"""The reply format that chat completions and completions share."""

import asyncio
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import ClassVar

import numpy
import orjson

from truecast.api import prompt_logprobs
from truecast.api.reply import Json, ResponseContext, StreamedUsage, answer_fields, data_event
from truecast.engines.interface import PromptLogprobs
from truecast.generation.events import Answer, ContentDelta, Delta, TokenCount, TokenLogprob
from truecast.protocol.errors import RequestError
from truecast.protocol.http import new_id

_DONE = b"data: [DONE]\n\n"


class ChoicesReply(ABC):
    id_prefix: ClassVar[str]
    whole_object: ClassVar[str]
    chunk_object: ClassVar[str]
    calls_reason: ClassVar[str] = "tool_calls"
    has_one_prompt: ClassVar[bool] = False
    """If so, the fields about the prompt stand beside the choices, and not in each. That is where vLLM has them."""

    size = 0

    def __init__(self, context: ResponseContext, usage: StreamedUsage, prompt_alternatives: int | None) -> None:
        """`prompt_alternatives` is for the field `prompt_logprobs`, which the reply has unless it is None."""
        self._prompt_alternatives = prompt_alternatives
        self._prompt_logprobs: dict[int, list[object]] = {}
        self._writing = asyncio.Lock()  # so that many choices take no more of the event loop than one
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

    async def add_prompt_logprobs(self, choice: int, scores: PromptLogprobs) -> None:
        if self._prompt_alternatives is not None and not (self.has_one_prompt and choice):
            async with self._writing:
                written = await prompt_logprobs.by_token_id(scores, self._prompt_alternatives, self._context.spellings)
            self._prompt_logprobs[choice] = written

    def whole(self, answers: list[Answer]) -> Json:
        choices, beside = [], dict[str, object]()
        for index, answer in enumerate(answers):
            echo = self._context.plan(index).echo
            choice = self._whole_choice(replace(answer, content=echo + answer.content) if echo else answer)
            choice |= self._finish_fields(answer) | self._logprobs_field(index, answer)
            (beside if self.has_one_prompt else choice).update(self._prompt_fields(index))
            choices.append({"index": index} | choice)
        fields = {"object": self.whole_object, "choices": choices, "usage": self._usage(answers)}
        return self._envelope | fields | beside | self._context.constraint_fields

    def opening(self) -> bytes:
        chunk, choices = (
            self._chunk | self._usage_so_far(0) | self._context.constraint_fields,
            range(self._context.choices),
        )
        events = [
            self._event_with(chunk, choice, self._first_choice(), self._prompt_fields(choice)) for choice in choices
        ]
        if self._context.plan(0).request.prompt_options.logprobs is None:
            events += map(self._echo_event, choices)
        return b"".join(events)

    def prompt_event(self, choice: int) -> bytes:
        """What follows the opening once `add_prompt_logprobs` is done."""
        if written := self._prompt_logprobs.pop(choice, None):
            chunk = self._chunk | self._usage_so_far(choice)
            return self._event_with(
                chunk, choice, self._streamed_choice(None), {"prompt_logprobs": written}
            ) + self._echo_event(choice)
        return self._echo_event(choice)

    def _echo_event(self, choice: int) -> bytes:
        plan = self._context.plan(choice)
        return (
            self._event(choice, ContentDelta(plan.echo, None if plan.request.logprobs is None else ()))
            if plan.echo
            else b""
        )

    def _event_with(self, chunk: Json, choice: int, fields: Json, about_prompt: Json) -> bytes:
        beside, within = (about_prompt, {}) if self.has_one_prompt else ({}, about_prompt)
        return data_event(chunk | beside | {"choices": [{"index": choice, **fields, "finish_reason": None, **within}]})

    def _prompt_fields(self, choice: int) -> Json:
        plan, fields = self._context.plan(choice), dict[str, object]()
        if plan.request.returns_token_ids and not (self.has_one_prompt and choice):
            fields["prompt_token_ids"] = orjson.Fragment(
                orjson.dumps(numpy.asarray(plan.prompt), option=orjson.OPT_SERIALIZE_NUMPY)
            )
        if choice in self._prompt_logprobs:
            fields["prompt_logprobs"] = self._prompt_logprobs.pop(choice)
        return fields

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
        fields = {"logprobs": None, "finish_reason": reason, **answer_fields(answer)}
        if self._context.plan(0).request.returns_token_ids:
            fields["token_ids"] = [*answer.thought, *answer.token_ids]
        return fields

    def _logprobs_field(self, choice: int, part: Answer | ContentDelta) -> Json:
        return {} if part.logprobs is None else {"logprobs": self._logprobs(choice, part.logprobs)}

    def _usage_so_far(self, choice: int) -> Json:
        if self._streamed_usage is not StreamedUsage.ALWAYS:
            return {}
        prompt, completion = self._context.prompt_tokens, self._tokens[choice]
        return {
            "usage": {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}
        }
