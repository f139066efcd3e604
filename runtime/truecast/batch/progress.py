"""Shows a batch's progress and its failures on standard error."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console

from truecast.batch.results import Result
from truecast.batch.rows import Row
from truecast.batch.run import Progress, Tally
from truecast.client.errors import printable

LOG_SECONDS = 10
SHOWN_FAILURES = 50


class _Display:
    """A terminal gets a bar. A log gets a line now and then."""

    def __init__(self, tally: Tally, bar: progress.Progress) -> None:
        self._tally = tally
        self._bar = bar
        self._task = bar.add_task("", total=tally.total, completed=tally.finished)
        self._next_line = {"count": time.monotonic() + LOG_SECONDS, "waiting": 0}

    def finished(self, row: Row, result: Result) -> None:
        tally = self._tally
        self._bar.update(self._task, completed=tally.finished)
        if result.error and result.has_failed and tally.failed <= SHOWN_FAILURES:
            self._show(f"{row.place} failed: {result.error['message']}")
        elif result.is_truncated and tally.truncated <= SHOWN_FAILURES:
            self._show(f"{row.place} was cut short")
        if self._bar.disable and self._is_due("count"):
            self._show(f"{tally.finished:,} of {tally.total:,} rows, {tally.failed:,} failed")

    def waiting(self, row: Row, cause: Exception) -> None:
        if self._is_due("waiting"):
            self._show(f"{row.place} will be sent again: {cause}")

    def _is_due(self, kind: str) -> bool:
        if is_due := time.monotonic() >= self._next_line[kind]:
            self._next_line[kind] = time.monotonic() + LOG_SECONDS
        return is_due

    def _show(self, text: str) -> None:
        self._bar.console.out(printable(text), highlight=False)


@contextmanager
def progress_display(tally: Tally) -> Iterator[Progress]:
    console = Console(stderr=True)
    columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn())
    with progress.Progress(*columns, console=console, refresh_per_second=2, disable=not console.is_terminal) as bar:
        yield _Display(tally, bar)
