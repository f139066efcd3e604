"""Watches that come and go while the operator runs: on referenced ConfigMaps, and on kinds whose CRD may be absent."""

import asyncio
import logging
from collections.abc import Callable, Collection
from http import HTTPStatus

from truecast_operator.control.inventory import Inventory
from truecast_operator.control.queue import WorkQueue
from truecast_operator.kube.api import Api, ApiError
from truecast_operator.kube.kinds import CONFIG_MAP, Key, Kind, key_of
from truecast_operator.names import MANAGED_SELECTOR

RECONNECT_SECONDS = 2.0
MISSING_CRD_SECONDS = 5.0

logger = logging.getLogger(__name__)


class ConfigMapFollower:
    """One watch, by name, for each ConfigMap that some model refers to."""

    def __init__(self, api: Api, queue: WorkQueue, tasks: asyncio.TaskGroup) -> None:
        self._api = api
        self._queue = queue
        self._tasks = tasks
        self._references: dict[Key, set[Key]] = {}
        self._readers: dict[Key, set[Key]] = {}
        self._watches: dict[Key, asyncio.Task[None]] = {}

    def follow(self, model: Key, names: Collection[str]) -> None:
        before, now = self._references.pop(model, set()), {Key(model.namespace, name) for name in names}
        if now:
            self._references[model] = now
        for config_map in now - before:
            self._readers.setdefault(config_map, set()).add(model)
            if config_map not in self._watches:
                self._watches[config_map] = self._tasks.create_task(self._watch(config_map))
        for config_map in before - now:
            self._readers[config_map].remove(model)
            if not self._readers[config_map]:
                del self._readers[config_map]
                self._watches.pop(config_map).cancel()

    async def _watch(self, config_map: Key) -> None:
        def tell_readers(enqueue: Callable[[Key], None]) -> None:
            for model in self._readers[config_map]:
                enqueue(model)

        selector = f"metadata.name={config_map.name}"
        while True:
            try:
                async with self._api.watch(CONFIG_MAP, config_map.namespace, fieldSelector=selector) as changes:
                    tell_readers(self._queue.add_routine)  # it may have been deleted while we were not watching
                    async for _ in changes:
                        tell_readers(self._queue.add)
            except ApiError as error:
                logger.warning("cannot watch a ConfigMap", extra={"object": str(config_map), "error": str(error)})
            await asyncio.sleep(RECONNECT_SECONDS)


async def follow_add_on(api: Api, kind: Kind, namespace: str | None, queue: WorkQueue, inventory: Inventory) -> None:
    """Watch our children of a kind for as long as its CRD is there, and reconcile every model when it comes or goes."""
    installed = False
    while True:
        try:
            async with api.watch(kind, namespace, labelSelector=MANAGED_SELECTOR) as children:
                if not installed:
                    installed = True
                    inventory.sweep(namespace)
                async for child in children:
                    queue.add(key_of(child))
        except ApiError as error:
            if error.code != HTTPStatus.NOT_FOUND:
                logger.warning("cannot watch a kind", extra={"kind": kind.name, "error": str(error)})
            elif installed:
                installed = False
                inventory.sweep(namespace)
        await asyncio.sleep(RECONNECT_SECONDS if installed else MISSING_CRD_SECONDS)
