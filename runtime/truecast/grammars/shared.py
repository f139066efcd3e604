"""The Redis tier of the cache: signed entries, and a lease so that one server compiles while the others wait.

The lease only saves work. If two servers both believe that they hold it, they publish the same grammar twice.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from truecast import tasks
from truecast.grammars import limits
from truecast.grammars.compiled import CompiledGrammar
from truecast.grammars.entries import Outcome, Refusal, RejectedEntryError, decode_entry, encode_entry, signed, verified
from truecast.grammars.metrics import RedisMetrics
from truecast.grammars.redis_connection import Command, RedisConnection

LEASE_SECONDS = 3.0
"""The holder renews the lease while it compiles, so this is how long others wait after a holder has died."""

MAX_WAIT_SECONDS = 2 * limits.MAX_COMPILE_SECONDS
FIRST_POLL_SECONDS = 0.005
LAST_POLL_SECONDS = 0.05

Content = TypeVar("Content")

logger = logging.getLogger(__name__)


class SharedGrammars:
    def __init__(self, connection: RedisConnection, secret: bytes, prefix: str, metrics: RedisMetrics) -> None:
        self._connection = connection
        self._secret = secret
        self._prefix = prefix
        self._metrics = metrics
        self._writes: set[asyncio.Task[Any]] = set()

    async def read(self, key: str) -> CompiledGrammar | None:
        (entry,) = await self._connection.send(self._read_entry(key)) or [b""]
        outcome = self._decode(key, entry, decode_entry)
        return outcome if isinstance(outcome, CompiledGrammar) else None

    async def read_or_make(self, key: str, make: Callable[[], Awaitable[Outcome]]) -> Outcome:
        """Return the entry in Redis, waiting if another server is compiling it. Otherwise call `make` and publish."""
        if outcome := await self._wait_for_entry_or_lease(key):
            return outcome
        renewal = tasks.start("lease_renewal", self._renew_lease_periodically(key))
        try:
            outcome = await make()
        finally:
            renewal.cancel()
            self._write_in_background(self._publish_and_release(key, outcome))
        return outcome

    async def read_guide(self, key: str) -> bytes | None:
        name = self._guide(key)
        renewal = ("PEXPIRE", name, _milliseconds(limits.ENTRY_SECONDS))
        entry, _ = await self._connection.send(("GETRANGE", name, 0, limits.MAX_ENTRY_BYTES), renewal) or [b"", 0]
        return self._decode(key, entry, verified)

    def publish_guide(self, key: str, guide: bytes) -> None:
        if len(entry := signed(self._secret, key, guide)) <= limits.MAX_ENTRY_BYTES:
            command = ("SET", self._guide(key), entry, "PX", _milliseconds(limits.ENTRY_SECONDS))
            self._write_in_background(self._connection.send(command))

    async def renew(self, grammars: list[CompiledGrammar]) -> None:
        """Renew the expiry of these entries, and publish again those that Redis has lost.

        Servers read their most used grammars from their own memory, so Redis would otherwise evict them as unused.
        """
        renewals = (("PEXPIRE", self._entry(grammar.key), _lifetime(grammar)) for grammar in grammars)
        for grammar, found in zip(grammars, await self._connection.send(*renewals) or [], strict=False):
            if found == 0 and await self._connection.send(*self._publish(grammar.key, grammar)) not in ([], [True]):
                return  # Redis is full or unreachable, so the remaining writes would fail too

    async def finish_writes(self) -> None:
        await asyncio.gather(*self._writes, return_exceptions=True)

    async def _wait_for_entry_or_lease(self, key: str) -> Outcome | None:
        deadline = time.monotonic() + MAX_WAIT_SECONDS
        pause = FIRST_POLL_SECONDS
        rejected = b""
        # Try the lease before reading. A holder publishes before it releases, so the next holder sees the entry.
        take_lease = ("SET", self._lease(key), "", "NX", "PX", _milliseconds(LEASE_SECONDS))
        while replies := await self._connection.send(take_lease, self._read_entry(key)):
            lease, entry = replies
            if entry != rejected and (outcome := self._decode(key, entry, decode_entry)):
                renewal = (
                    [("PEXPIRE", self._entry(key), _lifetime(outcome))] if not isinstance(outcome, Refusal) else []
                )
                self._write_in_background(self._connection.send(*renewal, ("DEL", self._lease(key))))
                return outcome
            if lease is not None or time.monotonic() > deadline:  # SET NX replies None if another server holds it
                break
            rejected = entry
            await asyncio.sleep(pause)
            pause = min(2 * pause, LAST_POLL_SECONDS)
        return None

    async def _renew_lease_periodically(self, key: str) -> None:
        while True:
            await asyncio.sleep(LEASE_SECONDS / 4)
            # This is shielded because cancelling a round trip would close its connection.
            await asyncio.shield(self._connection.send(("PEXPIRE", self._lease(key), _milliseconds(LEASE_SECONDS))))

    async def _publish_and_release(self, key: str, outcome: Outcome | None) -> None:
        await self._connection.send(*self._publish(key, outcome), ("DEL", self._lease(key)))

    def _publish(self, key: str, outcome: Outcome | None) -> list[Command]:
        if outcome and len(entry := encode_entry(self._secret, key, outcome)) <= limits.MAX_ENTRY_BYTES:
            return [("SET", self._entry(key), entry, "PX", _lifetime(outcome))]
        return []

    def _decode(
        self, key: str, entry: bytes | Exception, decode: Callable[[bytes, str, bytes], Content]
    ) -> Content | None:
        try:
            if isinstance(entry, Exception) and "WRONGTYPE" in str(entry):
                raise RejectedEntryError("format")
            return decode(self._secret, key, entry) if entry and isinstance(entry, bytes) else None
        except RejectedEntryError as rejection:
            self._metrics.rejected_entries.labels(str(rejection)).inc()
            logger.warning("ignored an entry in Redis", extra={"grammar": key, "reason": str(rejection)})
            return None

    def _write_in_background(self, write: Coroutine[Any, Any, Any]) -> None:
        """Run the write as a task, so that no request waits for it."""
        task = tasks.start("redis_write", write)
        self._writes.add(task)
        task.add_done_callback(self._writes.discard)

    def _read_entry(self, key: str) -> Command:
        """Return a command that reads at most MAX_ENTRY_BYTES + 1 bytes, enough to detect an oversized entry."""
        return ("GETRANGE", self._entry(key), 0, limits.MAX_ENTRY_BYTES)

    def _entry(self, key: str) -> str:
        return f"{self._prefix}grammar:{key}"

    def _guide(self, key: str) -> str:
        return f"{self._prefix}source:{key}"

    def _lease(self, key: str) -> str:
        return f"{self._prefix}lease:{key}"


def _lifetime(outcome: Outcome) -> int:
    return _milliseconds(limits.FAILURE_SECONDS if isinstance(outcome, Refusal) else limits.ENTRY_SECONDS)


def _milliseconds(seconds: float) -> int:
    return round(seconds * 1000)
