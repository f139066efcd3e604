"""The server's side of the hook: writes grammars for the engine's processes, and reads their reports."""

import asyncio
import contextlib
import logging
import os
import signal
import tempfile
import threading
from collections import OrderedDict
from importlib.metadata import version
from pathlib import Path

from truecast.engines.hook.folder import HookFolder, ProcessReport
from truecast.engines.interface import EngineError, UnusableGrammarError
from truecast.grammars.compiled import CompiledGrammar
from truecast.grammars.limits import HOOK_FOLDER_BYTES
from truecast.grammars.matcher import MaskFault
from truecast.grammars.metrics import LOAD_SECONDS
from truecast.grammars.vocabulary import Vocabulary

_BLOCK_BYTES = 4096
_REFRESH_SECONDS = 1.0

logger = logging.getLogger(__name__)


class HookedProcesses:
    """The `count` processes in which an engine computes masks. The environment `variable` tells them the folder."""

    def __init__(self, variable: str, count: int, max_bytes: int = HOOK_FOLDER_BYTES) -> None:
        self.count = count
        self._variable = variable
        self._refresh_lock = threading.Lock()
        self._temporary = tempfile.TemporaryDirectory(prefix="truecast-hook-", ignore_cleanup_errors=True)
        self.folder = HookFolder(Path(self._temporary.name))
        self.folder.create()
        self._is_closed = False
        self._lost_files = False
        self._read_problem: str | None = None
        self._written_sizes: OrderedDict[str, int] = OrderedDict()
        self._free_bytes = max_bytes
        self._write_lock = asyncio.Lock()
        self._write_problem: str | None = None
        self.reports: list[ProcessReport] = []
        os.environ[variable] = self._temporary.name

    @property
    def problem(self) -> str | None:
        """Why the processes cannot load the server's grammars."""
        return self._write_problem or self._read_problem or hook_problem(self.reports, self.count, version("xgrammar"))

    @property
    def is_attached(self) -> bool:
        return any(report.scope for report in self.reports)

    @property
    def fault(self) -> str | None:
        """Why the engine has stopped, if a process has reported that."""
        return next((report.fault for report in self.reports if report.fault), None)

    def vocabulary(self) -> Vocabulary | None:
        scope = next((report.scope for report in self.reports if report.scope), None)
        return self.folder.read_vocabulary(scope) if scope else None

    def refresh(self) -> list[int]:
        """Read the reports again, and return the ids of the processes that have died. Blocks on files."""
        with self._refresh_lock:
            try:
                self._restore_folder()
                self._read_reports()
                dead = [report.pid for report in self.reports if not self.folder.is_alive(report.pid)]
            except OSError as error:
                if not self._read_problem:
                    logger.error("cannot read the engine's reports", extra={"cause": str(error)})
                self._read_problem = f"{self._temporary.name} cannot be read ({error.strerror})"
                return []
            self._read_problem = None
            return dead

    def mask_fault(self, request: str) -> MaskFault | None:
        """Why the masks of the request with this name failed, if the reports say so."""
        names = (report.mask_faults.get(request) for report in self.reports)
        return next((MaskFault[name] for name in names if name), None)

    async def keep_refreshing(self) -> None:
        """The reports bring the times of grammar loads to the metrics."""
        while True:
            await asyncio.sleep(_REFRESH_SECONDS)
            await asyncio.to_thread(self.refresh)

    async def explain(self, request: str, grammar: CompiledGrammar | None, reason: str) -> EngineError:
        """The error for a request that the engine has ended early."""
        if grammar:
            await asyncio.to_thread(self.refresh)
            if fault := self.mask_fault(request):
                return UnusableGrammarError(fault)
            self.invalidate(grammar)  # its file may be gone, so the next request writes it again
        return EngineError(f"the engine ended the request early ({reason}); the server's log has the cause")

    async def write_grammar(self, grammar: CompiledGrammar) -> str | None:
        """Write the grammar to the folder, which is an LRU cache. Returns the cause if that fails, otherwise None."""
        if self._lost_files:
            self._lost_files = False
            self._free_bytes += sum(self._written_sizes.values())
            self._written_sizes.clear()
        if grammar.key in self._written_sizes:
            self._written_sizes.move_to_end(grammar.key)
            return None
        await asyncio.shield(self._write(grammar))  # a cancelled write could leave the index out of date
        return self._write_problem

    def invalidate(self, grammar: CompiledGrammar) -> None:
        """Forget that the grammar is in the folder, so that its file is written again on its next use."""
        self._free_bytes += self._written_sizes.pop(grammar.key, 0)

    def kill(self) -> None:
        for report in self.reports:
            with contextlib.suppress(OSError):
                if self.folder.is_alive(report.pid):  # otherwise the pid may have been reused
                    os.kill(report.pid, signal.SIGKILL)

    def close(self) -> None:
        os.environ.pop(self._variable, None)
        with self._refresh_lock:
            self._is_closed = True
            self.folder.close()
            self._temporary.cleanup()

    def _restore_folder(self) -> None:
        if not self._is_closed and self.folder.create():
            logger.warning("the folder shared with the engine was deleted, and is made again")
            self._lost_files = True

    def _read_reports(self) -> None:
        """A report whose file was deleted still holds, until its process writes the next one."""
        earlier = self.reports
        self.reports = list({report.pid: report for report in (*earlier, *self.folder.read_reports())}.values())
        # All processes load the same grammars, so only the one with the most loads is recorded.
        busiest = max(self.reports, key=lambda report: report.loads, default=None)
        if busiest and (new := busiest.loads - max((report.loads for report in earlier), default=0)) > 0:
            for seconds in busiest.latest_load_seconds[-new:]:
                LOAD_SECONDS.observe(seconds)

    async def _write(self, grammar: CompiledGrammar) -> None:
        size = len(grammar.compressed) + _BLOCK_BYTES
        async with self._write_lock:
            if grammar.key in self._written_sizes:
                return
            try:
                while self._written_sizes and self._free_bytes < size:
                    oldest, freed = self._written_sizes.popitem(last=False)
                    self._free_bytes += freed
                    await asyncio.to_thread(self.folder.remove_grammar, oldest)
                await asyncio.to_thread(self._restore_folder)
                await asyncio.to_thread(self.folder.write_grammar, grammar.key, grammar.compressed)
            except OSError as error:
                self._write_problem = f"{self._temporary.name} cannot be written ({error.strerror})"
                return
            self._write_problem = None
            self._written_sizes[grammar.key] = size
            self._free_bytes -= size


def hook_problem(reports: list[ProcessReport], count: int, xgrammar_version: str) -> str | None:
    if len(reports) < count:
        return f"the hook is running in {len(reports)} of the engine's {count} processes"
    for report in reports:
        if report.xgrammar_version != xgrammar_version:
            return f"the engine has XGrammar {report.xgrammar_version}, and the server has {xgrammar_version}"
        if report.problem:
            return report.problem
    if len({report.scope for report in reports}) > 1:
        return "the engine's processes disagree on the vocabulary"
    return None
