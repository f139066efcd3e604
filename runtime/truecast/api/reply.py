"""The interface that each dialect's reply implements, and the parts that all dialects write alike."""

import time
from collections.abc import Sequence
from enum import Enum, auto
from typing import Any, Protocol

import orjson
from starlette.responses import Response

from truecast.generation.events import Answer, Delta, TokenLogprob
from truecast.generation.plan import Plan
from truecast.protocol.errors import RequestError
from truecast.protocol.http import error_body

Json = dict[str, Any]


class ResponseContext:
    """The parts of a reply that are known before its first token."""

    def __init__(self, model: str, revision: str, plans: Sequence[Plan], spellings: Sequence[bytes]) -> None:
        self.model = model
        self.revision = revision
        self.created = int(time.time())
        self._request, self._guide = plans[0].request, plans[0].guide
        self._plans = plans
        self.spellings = spellings
        self.choices = len(plans) * self._request.choices_per_prompt
        self.prompt_tokens = sum(len(plan.prompt) for plan in plans)

    def plan(self, choice: int) -> Plan:
        return self._plans[choice // self._request.choices_per_prompt]

    def cached_tokens(self, answers: list[Answer]) -> int:
        """The total over the prompts. A prompt's choices may reuse each other's work, so their lowest count is used."""
        size = self._request.choices_per_prompt
        return sum(min(each.cached_tokens for each in answers[at : at + size]) for at in range(0, len(answers), size))

    @property
    def constraint_fields(self) -> Json:
        """The fields that say which declared schema applies, and what the grammar does not enforce."""
        guide, tools, content = self._guide, self._request.tool_settings, self._request.format
        others = {
            "ignored_keywords": tools.ignored + (guide.ignored if guide else ()),
            "ignored_tools": tools.hosted,
            "ignored_content": self._request.left_out,
            "schema_digest": content and content.digest,
        }
        checked = {"checked_keywords": guide.checked} if guide else {}
        return checked | {name: value for name, value in others.items() if value}


class StreamedUsage(Enum):
    NEVER = auto()
    AT_THE_END = auto()
    ALWAYS = auto()


class Reply(Protocol):
    """`whole` returns the body of a non-streaming reply. The other methods return server-sent events."""

    size: int
    """How many bytes of the request it keeps, to repeat them."""

    def whole(self, answers: list[Answer]) -> Json: ...

    def opening(self) -> bytes: ...

    def progress(self, choice: int, event: Delta | Answer) -> bytes: ...

    def closing(self, answers: list[Answer]) -> bytes: ...

    def failure(self, error: RequestError) -> bytes: ...


def answer_fields(answer: Answer) -> Json:
    """Truecast's own fields of a finished answer."""
    fields: Json = {"force_closed": answer.force_closed}
    if answer.overridden_fields is not None:
        fields |= {"overridden_fields": answer.overridden_fields, "samples": answer.samples}
    if answer.dropped_keys:
        fields["dropped_keys"] = answer.dropped_keys
    if answer.field_confidence is not None:
        fields["field_confidence"] = answer.field_confidence
    if answer.quotes is not None:
        fields["quotes"] = {pointer: span._asdict() for pointer, span in answer.quotes.items()}
    return fields


def logprob_object(token: TokenLogprob) -> Json:
    likeliest = [_logprob_fields(*each) for each in token.likeliest]
    return _logprob_fields(token.spelling, token.logprob) | {"top_logprobs": likeliest}


def _logprob_fields(spelling: bytes, logprob: float) -> Json:
    return {"token": token_text(spelling), "logprob": logprob, "bytes": list(spelling)}


def token_text(spelling: bytes) -> str:
    """A token may hold only part of a character."""
    return spelling.decode(errors="backslashreplace")


def characters_in(spelling: bytes) -> int:
    """A character begins with each byte that does not continue one."""
    return sum(byte & 0xC0 != 0x80 for byte in spelling)


def data_event(payload: Json) -> bytes:
    return b"data: %b\n\n" % orjson.dumps(payload)


def named_event(name: str, payload: Json) -> bytes:
    return b"event: %b\n%b" % (name.encode(), data_event(payload))


def json_response(body: Json, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(orjson.dumps(body), status, headers, media_type="application/json")


def error_response(error: RequestError, path: str) -> Response:
    return json_response(error_body(error, path), error.status, error.headers)
