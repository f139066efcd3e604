"""`truecast ask`."""

import asyncio
import sys
from typing import Annotated

import typer

from truecast.cli.options import (
    DEFAULT_TIMEOUT_SECONDS,
    DEFAULT_URL,
    AnySchema,
    ApiKey,
    CaFile,
    Model,
    Timeout,
    Url,
    exit_on_error,
    fail,
)
from truecast.client.requests import messages

CUT_SHORT = 3


def ask(
    prompt: Annotated[str, typer.Argument(help="The prompt, or - to read it from standard input.")],
    schema: AnySchema = None,
    system: Annotated[str | None, typer.Option(help="A system message.")] = None,
    think: Annotated[
        bool | None, typer.Option(help="Let the model think before it answers. By default the model's setting applies.")
    ] = None,
    max_tokens: Annotated[
        int | None, typer.Option(min=1, help="The token limit. By default the server sets it.")
    ] = None,
    temperature: Annotated[
        float | None, typer.Option(min=0, help="The sampling temperature. By default the server sets it.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Makes a sampled answer repeatable.")] = None,
    url: Url = DEFAULT_URL,
    model: Model = None,
    api_key: ApiKey = None,
    ca_file: CaFile = None,
    timeout: Timeout = DEFAULT_TIMEOUT_SECONDS,
) -> None:
    """Stream an answer to standard output, and any thinking to standard error.

    The exit code is 0 for a complete answer, 3 for one that was cut short, and 1 for an error.
    """
    from truecast.client.printing import stream_answer
    from truecast.client.requests import Endpoint

    settings = {
        "messages": messages(_read_prompt() if prompt == "-" else prompt, system),
        "reasoning_effort": None if think is None else "high" if think else "none",
        "max_tokens": max_tokens,
        "temperature": temperature,
        "seed": seed,
    }
    request = {name: value for name, value in settings.items() if value is not None}
    with exit_on_error():
        completion = asyncio.run(stream_answer(Endpoint(url, api_key, ca_file, timeout), model, schema, request))
    if fields := ", ".join(each or "the whole answer" for each in completion.overridden_fields):
        typer.echo(f"warning: the constraint overruled the model, so check {fields}", err=True)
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
