"""Examines schemas in the background, so that no reconcile ever waits for one."""

import asyncio
import contextlib
import importlib.metadata
import logging
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from typing import Self

from truecast.isolation.errors import BusyError, IsolationError
from truecast.isolation.pool import WorkerPool
from truecast.spec.schemas import DeclaredSchema
from truecast.spec.status import SchemaState, SchemaStatus
from truecast_operator import metrics
from truecast_operator.digests import digest
from truecast_operator.kube.kinds import Key
from truecast_operator.schemas.examine import examine, refusal, warm_up

CPU_SECONDS = 30
MEMORY_BYTES = 256 << 20
BUSY_RETRY_SECONDS = 5

_COMPILER_VERSION = importlib.metadata.version("truecast")

logger = logging.getLogger(__name__)


class SchemaChecker:
    """A verdict lives in the resource's status. It is kept here only on its way there."""

    def __init__(self, pool: WorkerPool, on_done: Callable[[Key], None]) -> None:
        self._pool = pool
        self._on_done = on_done
        self._fresh: dict[Key, dict[str, SchemaStatus]] = {}
        self._jobs: dict[Key, tuple[set[str], asyncio.Task[None]]] = {}

    @classmethod
    @contextlib.asynccontextmanager
    async def open(cls, on_done: Callable[[Key], None]) -> AsyncIterator[Self]:
        pool = WorkerPool(
            "schemas", size=1, seconds=CPU_SECONDS, memory_bytes=MEMORY_BYTES, initializer=warm_up, low_priority=True
        )
        async with pool:
            checker = cls(pool, on_done)
            try:
                yield checker
            finally:
                for key in list(checker._jobs):
                    checker.forget(key)

    def verdicts(
        self, key: Key, schemas: Sequence[DeclaredSchema], recorded: Iterable[SchemaStatus]
    ) -> tuple[SchemaStatus, ...]:
        """What is known now. Work starts on the pending ones, and `on_done` is called when it ends."""
        digests = [digest([_COMPILER_VERSION, schema.model_dump(exclude_none=True)]) for schema in schemas]
        known = {verdict.digest: verdict for verdict in recorded if verdict.digest}
        fresh = self._fresh.setdefault(key, {})
        for stale in fresh.keys() - (set(digests) - known.keys()):
            del fresh[stale]
        known |= fresh

        verdicts, pending = [], {}
        for schema, fingerprint in zip(schemas, digests, strict=True):
            if reference := schema.config_map_key_ref:
                problem = f"ConfigMap {reference.name} does not exist, or has no key {reference.key}"
                verdicts.append(refusal(schema, problem))
            elif fingerprint in known:
                verdicts.append(known[fingerprint])
            else:
                verdicts.append(SchemaStatus(name=schema.name, state=SchemaState.PENDING))
                pending[fingerprint] = schema
        self._work_on(key, pending)
        return tuple(verdicts)

    def forget(self, key: Key) -> None:
        self._work_on(key, {})
        self._fresh.pop(key, None)

    def _work_on(self, key: Key, pending: dict[str, DeclaredSchema]) -> None:
        if key in self._jobs:
            remaining, task = self._jobs[key]
            if pending and pending.keys() == remaining:
                return
            task.cancel()
            del self._jobs[key]
        if pending:
            self._jobs[key] = (set(pending), asyncio.create_task(self._examine_all(key, pending)))

    async def _examine_all(self, key: Key, pending: dict[str, DeclaredSchema]) -> None:
        # One at a time, so that a resource with many costly schemas takes a single place in the pool.
        for fingerprint, schema in pending.items():
            verdict = await self._examine(schema)
            metrics.SCHEMA_CHECKS.labels(verdict.state).inc()
            self._fresh[key][fingerprint] = verdict.model_copy(update={"digest": fingerprint})
            self._jobs[key][0].discard(fingerprint)
        self._on_done(key)

    async def _examine(self, schema: DeclaredSchema) -> SchemaStatus:
        while True:
            try:
                return await self._pool.run(examine, schema)
            except BusyError:
                await asyncio.sleep(BUSY_RETRY_SECONDS)
            except IsolationError as error:
                return refusal(schema, f"examining the schema {error}; make it smaller, or loosen its bounds")
            except Exception as error:
                logger.exception("the schema compiler failed", extra={"schema": schema.name})
                return refusal(schema, f"the schema compiler failed with {error!r}; please report this")
