"""Showing how far a measurement is."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from rich import progress
from rich.console import Console


class Progress(Protocol):
    def __call__(self, stage: str, done: float) -> None:
        """`done` is the finished share of the stage, from 0 to 1."""


@contextmanager
def shown_progress() -> Iterator[Progress]:
    """On standard error: a bar in a terminal, and a line for each stage in a log."""
    console = Console(stderr=True)
    columns = (
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
    )
    tasks: dict[str, progress.TaskID] = {}
    with progress.Progress(*columns, console=console, refresh_per_second=2, disable=not console.is_terminal) as bars:

        def show(stage: str, done: float) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage, total=1)
                if not console.is_terminal:
                    console.out(f"measuring: {stage}")
            bars.update(tasks[stage], completed=min(done, 1))

        yield show
