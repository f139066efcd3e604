"""`truecast eval`."""

import asyncio
import re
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
    fail,
    not_negative,
    share,
)
from truecast.cli.reporting import HtmlFile, JsonFile, check_outputs, write_outputs
from truecast.measure.quality.result import EvalSettings, Mode
from truecast.measure.spelling import Difference

TOO_INACCURATE = 3

_PANEL = "Cases"


def evaluate(
    cases: Annotated[
        Path, typer.Argument(help='A table, a folder of documents, or lines of {"prompt": "...", "expected": {...}}.')
    ],
    schema: Annotated[str, MEASURED_SCHEMA],
    labels: Annotated[
        Path | None,
        typer.Option(metavar="TABLE", help="The right answers for a folder's documents.", rich_help_panel=_PANEL),
    ] = None,
    sheet: Annotated[str | None, typer.Option(help="The workbook's sheet.", rich_help_panel=_PANEL)] = None,
    prompt: Annotated[
        str | None, typer.Option(metavar="TEMPLATE", help="The prompt, as for `batch`.", rich_help_panel=_PANEL)
    ] = None,
    system: Annotated[
        str | None, typer.Option(help="A system message for cases that have none.", rich_help_panel=_PANEL)
    ] = None,
    ignore: Annotated[
        list[str] | None,
        typer.Option(
            metavar="LIST",
            help=f"Differences that do not make a field wrong: {', '.join(Difference)}, or all.",
            rich_help_panel=_PANEL,
        ),
    ] = None,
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
    thresholds: Annotated[
        Path | None, typer.Option(help="Write each field's threshold, for `batch`.", rich_help_panel="Output")
    ] = None,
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
    from truecast.client.thresholds import thresholds_text
    from truecast.measure.progress import progress_display
    from truecast.measure.quality import run
    from truecast.measure.quality.expectations import check_expectations, label_warnings
    from truecast.measure.quality.summary import summarise
    from truecast.measure.schema import read_schema
    from truecast.measure.sets import EvalSet
    from truecast.measure.spelling import Comparison

    check_outputs([json_file, html_file, thresholds], [cases, labels, schema])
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
        ignore=_differences(ignore or []),
    )
    with exit_on_error():
        source = EvalSet(cases, read_schema(schema), labels, prompt, system, sheet)
        located = asyncio.run(source.read(limit))
        comparison = Comparison.of(settings.ignore, (case.expected for _, case in located))
        check_expectations(located, source.schema, comparison)
        warnings = tuple(label_warnings(located[:limit], source.unlabelled, source.schema, comparison))
        endpoint, chosen = Endpoint(url, api_key, ca_file, timeout), [case for _, case in located[:limit]]
        with progress_display() as progress:
            result = asyncio.run(run.evaluate(endpoint, model, chosen, source.schema, settings, progress))
    result = result.model_copy(update={"label_warnings": warnings})
    others = {thresholds: thresholds_text(result.thresholds)} if thresholds and result.thresholds else {}
    write_outputs(result, summarise(result), json_file, html_file, others)
    if thresholds and not others:
        fail(f"{thresholds} was not written, since no answer had a confidence; that needs Truecast, and a constraint")
    if any(score.failed for score in result.scores.values()):
        raise typer.Exit(1)
    if result.is_below_minimum:
        raise typer.Exit(TOO_INACCURATE)


def _differences(lists: list[str]) -> tuple[Difference, ...]:
    names = set(re.findall(r"[^\s,]+", ",".join(lists).lower()))
    if unknown := names - {"all", *Difference}:
        raise typer.BadParameter(f"{min(unknown)} is not one of {', '.join(Difference)} or all", param_hint="--ignore")
    return tuple(each for each in Difference if names & {each, "all"})
