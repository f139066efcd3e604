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
    ByPage,
    CaFile,
    Model,
    Timeout,
    Url,
    exit_on_error,
    fail,
)
from truecast.client.requests import Endpoint


def ask(
    prompt: Annotated[str, typer.Argument(help="The prompt, a document, a folder of them, or - for standard input.")],
    schema: AnySchema = None,
    by_page: ByPage = False,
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
    from truecast.cli.asking import Question, answer_all, named_path

    path = named_path(prompt)
    if by_page and path is None:
        raise typer.BadParameter("it needs a document or a folder in place of the prompt", param_hint="--by-page")
    text = _read_prompt() if prompt == "-" else prompt
    if not text.strip():
        fail("the prompt is empty")
    settings = {
        "reasoning_effort": None if think is None else "high" if think else "none",
        "max_tokens": max_tokens,
        "temperature": temperature,
        "seed": seed,
    }
    given = {name: value for name, value in settings.items() if value is not None}
    question = Question(path or text, by_page, system, model, schema, given)
    with exit_on_error():
        raise typer.Exit(asyncio.run(answer_all(Endpoint(url, api_key, ca_file, timeout), question)))


def _read_prompt() -> str:
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig")
    except UnicodeDecodeError:
        fail("standard input is not UTF-8")
