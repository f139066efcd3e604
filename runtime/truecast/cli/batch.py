"""`truecast batch`."""

import asyncio
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from truecast.cli.options import (
    CUT_SHORT,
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
    not_negative,
)
from truecast.cli.reporting import check_outputs
from truecast.client.errors import printable
from truecast.client.requests import Endpoint

if TYPE_CHECKING:
    from truecast.batch.command import Options, Outcome


def batch(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="IN", help="A document or a folder of them; rows of CSV, Excel or JSONL; or OpenAI's batch JSONL."
        ),
    ],
    out: Annotated[
        Path, typer.Argument(metavar="OUT", help="A table that ends in .csv or .xlsx, or else OpenAI's batch JSONL.")
    ],
    prompt: Annotated[
        str | None,
        typer.Option(metavar="TEMPLATE", help="The prompt, with {name} for a row's field or {text} for a document."),
    ] = None,
    system: Annotated[str | None, typer.Option(help="A system message, for documents or with --prompt.")] = None,
    schema: AnySchema = None,
    by_page: ByPage = False,
    sheet: Annotated[str | None, typer.Option(help="The sheet of IN, if several have the prompt's columns.")] = None,
    confidence: Annotated[
        bool | None, typer.Option(help="Ask for each field's confidence. For a table, that is the default.")
    ] = None,
    thresholds: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The confidence that each field needs, as `eval` writes it.")
    ] = None,
    max_tokens: Annotated[int | None, typer.Option(min=1, help="The token limit of each answer.")] = None,
    temperature: Annotated[
        float | None,
        typer.Option(parser=not_negative, metavar="NUMBER", help="The sampling temperature. The default is 0."),
    ] = None,
    concurrency: Annotated[int, typer.Option(min=1, max=1000, help="How many requests are in flight.")] = 16,
    shard: Annotated[str, typer.Option(metavar="I/N", help="Take one of N parts. I counts from 0.")] = "0/1",
    flex: Annotated[bool, typer.Option(help="Give way to other requests, with service_tier: flex.")] = True,
    url: Url = DEFAULT_URL,
    model: Model = None,
    api_key: ApiKey = None,
    ca_file: CaFile = None,
    timeout: Timeout = DEFAULT_TIMEOUT_SECONDS,
) -> None:
    """Answer every document or row. Run it again to finish a job that was stopped, or to retry the rows that failed.

    The exit code is 1 if a row failed, and otherwise 3 if an answer was cut short.
    """
    from truecast.batch.command import Options, holds_documents, run_batch
    from truecast.batch.run import Shard

    options = Options(
        source=source,
        out=out,
        has_documents=holds_documents(source),
        prompt=prompt,
        system=system,
        by_page=by_page,
        sheet=sheet,
        model=model,
        schema=schema,
        confidence=confidence,
        thresholds=thresholds,
        max_tokens=max_tokens,
        temperature=temperature,
        concurrency=concurrency,
        shard=Shard(*_shard(shard)),
        flex=flex,
    )
    if not source.exists():
        fail(f"cannot read {source}: there is no such file or folder")
    _check(options)
    check_outputs([out], [source, schema, thresholds])
    if not (source.is_file() or source.is_dir()) or (out.exists() and not out.is_file()):
        fail("IN and OUT must be ordinary files, since a later run reads them again")
    with exit_on_error():
        outcome = asyncio.run(run_batch(options, Endpoint(url, api_key, ca_file, timeout)))
    _report(outcome, options)


def _check(options: "Options") -> None:
    """Refuse an option that would have no effect."""
    from truecast.inputs.tables import WORKBOOKS, is_table
    from truecast.inputs.templates import placeholders

    if not options.writes_requests and (options.system or options.max_tokens):
        raise typer.BadParameter("--system and --max-tokens need --prompt; a request of OpenAI's form has its own")
    if options.prompt is not None and not options.has_documents and not placeholders(options.prompt):
        raise typer.BadParameter("it names no field of the rows; write one as {text}", param_hint="--prompt")
    if (options.confidence or options.thresholds) and options.writes_requests and not options.has_constraint:
        raise typer.BadParameter(
            "it needs --schema", param_hint="--confidence" if options.confidence else "--thresholds"
        )
    if options.thresholds and (options.confidence is False or not is_table(options.out)):
        raise typer.BadParameter("it needs confidence, and a .csv or .xlsx file as OUT", param_hint="--thresholds")
    if options.by_page and not options.has_documents:
        raise typer.BadParameter("it needs a document or a folder as IN", param_hint="--by-page")
    if options.sheet and options.source.suffix.lower() not in WORKBOOKS:
        raise typer.BadParameter("it needs an .xlsx file as IN", param_hint="--sheet")


def _report(outcome: "Outcome", options: "Options") -> None:
    tally = outcome.tally
    earlier = f" ({tally.kept:,} of them by an earlier run)" if tally.kept else ""
    blank = f", and {tally.blank:,} are blank pages" if tally.blank else ""
    typer.echo(f"{tally.kept + tally.answered:,} of {tally.total:,} rows are answered{earlier}{blank}.", err=True)
    if outcome.to_review is not None:
        typer.echo(f"Wrote {options.out}. Rows that need review: {outcome.to_review:,}.", err=True)
    for warning in outcome.warnings:
        typer.echo(f"warning: {printable(warning)}", err=True)
    if outcome.input_has_changed:
        fail(f"{options.source} changed during the run, and the answers are for its earlier rows; run this again")
    if tally.failed:
        fail(f"{tally.failed:,} failed, with the errors in {options.out}; run this again to retry only those")
    raise typer.Exit(CUT_SHORT if tally.truncated else 0)


def _shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"\s*([0-9]{1,6})\s*/\s*([0-9]{1,6})\s*", text)
    if not found or int(found[1]) >= int(found[2]):
        raise typer.BadParameter("write I/N with I from 0 to N-1, such as 0/4", param_hint="--shard")
    return int(found[1]), int(found[2])
