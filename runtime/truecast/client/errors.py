"""Why a request got no whole answer."""


class ClientError(Exception):
    """The message names the cause. `status` is set when the server refused the request before it answered."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status
