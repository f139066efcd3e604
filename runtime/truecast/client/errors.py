"""The client's error, and how to print a server's text safely."""

import re

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


class ClientError(Exception):
    """A request failed. `status` is the HTTP status and `code` the error's own, if the server refused the request."""

    def __init__(self, message: str, status: int | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.code = code


class UnreachableError(ClientError):
    """No connection could be made, so the request was not sent."""


def printable(text: str) -> str:
    return _CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
