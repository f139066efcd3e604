"""Keeps a pod of a new revision unready until the operator approves it, and runs its acceptance tests."""

import asyncio
import logging
import socket
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import httpx
from prometheus_client import CollectorRegistry

from truecast.api.app import api_app
from truecast.api.state import ServerState
from truecast.client.requests import Endpoint
from truecast.generation.metrics import Metrics
from truecast.generation.scheduler.scheduler import Scheduler
from truecast.measure.quality.acceptance import Subject, run_acceptance
from truecast.protocol.report import AcceptanceResult, PodReport
from truecast.spec.declarations import Declaration
from truecast.spec.documents import read_text
from truecast.spec.release import CASES_FILE, RELEASE_FILE, AcceptanceTest, ReleaseFile
from truecast.spec.schemas import DeclaredSchema, declarations_by_name

POLL_SECONDS = 0.5
CONCURRENT_CASES = 8
CONCURRENT_CASES_WHILE_SERVING = 2

logger = logging.getLogger(__name__)


class ReleaseGate:
    """Once it is open it stays open, so a pod that serves never depends on the operator."""

    def __init__(self, folder: Path | None, revision: str) -> None:
        self._folder = folder
        self._revision = revision
        self.is_open = folder is None
        self.result: AcceptanceResult | None = None

    async def follow(self, state: ServerState, health: Callable[[], PodReport], *, thinks: bool) -> None:
        if (folder := self._folder) is None:
            return
        begun, testing = None, None
        async with asyncio.TaskGroup() as group:
            while True:
                file = await asyncio.to_thread(_read, folder)
                if not self.is_open and self._revision in file.released:
                    self.is_open = True
                    logger.info("the revision is approved", extra={"revision": self._revision})
                test = file.test if file.test and self._is_due(file.test, health()) else None
                if (test and test.id) != begun:
                    begun, self.result = test and test.id, None
                    if testing:
                        testing.cancel()
                    testing = test and group.create_task(self._run(test, folder / CASES_FILE, state, health(), thinks))
                await asyncio.sleep(POLL_SECONDS)

    def _is_due(self, test: AcceptanceTest, report: PodReport) -> bool:
        is_ours = test.revision == self._revision and test.pod in (None, socket.gethostname())
        return is_ours and bool(test.edited_schema or test.schemas_digest == report.schemas_digest)

    async def _run(
        self, test: AcceptanceTest, cases: Path, state: ServerState, report: PodReport, thinks: bool
    ) -> None:
        logger.info("running the acceptance test")
        if report.refused_adapters and not self.is_open:  # the new revision would refuse their requests
            causes = (f"Adapter {name}: {cause}" for name, cause in report.refused_adapters.items())
            result = AcceptanceResult(id=test.id, passed=False, message=". ".join(causes))
        elif not test.edited_schema and (cause := report.refused_schemas.get(test.schema_name)):
            result = AcceptanceResult(id=test.id, passed=False, message=f"Schema {test.schema_name}: {cause}")
        else:
            result = await run_acceptance(test, cases, self._subject(test, state, thinks))
        logger.info("the acceptance test has ended", extra={"passed": result.passed, "result": result.message})
        self.result = result

    def _subject(self, test: AcceptanceTest, state: ServerState, thinks: bool) -> Subject:
        models, spec = state.models, state.models.spec
        declaration = _edited(test) if test.edited_schema else models.schemas[test.schema_name]
        private = _private(replace(state, models=replace(models, schemas={test.schema_name: declaration})))
        concurrency = CONCURRENT_CASES_WHILE_SERVING if self.is_open else CONCURRENT_CASES
        return Subject(
            Endpoint("http://localhost", transport=httpx.ASGITransport(api_app(private, []))),
            model=f"{test.adapter or models.name}/{test.schema_name}",
            declaration=declaration,
            thinking_tokens=spec.serving.reasoning.max_tokens if thinks else 0,
            concurrency=min(concurrency, state.scheduler.slots.batch_size),
        )


def _read(folder: Path) -> ReleaseFile:
    path = folder / RELEASE_FILE
    return ReleaseFile.model_validate_json(read_text(path)) if path.exists() else ReleaseFile()


def _edited(test: AcceptanceTest) -> Declaration:
    schema = DeclaredSchema(name=test.schema_name, jsonSchema=test.edited_schema, **dict(test.edited_prompt or ()))
    return declarations_by_name([schema])[schema.name]


def _private(state: ServerState) -> ServerState:
    """The same server with no keys and with metrics of its own, so that no alert or canary counts the cases."""
    metrics, spec = Metrics(CollectorRegistry()), state.models.spec
    pipeline = state.loaded()._replace(responder=replace(state.loaded().responder, metrics=metrics))
    return replace(
        state,
        metrics=metrics,
        scheduler=Scheduler(spec, metrics, monitor=state.scheduler.monitor),
        keys=None,
        pipeline=pipeline,
    )
