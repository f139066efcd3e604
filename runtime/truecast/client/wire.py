"""The parts of a server's replies that the client reads."""

from pydantic import BaseModel, ValidationError

_QUOTED_BYTES = 200


class Delta(BaseModel):
    content: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None

    @property
    def thought(self) -> str:
        return self.reasoning_content or self.reasoning or ""


class Choice(BaseModel):
    delta: Delta = Delta()
    finish_reason: str | None = None
    force_closed: bool = False


class Usage(BaseModel):
    prompt_tokens: int = 0
    completion_tokens: int = 0


class Fault(BaseModel):
    message: str


class Chunk(BaseModel):
    choices: list[Choice] | None = None
    usage: Usage | None = None
    error: Fault | str | None = None
    checked_keywords: list[str] | None = None
    """Truecast sends it with every constrained answer."""

    @property
    def failure(self) -> str | None:
        return self.error.message if isinstance(self.error, Fault) else self.error


class Model(BaseModel):
    id: str


class ModelList(BaseModel):
    data: list[Model]


def error_message(body: bytes) -> str:
    """From OpenAI's error shape, or else the start of whatever a proxy wrote."""
    try:
        return Chunk.model_validate_json(body).failure or quote(body)
    except ValidationError:
        return quote(body)


def quote(body: bytes) -> str:
    return " ".join(body[:_QUOTED_BYTES].decode(errors="replace").split())
