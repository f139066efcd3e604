import os
import subprocess
import sys
from pathlib import Path

import pytest

from truecast.engines.tensorrt.folder import RankReport
from truecast.engines.tensorrt.hook import FOLDER_VARIABLE
from truecast.engines.tensorrt.ranks import Ranks, hook_problem
from truecast.grammars.compiled import CompiledGrammar


def modules_at_start(**variables):
    script = "import sys; print(*sys.modules)"
    environment = {name: value for name, value in os.environ.items() if name != FOLDER_VARIABLE} | variables
    return subprocess.check_output([sys.executable, "-c", script], env=environment, text=True).split()


class TestStartUp:
    def test_it_is_inert_in_other_processes(self):
        assert "truecast" not in modules_at_start()

    def test_where_it_is_wanted_it_imports_nothing_heavy(self, tmp_path):
        modules = modules_at_start(**{FOLDER_VARIABLE: str(tmp_path)})
        assert "truecast.engines.tensorrt.hook" in modules
        assert not {"torch", "xgrammar", "redis"} & set(modules)


@pytest.mark.parametrize(
    ("reports", "problem"),
    [
        ([], "the hook is live on 0 of 2 ranks"),
        ([RankReport(1, "1", "a")], "the hook is live on 1 of 2 ranks"),
        ([RankReport(1, "1", "a"), RankReport(2, "2", "a")], "a rank has XGrammar 2, and the server has 1"),
        ([RankReport(1, "1", "a"), RankReport(2, "1", "b")], "the ranks disagree on the vocabulary"),
        ([RankReport(1, "1", "a"), RankReport(2, "1", "a")], None),
    ],
)
def test_every_rank_must_agree_with_the_server(reports, problem):
    assert hook_problem(reports, ranks=2, xgrammar_version="1") == problem


class TestOfferedGrammars:
    @pytest.fixture
    def ranks(self):
        ranks = Ranks(0, max_offered_bytes=250_000)
        yield ranks
        ranks.close()

    @pytest.fixture
    def folder(self, ranks):
        return Path(os.environ[FOLDER_VARIABLE], "grammars")

    async def test_the_least_recently_used_make_room(self, ranks, folder):
        for key in "abac":
            await ranks.offer(CompiledGrammar(key, "", bytes(100_000)))
        assert sorted(path.name for path in folder.iterdir()) == ["a", "c"]

    async def test_a_folder_that_cannot_be_written_degrades_until_it_can(self, ranks, folder):
        grammar = CompiledGrammar("a", "", b"x")
        folder.rmdir()
        await ranks.offer(grammar)
        assert "cannot be written" in ranks.degraded
        folder.mkdir()
        await ranks.offer(grammar)
        assert ranks.degraded is None
