"""Options and error handling that several commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from truecast.client.errors import ClientError, printable
from truecast.spec.documents import DocumentError

DEFAULT_URL = "http://127.0.0.1:8000"
# This is longer than a server's default deadline, so that the user sees the server's own timeout error.
DEFAULT_TIMEOUT_SECONDS = 660

CUT_SHORT = 3
"""The exit code for an answer that is not whole."""

_PANEL = "Server"

Url = Annotated[
    str, typer.Option(envvar="TRUECAST_URL", help="Any OpenAI-compatible base URL.", rich_help_panel=_PANEL)
]
Model = Annotated[
    str | None,
    typer.Option(help="The model's name. It is needed only if the server lists several.", rich_help_panel=_PANEL),
]
ApiKey = Annotated[
    str | None,
    typer.Option(envvar="TRUECAST_API_KEY", help="The API key, sent as a bearer token.", rich_help_panel=_PANEL),
]
CaFile = Annotated[
    Path | None,
    typer.Option(envvar="TRUECAST_CA_FILE", help="The CA of the server's certificate.", rich_help_panel=_PANEL),
]
Timeout = Annotated[int, typer.Option(min=1, help="The timeout of one request, in seconds.", rich_help_panel=_PANEL)]
AnySchema = Annotated[
    str | None,
    typer.Option(
        metavar="FILE|NAME",
        help="A file with a JSON Schema or a grammar, a Pydantic model as module:Class, or a declared schema's name.",
    ),
]
ByPage = Annotated[bool, typer.Option("--by-page", help="Send each page of a document by itself.")]
MEASURED_SCHEMA = typer.Option(
    metavar="FILE", help="A JSON Schema file, MANIFEST#NAME, or a Pydantic model as module:Class."
)


def fail(message: object) -> NoReturn:
    typer.echo(f"error: {message}", err=True)
    raise typer.Exit(1)


def fail_for_missing_package(missing: ModuleNotFoundError) -> NoReturn:
    fail(f"serving needs {missing.name}: install truecast[cpu], or truecast[server] beside a GPU engine")


@contextmanager
def exit_on_error() -> Iterator[None]:
    try:
        yield
    except (ClientError, DocumentError) as error:
        needs_key = isinstance(error, ClientError) and error.status == 401
        fail(printable(str(error)) + ("; give a key with --api-key or TRUECAST_API_KEY" if needs_key else ""))


def positive(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not a number such as 2.5") from None
    if not 1e-9 < number < 1e12:
        raise typer.BadParameter(f"{text} is not a positive number of a usable size")
    return number


def not_negative(text: str) -> float:
    return 0 if str(text).strip("0.") == "" else positive(text)


def share(text: str) -> float:
    """90%, 90 and 0.9 are the same share."""
    digits = str(text).strip().removesuffix("%")
    number = not_negative(digits)
    if number > 100:
        raise typer.BadParameter(f"{text} is more than 100%")
    return number / 100 if number > 1 or str(text).strip().endswith("%") else number
