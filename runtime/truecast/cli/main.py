"""The entry point. Subcommands import what is heavy only when they run."""

import typer

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def truecast() -> None:
    """Serve language models so that every successful answer matches its schema."""


def main() -> None:
    app()
