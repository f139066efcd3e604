"""Watches that start and stop at run time: on objects that models refer to, and on kinds whose CRD may be missing."""

import asyncio
import functools
import logging
from collections.abc import Callable, Collection
from http import HTTPStatus

from truecast.tasks import restarting
from truecast_operator.control.inventory import Inventory
from truecast_operator.control.queue import WorkQueue
from truecast_operator.kube.api import Api, ApiError
from truecast_operator.kube.kinds import Key, Kind, Reference
from truecast_operator.names import MANAGED_SELECTOR

RECONNECT_SECONDS = 2.0
MISSING_CRD_SECONDS = 5.0

logger = logging.getLogger(__name__)


class ReferenceFollower:
    """Keeps one watch on each object that a model refers to. The watch asks only for the metadata."""

    def __init__(self, api: Api, queue: WorkQueue, tasks: asyncio.TaskGroup) -> None:
        self._api = api
        self._queue = queue
        self._tasks = tasks
        self._references: dict[Key, set[Reference]] = {}
        self._dependents: dict[Reference, set[Key]] = {}
        self._watches: dict[Reference, asyncio.Task[None]] = {}

    def follow(self, model: Key, references: Collection[Reference]) -> None:
        before, now = self._references.pop(model, set()), set(references)
        if now:
            self._references[model] = now
        for reference in now - before:
            self._dependents.setdefault(reference, set()).add(model)
            if reference not in self._watches:
                watch = restarting("reference_watch", functools.partial(self._watch, reference))
                self._watches[reference] = self._tasks.create_task(watch)
        for reference in before - now:
            self._dependents[reference].remove(model)
            if not self._dependents[reference]:
                del self._dependents[reference]
                self._watches.pop(reference).cancel()

    async def _watch(self, reference: Reference) -> None:
        def enqueue_dependents(enqueue: Callable[[Key], None]) -> None:
            for model in self._dependents[reference]:
                enqueue(model)

        await _follow(
            self._api,
            reference.kind,
            reference.namespace,
            on_change=lambda _: enqueue_dependents(self._queue.add),
            on_resync=lambda: enqueue_dependents(self._queue.add_routine),
            **({"fieldSelector": f"metadata.name={reference.name}"} if reference.name else {}),
        )


async def follow_add_on(api: Api, kind: Kind, namespace: str | None, queue: WorkQueue, inventory: Inventory) -> None:
    """Watches the children of an add-on's kind. Every model is reconciled when the CRD is installed or removed."""
    await _follow(
        api,
        kind,
        namespace,
        on_change=queue.add,
        on_resync=lambda: inventory.resync(namespace),
        labelSelector=MANAGED_SELECTOR,
    )


async def _follow(
    api: Api,
    kind: Kind,
    namespace: str | None,
    *,
    on_change: Callable[[Key], None],
    on_resync: Callable[[], None],
    **selector: str,
) -> None:
    """Watches a kind until cancelled, resuming each watch at the last resourceVersion.

    If it cannot resume, a change may have been missed, so it calls `on_resync`.
    """
    version = None
    while True:
        pause = RECONNECT_SECONDS
        try:
            if version is None:
                version = await api.latest_version(kind, namespace, **selector)
                on_resync()
            async for new_version, changed in api.watch(kind, namespace, version, **selector):
                version = new_version
                if changed:
                    on_change(changed)
        except ApiError as error:
            if error.code == HTTPStatus.NOT_FOUND:
                if version is not None:
                    on_resync()
                version, pause = None, MISSING_CRD_SECONDS
            elif error.code == HTTPStatus.GONE:
                version = None
            else:
                logger.warning("cannot watch a kind", extra={"kind": kind.name, "error": str(error)})
        await asyncio.sleep(pause)
