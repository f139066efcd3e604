"""Keeps the parts of a model that change without a restart, such as its schemas, in step with their file."""

import asyncio
import hashlib
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Generic, TypeVar

from truecast.engines.interface import EngineError
from truecast.grammars.limits import FAILURE_SECONDS
from truecast.protocol.errors import RequestError
from truecast.server.failures import StartError
from truecast.spec.documents import DocumentError, read_text

POLL_SECONDS = 1

logger = logging.getLogger(__name__)

Item = TypeVar("Item")


class Reloader(ABC, Generic[Item]):
    """Serves each named item as soon as it has loaded.

    An item that is refused blocks no other, and its previous version is still served. It is tried again now and then,
    because a crash, an engine's error or a failed download may not recur.
    """

    def __init__(self, kind: str, concurrent_loads: int) -> None:
        self._kind = kind
        self._slots = asyncio.Semaphore(concurrent_loads)
        self._desired: Mapping[str, Item] = {}
        self.refused: dict[str, str] = {}
        self.digest: str | None = None
        """The hash of the last file whose items are all served or refused. It shows that an edit is live."""

    @abstractmethod
    def _parse(self, text: str) -> Mapping[str, Item]:
        """Read the file that the operator writes. Raises DocumentError."""

    @abstractmethod
    def _read_manifest(self, path: Path) -> Mapping[str, Item]:
        """Raises DocumentError."""

    @abstractmethod
    async def _load(self, name: str, item: Item) -> None:
        """Serve the item from now on. Any exception refuses it."""

    @abstractmethod
    def _remove(self, name: str) -> None:
        """Stop serving the item, if it is served."""

    async def declare(self, items: Mapping[str, Item]) -> None:
        before, self._desired = self._desired, items
        for name in before.keys() - items.keys():
            self.refused.pop(name, None)
            self._remove(name)
        await asyncio.gather(*(self._try(name) for name, item in items.items() if item != before.get(name)))

    async def declare_file(self, text: str) -> None:
        """Raises DocumentError."""
        await self.declare(await asyncio.to_thread(self._parse, text))
        self.digest = hashlib.sha256(text.encode()).hexdigest()

    async def follow(self, path: Path) -> None:
        await self._follow(path, self.declare_file)

    async def follow_manifest(self, path: Path) -> None:
        async def declare(_: str) -> None:
            await self.declare(await asyncio.to_thread(self._read_manifest, path))

        await self._follow(path, declare)

    async def _follow(self, path: Path, on_change: Callable[[str], Awaitable[None]]) -> None:
        seen, cause, retried = None, None, time.monotonic()
        while True:
            await asyncio.sleep(POLL_SECONDS)
            if time.monotonic() - retried > FAILURE_SECONDS:
                await asyncio.gather(*map(self._try, self.refused))
                retried = time.monotonic()
            try:
                text = await asyncio.to_thread(read_text, path)
                if text != seen:
                    seen, cause = text, None
                    await on_change(text)
            except DocumentError as error:
                if str(error) != cause:  # a missing file fails at every poll
                    cause = str(error)
                    logger.error("cannot read the %ss; keeping the previous ones", self._kind, extra={"cause": cause})

    async def _try(self, name: str) -> None:
        try:
            async with self._slots:
                await self._load(name, self._desired[name])
        except Exception as error:
            is_expected = isinstance(error, DocumentError | EngineError | RequestError | StartError)
            cause = (
                str(error).removeprefix("model: ") if is_expected else f"loading it failed with {type(error).__name__}"
            )
            if self.refused.get(name) != cause:
                details = {self._kind: name, "cause": cause}
                logger.error("the %s was refused", self._kind, extra=details, exc_info=not is_expected)
            self.refused[name] = cause
        else:
            self.refused.pop(name, None)
            logger.info("the %s is ready", self._kind, extra={self._kind: name})
