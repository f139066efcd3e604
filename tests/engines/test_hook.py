"""The server's side of the folder that engines load grammars from."""

import os
import shutil
from pathlib import Path

import pytest
import zstandard

from truecast.engines.hook.folder import ProcessReport
from truecast.engines.hook.processes import HookedProcesses, hook_problem
from truecast.engines.hook.reporter import Reporter
from truecast.grammars.compiled import CompiledGrammar
from truecast.grammars.matcher import MaskFault

FOLDER_VARIABLE = "TRUECAST_TEST_FOLDER"


@pytest.mark.parametrize(
    ("reports", "problem"),
    [
        ([], "the hook is running in 0 of the engine's 2 processes"),
        ([ProcessReport(1, "1", "a")], "the hook is running in 1 of the engine's 2 processes"),
        ([ProcessReport(1, "1", "a"), ProcessReport(2, "2", "a")], "the engine has XGrammar 2, and the server has 1"),
        ([ProcessReport(1, "1", "a"), ProcessReport(2, "1", "b")], "the engine's processes disagree on the vocabulary"),
        ([ProcessReport(1, "1", "a"), ProcessReport(2, "1", "a")], None),
    ],
)
def test_every_process_must_agree_with_the_server(reports, problem):
    assert hook_problem(reports, count=2, xgrammar_version="1") == problem


class TestWritingGrammars:
    @pytest.fixture
    def processes(self):
        processes = HookedProcesses(FOLDER_VARIABLE, 0, max_bytes=250_000)
        yield processes
        processes.close()

    @pytest.fixture
    def folder(self, processes):
        return Path(os.environ[FOLDER_VARIABLE], "grammars")

    async def test_the_least_recently_used_grammar_is_evicted(self, processes, folder):
        for key in "abac":
            await processes.write_grammar(CompiledGrammar(key, "xgrammar", "", bytes(100_000)))
        assert sorted(path.name for path in folder.iterdir()) == ["a", "c"]

    async def test_an_unwritable_folder_is_reported_until_a_write_succeeds(self, processes, folder):
        grammar = CompiledGrammar("a", "xgrammar", "", zstandard.compress(b"x"))
        folder.rmdir()
        folder.touch()
        await processes.write_grammar(grammar)
        assert "cannot be written" in processes.problem
        folder.unlink()
        await processes.write_grammar(grammar)
        assert processes.problem is None

    async def test_a_deleted_folder_is_made_again_and_the_watch_on_the_masks_goes_on(self, processes, folder, caplog):
        reporter, grammar = Reporter(processes.folder), CompiledGrammar("a", "xgrammar", "", zstandard.compress(b"x"))
        reporter.grammar_loaded(0.1)
        await processes.write_grammar(grammar)
        processes.refresh()

        shutil.rmtree(folder.parent)
        assert (processes.refresh(), len(processes.reports), processes.problem) == ([], 1, None)
        assert "was deleted" in caplog.text
        await processes.write_grammar(grammar)
        assert processes.folder.read_grammar("a") == "x"
        reporter.mask_failed("a", MaskFault.TOO_SLOW)
        processes.refresh()
        assert processes.mask_fault("a") is MaskFault.TOO_SLOW
