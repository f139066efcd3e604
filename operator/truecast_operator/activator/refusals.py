"""Why the activator answers a request itself. Statuses and codes are the model server's."""

from typing import ClassVar

from aiohttp import web

RETRY_AFTER_SECONDS = 5


class RefusalError(Exception):
    status: ClassVar[int]
    code: ClassVar[str]
    outcome: ClassVar[str] = "refused"
    headers: ClassVar[dict[str, str]] = {}

    def response(self) -> web.Response:
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        error = {"message": str(self), "type": kind, "param": None, "code": self.code}
        return web.json_response({"error": error}, status=self.status, headers=self.headers)


class UnauthorizedError(RefusalError):
    status, code = 401, "invalid_api_key"
    headers: ClassVar = {"WWW-Authenticate": "Bearer"}


class UnknownRouteError(RefusalError):
    status, code = 404, "unknown_route"


class UnknownModelError(RefusalError):
    status, code = 404, "model_not_found"


class WrongMethodError(RefusalError):
    status, code = 405, "method_not_allowed"

    def __init__(self, allowed: str) -> None:
        super().__init__(f"this route takes {allowed}")
        self._allowed = allowed

    def response(self) -> web.Response:
        response = super().response()
        response.headers["Allow"] = self._allowed
        return response


class SlowBodyError(RefusalError):
    status, code = 408, "body_too_slow"


class BodyTooLargeError(RefusalError):
    status, code = 413, "body_too_large"


class OverloadedError(RefusalError):
    status, code, outcome = 429, "overloaded", "overloaded"
    headers: ClassVar = {"Retry-After": str(RETRY_AFTER_SECONDS)}


class PodFailedError(RefusalError):
    status, code, outcome = 502, "server_error", "error"


class NotReadyError(RefusalError):
    status, code, outcome = 503, "not_ready", "timeout"
    headers: ClassVar = {"Retry-After": str(RETRY_AFTER_SECONDS)}
