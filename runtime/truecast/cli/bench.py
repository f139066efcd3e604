"""`truecast bench`."""

import asyncio
from pathlib import Path
from typing import Annotated, Any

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
    positive,
    share,
)
from truecast.cli.reporting import HtmlFile, JsonFile, check_outputs, write_outputs
from truecast.measure.load.result import BenchSettings, Objective, Sweep
from truecast.open_files import allow_many_open_files

DEFAULT_CONCURRENCY = "1,2,4,8,16,32,64,128"
# The highest load that may be asked for. It is far more than one client process can generate.
MAX_LOAD = 10_000
_OTHER_FILES = 100


def _objective(text: str) -> Any:
    return typer.Option(parser=positive, metavar="NUMBER", help=text, rich_help_panel="Objective")


def bench(
    concurrency: Annotated[
        str | None,
        typer.Option(metavar="LIST", help=f"Numbers of requests in flight. The default is {DEFAULT_CONCURRENCY}."),
    ] = None,
    rate: Annotated[
        str | None, typer.Option(metavar="LIST", help="Requests a second, such as 0.5,1,2, in place of --concurrency.")
    ] = None,
    seconds: Annotated[float, typer.Option(parser=positive, metavar="NUMBER", help="How long each load is held.")] = 30,
    schema: Annotated[str | None, MEASURED_SCHEMA] = None,
    prompts: Annotated[Path | None, typer.Option(help='JSON Lines of {"prompt": "..."}, as for eval.')] = None,
    unique_schemas: Annotated[
        bool,
        typer.Option("--unique-schemas", help="Send a new schema with every request, so that each one is compiled."),
    ] = False,
    max_tokens: Annotated[int, typer.Option(min=1, help="The token limit of each answer.")] = 256,
    temperature: Annotated[
        float, typer.Option(parser=not_negative, metavar="NUMBER", help="The sampling temperature.")
    ] = 0.7,
    replicas: Annotated[int, typer.Option(min=1, help="How many pods are behind the URL.")] = 1,
    baseline: Annotated[
        bool, typer.Option(help="Repeat the highest load without the constraint, for `truecast size`.")
    ] = True,
    first_token: Annotated[float, _objective("The limit on the time to the first token, in seconds.")] = 2,
    per_token: Annotated[float, _objective("The limit on the time per further token, in seconds.")] = 0.1,
    latency: Annotated[float | None, _objective("The limit on the time for a complete answer, in seconds.")] = None,
    percentile: Annotated[float, _objective("The percentile of requests that must stay within these limits.")] = 95,
    min_valid: Annotated[
        float,
        typer.Option(
            parser=share,
            metavar="PERCENT",
            help="The share of answers that must be valid.",
            rich_help_panel="Objective",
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
    """Find the highest load that a server sustains within a latency objective, and recommend targetConcurrency.

    The default schema and prompts ask for short support tickets. The exit code is 1 if no load meets the objective.
    """
    from truecast.client.requests import Endpoint
    from truecast.measure.cases import read_cases
    from truecast.measure.load.run import sweep
    from truecast.measure.load.summary import summarise
    from truecast.measure.load.workload import DEFAULT_CASES, DEFAULT_SCHEMA, Workload
    from truecast.measure.progress import progress_display
    from truecast.measure.schema import Schema, read_schema

    check_outputs([json_file, html_file], [prompts, schema])
    if percentile > 100:
        raise typer.BadParameter("it cannot exceed 100", param_hint="--percentile")
    kind, loads = _loads(concurrency, rate)
    settings = BenchSettings(
        sweep=kind,
        loads=loads,
        seconds=seconds,
        objective=Objective(
            percentile=percentile, first_token=first_token, per_token=per_token, latency=latency, valid=min_valid
        ),
        max_tokens=max_tokens,
        temperature=temperature,
        unique_schemas=unique_schemas,
        replicas=replicas,
    )
    allow_many_open_files(MAX_LOAD + _OTHER_FILES)  # running out would look like a failure of the server
    with exit_on_error():
        cases = [case for _, case in read_cases(prompts)] if prompts else DEFAULT_CASES
        constraint = read_schema(schema) if schema else Schema(DEFAULT_SCHEMA)
        workload = Workload(cases, constraint, unique_schemas=unique_schemas)
        endpoint = Endpoint(url, api_key, ca_file, timeout)
        with progress_display() as progress:
            result = asyncio.run(sweep(endpoint, model, workload, settings, progress, baseline=baseline))
    write_outputs(result, summarise(result), json_file, html_file)
    if result.best is None:
        raise typer.Exit(1)


def _loads(concurrency: str | None, rate: str | None) -> tuple[Sweep, tuple[float, ...]]:
    if concurrency is not None and rate is not None:
        raise typer.BadParameter("sweep either --concurrency or --rate")
    kind, text = (Sweep.CONCURRENCY, concurrency or DEFAULT_CONCURRENCY) if rate is None else (Sweep.RATE, rate)
    loads = sorted({positive(part) for part in text.replace(",", " ").split()})
    if not loads or loads[-1] > MAX_LOAD:
        raise typer.BadParameter(f"list loads of up to {MAX_LOAD}, such as 1,2,4", param_hint=f"--{kind}")
    if kind is Sweep.CONCURRENCY and not all(load.is_integer() for load in loads):
        raise typer.BadParameter("requests in flight are whole numbers", param_hint="--concurrency")
    return kind, tuple(loads)
