"""Why a request gets no answer. Every message is fit for the caller."""

from typing import ClassVar


class RequestError(Exception):
    status: ClassVar[int] = 400
    code: ClassVar[str] = "invalid_request"
    outcome: ClassVar[str] = "refused"
    """The label under which the request is counted."""

    def __init__(self, message: str, param: str | None = None, pointer: str | None = None) -> None:
        super().__init__(message, param, pointer)  # all three, so that it crosses processes whole
        self.message = message
        self.param = param
        self.pointer = pointer

    def __str__(self) -> str:
        return self.message


class RefusedConstraintError(RequestError):
    code = "invalid_constraint"


class ContextLengthError(RequestError):
    code = "context_length_exceeded"


class UnauthorizedError(RequestError):
    status, code = 401, "invalid_api_key"


class PolicyError(RequestError):
    status, code = 403, "declared_schemas_only"


class UnknownModelError(RequestError):
    status, code = 404, "model_not_found"


class UnknownRouteError(RequestError):
    status, code = 404, "unknown_route"


class WrongMethodError(RequestError):
    status, code = 405, "method_not_allowed"


class SlowBodyError(RequestError):
    status, code = 408, "body_too_slow"


class BodyTooLargeError(RequestError):
    status, code = 413, "body_too_large"


class InvalidAnswerError(RequestError):
    """Not a 5xx: clients would retry what was already sampled again, and proxies would eject a healthy pod."""

    status, code, outcome = 422, "validation_failed", "invalid"


class OverloadedError(RequestError):
    status, code, outcome = 429, "overloaded", "overloaded"


class CallerGoneError(RequestError):
    status, code, outcome = 499, "caller_gone", "cancelled"


class ServerError(RequestError):
    status, code, outcome = 500, "server_error", "error"


class NotReadyError(ServerError):
    status, code = 503, "not_ready"


class DeadlineError(ServerError):
    status, code, outcome = 504, "deadline_exceeded", "timeout"
