"""`truecast ask`."""

import asyncio
import sys
from typing import Annotated

import typer

from truecast.cli.connecting import ApiKey, CaFile, Model, Timeout, Url, explaining_failures
from truecast.cli.failing import fail
from truecast.client import requests
from truecast.client.chat import ChatClient
from truecast.client.completion import Completion
from truecast.client.endpoint import DEFAULT_TIMEOUT_SECONDS, DEFAULT_URL, Endpoint
from truecast.client.errors import ClientError
from truecast.client.schema_files import names_a_file, read_constraint
from truecast.client.terminal import printable
from truecast.client.wire import Delta

CUT_SHORT = 3


def ask(
    prompt: Annotated[str, typer.Argument(help="The question, or - to read it from standard input.")],
    schema: Annotated[
        str | None,
        typer.Option(
            metavar="FILE|NAME", help="A JSON Schema's file, or the name of a schema that the model declares."
        ),
    ] = None,
    system: Annotated[str | None, typer.Option(help="A system message.")] = None,
    think: Annotated[bool | None, typer.Option(help="Think before answering. The default is the model's.")] = None,
    max_tokens: Annotated[int | None, typer.Option(min=1, help="The default is the server's.")] = None,
    temperature: Annotated[float | None, typer.Option(min=0, help="The default is the server's.")] = None,
    seed: Annotated[int | None, typer.Option(help="Makes a sampled answer repeatable.")] = None,
    url: Url = DEFAULT_URL,
    model: Model = None,
    api_key: ApiKey = None,
    ca_file: CaFile = None,
    timeout: Timeout = DEFAULT_TIMEOUT_SECONDS,
) -> None:
    """Stream an answer to standard output, and any thinking to standard error.

    The exit code is 0 for a whole answer, 3 for one that was cut short, and 1 for an error.
    """
    settings = {
        "messages": requests.messages(_read_prompt() if prompt == "-" else prompt, system),
        "reasoning_effort": None if think is None else "high" if think else "none",
        "max_tokens": max_tokens,
        "temperature": temperature,
        "seed": seed,
    }
    request = {name: value for name, value in settings.items() if value is not None}
    with explaining_failures():
        declared = schema
        if schema is not None and names_a_file(schema):
            request, declared = request | requests.constrained_by(read_constraint(schema)), None
        completion = asyncio.run(_stream(Endpoint(url, api_key, ca_file, timeout), model, declared, request))
    if completion.force_closed:
        typer.echo("warning: the answer is valid, but the server closed it early to fit the token limit", err=True)
    elif completion.finish_reason != "stop":
        cause = "at the token limit; raise --max-tokens" if completion.truncated else f"by {completion.finish_reason!r}"
        typer.echo(f"error: the answer was cut short {cause}", err=True)
        raise typer.Exit(CUT_SHORT)


def _read_prompt() -> str:
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig")
    except UnicodeDecodeError:
        fail("standard input is not UTF-8")


async def _stream(endpoint: Endpoint, model: str | None, declared: str | None, request: requests.Json) -> Completion:
    printer = _Printer()
    async with ChatClient(endpoint) as client:
        name = await _model_name(client, model, declared)
        try:
            return await client.complete({"model": name, **request}, printer.show)
        finally:
            printer.end_line()


async def _model_name(client: ChatClient, model: str | None, declared: str | None) -> str:
    if declared is None:
        return model or requests.only_model(await client.models())
    listed = await client.models()
    if name := requests.declared_model(listed, model, declared):
        return name
    raise ClientError(f"{declared} is neither a file nor a declared schema; the server lists {', '.join(listed)}")


class _Printer:
    def __init__(self) -> None:
        self._unfinished_line = False
        self._thinking = False

    def show(self, delta: Delta) -> None:
        for text, thinking in ((delta.thought, True), (delta.content, False)):
            if text:
                if thinking != self._thinking:
                    self.end_line()
                self._thinking, self._unfinished_line = thinking, True
                self._write(text)

    def end_line(self) -> None:
        if self._unfinished_line:
            self._unfinished_line = False
            self._write("\n")

    def _write(self, text: str) -> None:
        stream = sys.stderr if self._thinking else sys.stdout
        # A pipe gets the answer exactly as it was validated.
        stream.write(typer.style(printable(text), dim=self._thinking) if stream.isatty() else text)
        stream.flush()
