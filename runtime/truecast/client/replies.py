"""Reading a server's replies: server-sent events, their chunks, and the answer that they add up to."""

from collections.abc import AsyncIterable, AsyncIterator, Sequence
from dataclasses import dataclass

from pydantic import BaseModel, ValidationError

_QUOTED_BYTES = 200


class Delta(BaseModel):
    content: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None

    @property
    def reasoning_text(self) -> str:
        return self.reasoning_content or self.reasoning or ""


class Choice(BaseModel):
    delta: Delta = Delta()
    finish_reason: str | None = None
    force_closed: bool = False
    field_confidence: dict[str, float] | None = None
    overridden_fields: list[str] | None = None


class CompletionDetails(BaseModel):
    accepted_prediction_tokens: int | None = None


class Usage(BaseModel):
    prompt_tokens: int = 0
    completion_tokens: int = 0
    completion_tokens_details: CompletionDetails | None = None


class ErrorBody(BaseModel):
    message: str
    code: object = None


class Chunk(BaseModel):
    choices: list[Choice] | None = None
    usage: Usage | None = None
    error: ErrorBody | str | None = None
    schema_digest: str | None = None
    checked_keywords: list[str] | None = None
    """Truecast sends this field with every constrained answer, so its presence shows that one was constrained."""

    @property
    def failure(self) -> str | None:
        return self.error.message if isinstance(self.error, ErrorBody) else self.error


class Model(BaseModel):
    id: str
    alias_of: str | None = None


class ModelList(BaseModel):
    data: list[Model]


def error_message(body: bytes) -> str:
    """The message of an OpenAI error body. For any other body, such as a proxy's, it is the start of the text."""
    try:
        return Chunk.model_validate_json(body).failure or quote(body)
    except ValidationError:
        return quote(body)


def error_code(body: bytes) -> str | None:
    try:
        error = Chunk.model_validate_json(body).error
    except ValidationError:
        return None
    return error.code if isinstance(error, ErrorBody) and isinstance(error.code, str) else None


def quote(body: bytes) -> str:
    return " ".join(body[:_QUOTED_BYTES].decode(errors="replace").split())


async def event_data(chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    """Yield the data of each server-sent event.

    Lines are split as bytes, because str.splitlines also splits at U+2028, which an answer may contain.
    """
    unfinished = b""
    data: list[bytes] = []
    async for chunk in chunks:
        *lines, unfinished = (unfinished + chunk).split(b"\n")
        for line in lines:
            if line.startswith(b"data:"):
                data.append(line.removeprefix(b"data:").strip())
            elif data and not line.strip():
                yield b"\n".join(data)
                data = []


@dataclass
class Completion:
    content: str = ""
    reasoning: str = ""
    finish_reason: str | None = None
    force_closed: bool = False
    constrained: bool = False
    """Whether the server reported that it constrained the answer."""

    schema_digest: str | None = None
    field_confidence: dict[str, float] | None = None
    overridden_fields: Sequence[str] = ()
    usage: Usage | None = None
    text_chunks: int = 0
    """How many chunks carried text."""

    first_text_at: float | None = None
    last_text_at: float | None = None

    @property
    def truncated(self) -> bool:
        return self.finish_reason == "length"

    @property
    def accepted_drafts(self) -> int:
        details = self.usage.completion_tokens_details if self.usage else None
        return (details.accepted_prediction_tokens or 0) if details else 0

    @property
    def prompt_tokens(self) -> int:
        return self.usage.prompt_tokens if self.usage else 0

    @property
    def tokens(self) -> int:
        """The number of output tokens, thinking included. If the server reports no usage, each chunk counts as one."""
        return self.usage.completion_tokens if self.usage else self.text_chunks

    def add(self, chunk: Chunk, now: float) -> None:
        self.usage = chunk.usage or self.usage
        self.constrained |= chunk.checked_keywords is not None
        self.schema_digest = chunk.schema_digest or self.schema_digest
        for choice in chunk.choices or ():
            self.field_confidence = choice.field_confidence or self.field_confidence
            self.overridden_fields = choice.overridden_fields or self.overridden_fields
            self.finish_reason = choice.finish_reason or self.finish_reason
            self.force_closed |= choice.force_closed
            if choice.delta.content or choice.delta.reasoning_text:
                self.content += choice.delta.content or ""
                self.reasoning += choice.delta.reasoning_text
                self.text_chunks += 1
                self.first_text_at, self.last_text_at = self.first_text_at or now, now
