"""The errors of the API, in OpenAI's format and in Anthropic's. Every message is safe to show to the client."""

import math
from typing import Any, ClassVar, Self

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_ANTHROPIC_TYPES = {404: "not_found_error", 413: "request_too_large", 504: "timeout_error"}


class RequestError(Exception):
    status: ClassVar[int] = 400
    code: ClassVar[str] = "invalid_request"
    outcome: ClassVar[str] = "refused"
    """The value of the `outcome` label in the request counter."""

    retry_after_seconds: ClassVar[int | None] = None

    def __init__(self, message: str, param: str | None = None, pointer: str | None = None) -> None:
        super().__init__(message, param, pointer)  # pickling keeps only the arguments that are passed here
        self.message = message
        self.param = param
        self.pointer = pointer

    def __str__(self) -> str:
        return self.message

    @property
    def headers(self) -> dict[str, str]:
        return {} if self.retry_after_seconds is None else {"retry-after": str(self.retry_after_seconds)}

    @property
    def body(self) -> dict[str, Any]:
        kind = "server_error" if self.status >= 500 else _TYPES.get(self.status, "invalid_request_error")
        # A message may quote a schema, and a schema may contain a lone surrogate, which UTF-8 cannot encode.
        message = self.message.encode(errors="backslashreplace").decode()
        pointer = {} if self.pointer is None else {"pointer": self.pointer}
        return {"error": {"message": message, "type": kind, "param": self.param, "code": self.code, **pointer}}

    @property
    def anthropic_body(self) -> dict[str, Any]:
        error = self.body["error"]
        kind = _ANTHROPIC_TYPES.get(self.status, "api_error" if self.status >= 500 else error["type"])
        return {"type": "error", "error": error | {"type": kind}}


class RefusedConstraintError(RequestError):
    code = "invalid_constraint"


class ContextLengthError(RequestError):
    """Agents shorten a conversation when they read the words that OpenAI, vLLM or Anthropic use for this."""

    code = "context_length_exceeded"

    def __init__(self, cause: str, counts: str = "") -> None:
        advice = "The input exceeds the context window. Please reduce the length of the messages."
        super().__init__(f"{cause} {advice}", "messages")
        self.args = (cause, counts)
        self._anthropic_message = f"prompt is too long: {counts}{cause}"

    @classmethod
    def of(cls, tokens: int | None, context: int) -> Self:
        """`tokens` is None if they were too many to count."""
        count = f"more than {context}" if tokens is None else tokens
        cause = (
            f"This model's maximum context length is {context} tokens. However, your request has {count} input tokens."
        )
        return cls(cause, f"{tokens or context + 1} tokens > {context - 1} maximum. ")

    def noting(self, remark: str) -> Self:
        cause, counts = self.args
        return type(self)(f"{cause} {remark}", counts)

    @property
    def anthropic_body(self) -> dict[str, Any]:
        body = super().anthropic_body
        body["error"]["message"] = self._anthropic_message
        return body


class UnauthorizedError(RequestError):
    status, code = 401, "invalid_api_key"

    @property
    def headers(self) -> dict[str, str]:
        return {"www-authenticate": "Bearer"}


class PolicyError(RequestError):
    status, code = 403, "declared_schemas_only"


class UnknownModelError(RequestError):
    status, code = 404, "model_not_found"


class UnknownRouteError(RequestError):
    status, code = 404, "unknown_route"


class WrongMethodError(RequestError):
    status, code = 405, "method_not_allowed"

    def __init__(self, allowed: str) -> None:
        super().__init__(f"this route takes {allowed}")
        self._allowed = allowed

    @property
    def headers(self) -> dict[str, str]:
        return {"allow": self._allowed}


class SlowBodyError(RequestError):
    status, code = 408, "body_too_slow"


class BodyTooLargeError(RequestError):
    status, code = 413, "body_too_large"


class InvalidAnswerError(RequestError):
    """This is not a 5xx: clients would retry an answer that was already resampled, and proxies would eject the pod."""

    status, code, outcome = 422, "validation_failed", "invalid"


class OverriddenAnswerError(InvalidAnswerError):
    code = "overridden"


class OverloadedError(RequestError):
    status, code, outcome = 429, "overloaded", "overloaded"
    retry_after_seconds = 1

    @property
    def headers(self) -> dict[str, str]:
        """On a new connection, the retry may reach a pod that has room."""
        return super().headers | {"connection": "close"}


class RateLimitError(RequestError):
    """An API key has reached its limit. The service is not at fault, so this has an outcome of its own."""

    status, code, outcome = 429, "rate_limit_exceeded", "limited"

    def __init__(self, message: str, wait_seconds: float = 1) -> None:
        super().__init__(message)
        self._wait_seconds = math.ceil(wait_seconds)

    @property
    def headers(self) -> dict[str, str]:
        return {"retry-after": str(self._wait_seconds)}


class ClientDisconnectedError(RequestError):
    status, code, outcome = 499, "caller_gone", "cancelled"


class ServerError(RequestError):
    status, code, outcome = 500, "server_error", "error"


class NotReadyError(ServerError):
    status, code = 503, "not_ready"
    retry_after_seconds = 5


class DeadlineError(ServerError):
    status, code, outcome = 504, "deadline_exceeded", "timeout"
