"""Leader election with a Lease.

The elector of the `kubernetes` client is not used. Its requests have no deadline, so a leader that is cut off would
keep writing. It also never releases the Lease, so every rollout of the operator would leave a period with no leader.
"""

import asyncio
import contextlib
import logging
import os
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from datetime import UTC, datetime

from truecast_operator import metrics
from truecast_operator.kube.api import Api, ApiError
from truecast_operator.kube.kinds import LEASE, Key, Object

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Timing:
    """The defaults of Kubernetes' own controllers. A leader stops leading before another replica may take over."""

    lease_seconds: int = 15
    give_up_seconds: float = 10
    retry_seconds: float = 2


class LeaderElector:
    def __init__(self, api: Api, lease: Key, identity: str, timing: Timing | None = None) -> None:
        self._api = api
        self._lease = lease
        self._identity = identity
        self._timing = timing or Timing()
        # The Lease expires when this replica has seen it unchanged for its duration, so clocks need not agree.
        self._seen: Object | None = None
        self._seen_since = 0.0

    async def run(self, lead: Callable[[], Coroutine[None, None, None]]) -> None:
        """Runs `lead` whenever this replica holds the Lease, until cancelled."""
        try:
            while True:
                attempted = time.monotonic()
                if await self._claim(self._timing.give_up_seconds):
                    await self._lead(lead, attempted)
                await asyncio.sleep(self._timing.retry_seconds)
        finally:
            await self._release()

    async def _lead(self, lead: Callable[[], Coroutine[None, None, None]], renewed: float) -> None:
        logger.info("leading")
        metrics.LEADER.set(1)
        try:
            async with asyncio.TaskGroup() as tasks:
                work = tasks.create_task(lead())
                while (left := renewed + self._timing.give_up_seconds - time.monotonic()) > 0 and self._is_ours():
                    await asyncio.sleep(min(left, self._timing.retry_seconds))
                    attempted = time.monotonic()
                    if await self._claim(renewed + self._timing.give_up_seconds - attempted):
                        renewed = attempted
                logger.warning("lost the Lease; standing by")
                work.cancel()
                await asyncio.wait([work], timeout=self._timing.lease_seconds - self._timing.give_up_seconds)
                if not work.done():  # another replica may lead now, and two must never write at once
                    logger.error("the work did not stop; exiting")
                    os._exit(1)
        finally:
            metrics.LEADER.set(0)

    async def _claim(self, seconds: float) -> bool:
        try:
            async with asyncio.timeout(seconds):
                return await self._take_or_renew()
        except (ApiError, TimeoutError) as error:
            logger.warning("cannot claim the Lease", extra={"error": str(error) or "timed out"})
            return False

    async def _take_or_renew(self) -> bool:
        lease = await self._api.get(LEASE, self._lease)
        spec = lease.get("spec", {}) if lease else {}
        self._observe(spec)
        expired = time.monotonic() - self._seen_since > spec.get("leaseDurationSeconds", 0)
        if spec.get("holderIdentity") and not self._is_ours() and not expired:
            return False

        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        if not self._is_ours():
            spec = {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        spec = spec | {
            "holderIdentity": self._identity,
            "leaseDurationSeconds": self._timing.lease_seconds,
            "renewTime": now,
        }
        if lease:
            await self._api.replace(LEASE, lease | {"spec": spec})
        else:
            identity = {"apiVersion": LEASE.api_version, "kind": LEASE.name, "metadata": self._lease._asdict()}
            await self._api.create(LEASE, identity | {"spec": spec})
        self._observe(spec)
        return True

    async def _release(self) -> None:
        with contextlib.suppress(ApiError, TimeoutError):
            async with asyncio.timeout(self._timing.retry_seconds):
                lease = await self._api.get(LEASE, self._lease)
                if lease and lease.get("spec", {}).get("holderIdentity") == self._identity:
                    await self._api.replace(LEASE, lease | {"spec": lease["spec"] | {"holderIdentity": ""}})

    def _observe(self, spec: Object) -> None:
        if spec != self._seen:
            self._seen, self._seen_since = spec, time.monotonic()

    def _is_ours(self) -> bool:
        return (self._seen or {}).get("holderIdentity") == self._identity
