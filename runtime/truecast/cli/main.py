"""The entry point. Each subcommand imports its heavy dependencies only when it runs."""

from importlib import metadata
from typing import Annotated

import typer

from truecast.cli.ask import ask
from truecast.cli.batch import batch
from truecast.cli.bench import bench
from truecast.cli.check import check
from truecast.cli.declare import declare
from truecast.cli.doctor import doctor
from truecast.cli.eval import evaluate
from truecast.cli.serve import serve
from truecast.cli.size import size
from truecast.signals import exit_on_sigterm

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        typer.echo(f"truecast {metadata.version('truecast')}")
        raise typer.Exit


@app.callback()
def truecast(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    """Serve language models so that every successful answer matches its schema."""


for command in (serve, check, declare, ask, batch, evaluate, bench, size, doctor):
    app.command("eval" if command is evaluate else None)(command)


def main() -> None:
    exit_on_sigterm()
    app()
