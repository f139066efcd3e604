"""`truecast eval`."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer

from truecast.cli.options import (
    DEFAULT_TIMEOUT_SECONDS,
    DEFAULT_URL,
    MEASURED_SCHEMA,
    ApiKey,
    CaFile,
    Model,
    Timeout,
    Url,
    exit_on_error,
    not_negative,
    share,
)
from truecast.cli.reporting import HtmlFile, JsonFile, check_outputs, write_outputs
from truecast.measure.quality.result import EvalSettings, Mode

TOO_INACCURATE = 3


def evaluate(
    cases: Annotated[Path, typer.Argument(help='JSON Lines of {"prompt": "...", "expected": {...}}.')],
    schema: Annotated[str, MEASURED_SCHEMA],
    way: Annotated[
        list[Mode] | None, typer.Option(help="A mode to run. Repeat the option for several. The default is all four.")
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Run only the first N cases.")] = None,
    max_tokens: Annotated[int, typer.Option(min=1, help="The token limit of each answer.")] = 512,
    thinking_tokens: Annotated[
        int, typer.Option(min=1, help="The token limit for thinking, added to --max-tokens.")
    ] = 512,
    retries: Annotated[int, typer.Option(min=1, help="How many times an invalid answer is retried.")] = 2,
    temperature: Annotated[
        float, typer.Option(parser=not_negative, metavar="NUMBER", help="The sampling temperature in every mode.")
    ] = 0,
    seed: Annotated[int, typer.Option(help="The seed of the first case. Each further case adds 1.")] = 0,
    concurrency: Annotated[int, typer.Option(min=1, help="How many requests are in flight.")] = 8,
    min_accuracy: Annotated[
        float | None,
        typer.Option(
            parser=share, metavar="PERCENT", help="Exit with 3 if fewer constrained answers are wholly right."
        ),
    ] = None,
    target_accuracy: Annotated[
        float,
        typer.Option(
            parser=share, metavar="PERCENT", help="The accuracy for which a confidence threshold is recommended."
        ),
    ] = 95,
    json_file: JsonFile = None,
    html_file: HtmlFile = None,
    url: Url = DEFAULT_URL,
    model: Model = None,
    api_key: ApiKey = None,
    ca_file: CaFile = None,
    timeout: Timeout = DEFAULT_TIMEOUT_SECONDS,
) -> None:
    """Compare prompt only, prompt with retries, constrained, and think-then-answer on your own cases.

    The exit code is 1 if a request failed, since the scores are then too low, and 3 below --min-accuracy.
    """
    from truecast.client.requests import Endpoint
    from truecast.measure.cases import read_cases
    from truecast.measure.progress import progress_display
    from truecast.measure.quality import run
    from truecast.measure.quality.expectations import check_expectations
    from truecast.measure.quality.summary import summarise
    from truecast.measure.schema import read_schema

    check_outputs([json_file, html_file], [cases, schema])
    settings = EvalSettings(
        ways=tuple(way or Mode),
        max_tokens=max_tokens,
        thinking_tokens=thinking_tokens,
        retries=retries,
        temperature=temperature,
        seed=seed,
        concurrency=concurrency,
        min_accuracy=min_accuracy,
        target_accuracy=target_accuracy,
    )
    with exit_on_error():
        located, constraint = read_cases(cases), read_schema(schema)
        check_expectations(located, constraint)
        endpoint, chosen = Endpoint(url, api_key, ca_file, timeout), [case for _, case in located[:limit]]
        with progress_display() as progress:
            result = asyncio.run(run.evaluate(endpoint, model, chosen, constraint, settings, progress))
    write_outputs(result, summarise(result), json_file, html_file)
    if any(score.failed for score in result.scores.values()):
        raise typer.Exit(1)
    if result.is_below_minimum:
        raise typer.Exit(TOO_INACCURATE)
