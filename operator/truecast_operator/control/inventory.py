"""Tracks which models exist, and detects a watch that has stopped delivering their changes."""

import asyncio
import logging
import time
from collections.abc import Mapping, Sequence

from truecast_operator.control.queue import WorkQueue
from truecast_operator.kube.api import Api, ApiError
from truecast_operator.kube.kinds import STRUCTURED_MODEL, Key, key_of

RELIST_SECONDS = 60
RELIST_RETRY_SECONDS = 2
# Every model is reconciled this often, to catch events that a watch missed and changes in what pods report.
RESYNC_SECONDS = 300

logger = logging.getLogger(__name__)


class Inventory:
    def __init__(self, queue: WorkQueue) -> None:
        self._queue = queue
        self._watched: dict[Key, int] = {}
        self._missed: dict[Key, int] = {}
        self.has_listed = False
        self.watch_is_stuck = False

    def __len__(self) -> int:
        return len(self._watched)

    def record(self, key: Key, generation: int) -> None:
        self._watched[key] = generation
        self._missed.pop(key, None)

    def record_deletion(self, key: Key) -> None:
        self._watched.pop(key, None)
        self._missed.pop(key, None)

    def models(self) -> set[Key] | None:
        """None until they have been listed."""
        return self._watched.keys() | self._missed.keys() if self.has_listed else None

    def namespaces(self) -> set[str]:
        return {key.namespace for key in self._watched}

    def resync(self, namespace: str | None = None) -> None:
        for key in self._watched:
            if namespace in (None, key.namespace):
                self._queue.add_routine(key)

    def compare_with_list(self, listed: Mapping[Key, int], known_before: set[Key]) -> None:
        """Compares freshly listed generations with what the watch delivered, and queues the models that differ.

        The watch counts as stuck if it is behind on the same model in two lists in a row.
        """
        missed = {key: generation for key, generation in listed.items() if self._watched.get(key, 0) < generation}
        self.watch_is_stuck = bool(missed.keys() & self._missed.keys())
        self._missed = missed
        vanished = known_before - listed.keys()
        for key in vanished:
            self._watched.pop(key, None)
        for key in missed.keys() | vanished:
            self._queue.add_routine(key)
        self.has_listed = True

    async def relist_periodically(self, api: Api, scopes: Sequence[str | None]) -> None:
        resynced = time.monotonic()
        while True:
            known = set(self._watched)
            try:
                listed = [item for scope in scopes for item in await api.find_metadata(STRUCTURED_MODEL, scope)]
            except ApiError as error:
                logger.warning("cannot list StructuredModels", extra={"error": str(error)})
                await asyncio.sleep(RELIST_RETRY_SECONDS)
                continue
            self.compare_with_list({key_of(item): item["metadata"]["generation"] for item in listed}, known)
            if time.monotonic() - resynced > RESYNC_SECONDS:
                resynced = time.monotonic()
                self.resync()
            await asyncio.sleep(RELIST_SECONDS)
