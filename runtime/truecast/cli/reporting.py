"""The options and the output of the commands that write reports."""

import json
import os
from pathlib import Path
from typing import Annotated

import typer

from truecast.cli.options import fail
from truecast.measure.records import Record
from truecast.measure.report.parts import Report

_PANEL = "Output"

JsonFile = Annotated[Path | None, typer.Option("--json", help="Write the result as JSON.", rich_help_panel=_PANEL)]
HtmlFile = Annotated[
    Path | None, typer.Option("--html", help="Write an HTML report with plots.", rich_help_panel=_PANEL)
]


def check_outputs(outputs: list[Path | None], inputs: list[Path | str | None]) -> None:
    """Fail if an output cannot be written or would overwrite an input. Call it before a long measurement starts."""
    names = [str(path) for path in inputs if path]
    files = [*names, *(name.rpartition("#")[0] for name in names if "#" in name)]  # MANIFEST#NAME
    taken = {Path(file).resolve() for file in files}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            fail(f"{path} is named twice, and would be overwritten")
        if path.is_dir() or not path.parent.is_dir():
            fail(f"cannot write {path}: {'it is a folder' if path.is_dir() else 'its folder does not exist'}")
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            fail(f"cannot write {path}: permission denied")
        taken.add(path.resolve())


def write_outputs(
    result: Record,
    report: Report,
    json_file: Path | None,
    html_file: Path | None,
    others: dict[Path, str] | None = None,
) -> None:
    """Write the result files and print the report. The files come first, so that a closed pipe cannot lose them."""
    from truecast.measure.report.page import page
    from truecast.measure.report.terminal import print_report

    try:
        for path, text in (others or {}).items():
            path.write_text(text, encoding="utf-8")
        if json_file:
            json_file.write_text(json.dumps(result.model_dump(mode="json"), indent=2) + "\n")
        if html_file:
            html_file.write_text(page(report), encoding="utf-8")
    except OSError as error:
        fail(f"cannot write {error.filename or 'the result'}: {error.strerror}")
    finally:
        print_report(report)
