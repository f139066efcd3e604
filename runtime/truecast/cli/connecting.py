"""The options and the error handling of the commands that call a server."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from truecast.cli.failing import fail
from truecast.client.errors import ClientError
from truecast.client.terminal import printable
from truecast.spec.documents import DocumentError

DEFAULT_URL = "http://127.0.0.1:8000"
DEFAULT_TIMEOUT_SECONDS = 660  # longer than a server's default deadline, so that its own message comes first

_PANEL = "Server"

Url = Annotated[
    str, typer.Option(envvar="TRUECAST_URL", help="Any OpenAI-compatible base URL.", rich_help_panel=_PANEL)
]
Model = Annotated[str | None, typer.Option(help="Needed only if the server lists several.", rich_help_panel=_PANEL)]
ApiKey = Annotated[
    str | None, typer.Option(envvar="TRUECAST_API_KEY", help="Sent as a bearer token.", rich_help_panel=_PANEL)
]
CaFile = Annotated[
    Path | None,
    typer.Option(envvar="TRUECAST_CA_FILE", help="The CA of the server's certificate.", rich_help_panel=_PANEL),
]
Timeout = Annotated[int, typer.Option(min=1, help="The most seconds for one request.", rich_help_panel=_PANEL)]


@contextmanager
def explaining_failures() -> Iterator[None]:
    try:
        yield
    except (ClientError, DocumentError) as error:
        needs_key = isinstance(error, ClientError) and error.status == 401
        fail(printable(str(error)) + ("; give a key with --api-key or TRUECAST_API_KEY" if needs_key else ""))
