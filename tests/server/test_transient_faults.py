"""A transient fault is reported as the server's own, and what it stopped is tried again."""

import json
import re
from pathlib import Path

import pytest

from tests.isolation import jobs
from tests.support import api
from tests.support.model import model_folder
from tests.support.threaded_server import ThreadedServer
from tests.support.waiting import eventually
from truecast import tasks
from truecast.engines.interface import EngineError
from truecast.grammars import limits as grammar_limits
from truecast.isolation.errors import CrashError
from truecast.isolation.pool import WorkerPool
from truecast.server import declared, reloading

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def schemas_file(tmp_path_factory):
    file = tmp_path_factory.mktemp("declared") / "schemas.json"
    file.write_text('{"schemas": []}')
    return file


@pytest.fixture(scope="module")
def server(schemas_file):
    with ThreadedServer({"model": str(model_folder())}, schemas=schemas_file) as server:
        yield server


def failing(error):
    async def fail(*_):
        raise error

    return fail


async def test_a_constraint_whose_worker_crashed_is_tried_again(server, monkeypatch):
    monkeypatch.setattr(grammar_limits, "FAILURE_SECONDS", 0.2)
    with monkeypatch.context() as patch:
        patch.setattr(WorkerPool, "run", failing(CrashError("crashed its process")))
        assert "crashed" in api.refusal(api.post(server, regex="abc"), 400)["message"]
    await eventually(lambda: api.post(server, regex="abc").status_code == 200)


@pytest.mark.parametrize("job", ["build_timed", "compile_grammar", "find_fault", "shortest_ending"])
def test_a_worker_that_keeps_being_killed_is_a_server_error_that_is_not_remembered(server, monkeypatch, tmp_path, job):
    run, word = WorkerPool.run, job.replace("_", "")
    fields = {"regex": f"(?={word}){word}", "on_token_limit": "close"}

    def killed(pool, function, *rest):
        return (
            run(pool, jobs.get_killed, 9, tmp_path / "runs") if function.__name__ == job else run(pool, function, *rest)
        )

    with monkeypatch.context() as patch:
        patch.setattr(WorkerPool, "run", killed)
        assert "its process was killed" in api.refusal(api.post(server, **fields), 500)["message"]
    assert api.ask(server, **fields).content == word


async def test_a_background_task_that_fails_is_reported_and_goes_on(server, schemas_file, monkeypatch, caplog):
    def served():
        return api.client.get(f"{server.url}/readyz").json()["schemas"]

    monkeypatch.setattr(tasks, "RESTART_SECONDS", 0)
    with monkeypatch.context() as patch:
        patch.setattr(declared.DeclaredSchemas, "declare", failing(KeyError("a bug")))
        schemas_file.write_text(json.dumps({"schemas": [{"name": "later", "choices": ["a"]}]}))
        await eventually(lambda: "KeyError: 'a bug'" in caplog.text)
    assert server.metric("truecast_background_task_failures_total", task="schemas")
    await eventually(lambda: served() == ["later"])


def test_no_task_is_started_without_supervision():
    """Each file listed here awaits its task, or cancels it when its request ends."""
    root = Path(__file__).parents[2]
    sources = [*root.glob("runtime/truecast/**/*.py"), *root.glob("operator/**/*.py")]
    starters = {path.name for path in sources if re.search(r"asyncio\.create_task|ensure_future", path.read_text())}
    assert starters == {"tasks.py", "responder.py", "streaming.py", "controller.py", "reader.py", "warm_up.py"}


async def test_a_declared_schema_that_the_engine_failed_on_is_tried_again(server, schemas_file, monkeypatch):
    def refused():
        return api.client.get(f"{server.url}/readyz").json()["refusedSchemas"]

    monkeypatch.setattr(reloading, "FAILURE_SECONDS", 0)
    with monkeypatch.context() as patch:
        patch.setattr(server.engine, "preload", failing(EngineError("not now")))
        schemas_file.write_text(json.dumps({"schemas": [{"name": "word", "choices": ["a"]}]}))
        await eventually(lambda: refused() == {"word": "not now"})
    await eventually(lambda: not refused())
