"""The hook's side of the folder: writes the reports of one engine process for the server to read."""

import contextlib
import os
import threading
from collections.abc import Iterator
from importlib.metadata import version

from truecast.engines.hook.folder import HookFolder, ProcessReport
from truecast.grammars.matcher import MaskFault

_REPORTED_LOADS = 64
_REPORTED_MASK_FAULTS = 256


class Reporter:
    """Updates this process's report from any thread. Write errors are ignored, since they would end the engine."""

    def __init__(self, folder: HookFolder) -> None:
        folder.mark_alive()
        self._folder = folder
        self._report = ProcessReport(os.getpid(), version("xgrammar"))
        self._lock = threading.RLock()

    @contextlib.contextmanager
    def updating(self) -> Iterator[ProcessReport]:
        """Yield the report for editing, and write it to the folder when the block ends."""
        with self._lock:
            yield self._report
            with contextlib.suppress(OSError):
                self._folder.write_report(self._report)

    def grammar_loaded(self, seconds: float) -> None:
        with self.updating() as report:
            report.loads += 1
            report.latest_load_seconds = [*report.latest_load_seconds, seconds][-_REPORTED_LOADS:]
            report.problem = None

    def mask_failed(self, request: str, fault: MaskFault | None) -> None:
        """None takes the request's fault back."""
        with self.updating() as report:
            others = [pair for pair in report.mask_faults.items() if pair[0] != request]
            report.mask_faults = dict([*others, (request, fault.name)][-_REPORTED_MASK_FAULTS:] if fault else others)

    def engine_failed(self, cause: str) -> None:
        """Report why the engine stopped. Only the first cause is kept, since later errors follow from it."""
        with self.updating() as report:
            report.fault = report.fault or cause
