"""The server's side of the hook: offers grammars to the ranks, and reads their reports."""

import asyncio
import contextlib
import os
import signal
import tempfile
from collections import OrderedDict
from importlib.metadata import version
from pathlib import Path

from truecast.engines.tensorrt.folder import HookFolder, RankReport
from truecast.engines.tensorrt.hook import FOLDER_VARIABLE
from truecast.grammars.compiled import CompiledGrammar, Vocabulary
from truecast.grammars.limits import OFFERED_BYTES
from truecast.grammars.metrics import LOAD_SECONDS

_BLOCK_BYTES = 4096


class Ranks:
    """Create this before TensorRT-LLM is imported: MPI gives ranks the environment as it was at that moment."""

    def __init__(self, count: int, max_offered_bytes: int = OFFERED_BYTES) -> None:
        self._count = count
        self._temporary = tempfile.TemporaryDirectory(prefix="truecast-hook-", ignore_cleanup_errors=True)
        self._folder = HookFolder(Path(self._temporary.name))
        self._offered: OrderedDict[str, int] = OrderedDict()
        self._free_bytes = max_offered_bytes
        self._offering = asyncio.Lock()
        self._offer_problem: str | None = None
        self.reports: list[RankReport] = []
        os.environ[FOLDER_VARIABLE] = self._temporary.name

    @property
    def degraded(self) -> str | None:
        problem = self._offer_problem or hook_problem(self.reports, self._count, version("xgrammar"))
        return problem and f"{problem}, so new grammars are compiled while the batch waits"

    def vocabulary(self) -> Vocabulary | None:
        scope = next((report.scope for report in self.reports if report.scope), None)
        return self._folder.read_vocabulary(scope) if scope else None

    def refresh(self) -> list[int]:
        """Read the reports again, and return the process ids of the ranks that have died. Blocks on files."""
        earlier, self.reports = self.reports, self._folder.read_reports()
        if earlier and self.reports:  # every rank loads the same grammars, so one speaks for all
            first = self.reports[0]
            if new := first.loads - earlier[0].loads:
                for seconds in first.latest_load_seconds[-new:]:
                    LOAD_SECONDS.observe(seconds)
        return [report.pid for report in self.reports if not self._folder.is_alive(report.pid)]

    def found_slow(self, grammar: CompiledGrammar, since: float) -> bool:
        return any(report.slow_grammars.get(grammar.key, 0) > since for report in self.reports)

    async def offer(self, grammar: CompiledGrammar) -> None:
        """Have the grammar in the folder, where it stays until many others have come after it."""
        if grammar.key in self._offered:
            self._offered.move_to_end(grammar.key)
        else:
            await asyncio.shield(self._write(grammar))  # or the books and the folder could disagree

    def kill(self) -> None:
        for report in self.reports:
            with contextlib.suppress(OSError):
                if self._folder.is_alive(report.pid):  # so the id is still the rank's
                    os.kill(report.pid, signal.SIGKILL)

    def close(self) -> None:
        os.environ.pop(FOLDER_VARIABLE, None)
        self._temporary.cleanup()

    async def _write(self, grammar: CompiledGrammar) -> None:
        size = len(grammar.compressed) + _BLOCK_BYTES
        async with self._offering:
            if grammar.key in self._offered:
                return
            try:
                while self._offered and self._free_bytes < size:
                    oldest, freed = self._offered.popitem(last=False)
                    self._free_bytes += freed
                    await asyncio.to_thread(self._folder.remove_grammar, oldest)
                await asyncio.to_thread(self._folder.write_grammar, grammar.key, grammar.compressed)
            except OSError as error:
                self._offer_problem = f"{self._temporary.name} cannot be written ({error.strerror})"
                return
            self._offer_problem = None
            self._offered[grammar.key] = size
            self._free_bytes -= size


def hook_problem(reports: list[RankReport], ranks: int, xgrammar_version: str) -> str | None:
    if len(reports) < ranks:
        return f"the hook is live on {len(reports)} of {ranks} ranks"
    for report in reports:
        if report.xgrammar_version != xgrammar_version:
            return f"a rank has XGrammar {report.xgrammar_version}, and the server has {xgrammar_version}"
        if report.problem:
            return report.problem
    if len({report.scope for report in reports}) > 1:
        return "the ranks disagree on the vocabulary"
    return None
