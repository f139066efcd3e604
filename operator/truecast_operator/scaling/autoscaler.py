"""The loop that reads each model's load and sets its replicas."""

import asyncio
import logging
import time
from dataclasses import replace
from http import HTTPStatus

import aiohttp
from yarl import URL

from truecast_operator import metrics
from truecast_operator.kube.api import Api, ApiError
from truecast_operator.kube.kinds import DEPLOYMENT, Key
from truecast_operator.names import ADMIN_PORT
from truecast_operator.scaling.policy import Load, Memory, decide
from truecast_operator.scaling.readings import Reading, parse, total
from truecast_operator.scaling.target import Target

TICK_SECONDS = 1.0
READ_SECONDS = 2.0
# A pod with the most schemas allowed exports about a quarter of this.
MAX_METRICS_BYTES = 4 << 20

logger = logging.getLogger(__name__)


class Autoscaler:
    """One task for each model. Reconciles tell it of pods and replicas, so at rest it asks the API server nothing."""

    def __init__(self, api: Api, http: aiohttp.ClientSession, tasks: asyncio.TaskGroup) -> None:
        self._api = api
        self._http = http
        self._tasks = tasks
        self._targets: dict[Key, Target] = {}
        self._loops: dict[Key, asyncio.Task[None]] = {}

    def track(self, key: Key, target: Target | None) -> None:
        if target:
            self._targets[key] = target
            if key not in self._loops:
                metrics.AUTOSCALER_HEALTHY.labels(*key).set(True)
                self._loops[key] = self._tasks.create_task(self._keep_scaling(key))
        elif self._targets.pop(key, None):
            self._loops.pop(key).cancel()
            metrics.AUTOSCALER_HEALTHY.remove(*key)

    async def _keep_scaling(self, key: Key) -> None:
        memory, earlier = Memory(), dict[str, Reading]()
        while True:
            next_tick = time.monotonic() + TICK_SECONDS
            readings = await self._read_all(self._targets[key])
            target = self._targets[key]  # a pod that became ready meanwhile is expected too
            load = total(readings, earlier, target.expected)
            earlier = {pod: reading for pod, reading in (earlier | readings).items() if pod in target.addresses}
            replicas, memory = decide(target.spec, target.fleet, load, memory, time.monotonic())
            carried_out = replicas == target.fleet.replicas or await self._scale(key, target, replicas, load)
            metrics.AUTOSCALER_HEALTHY.labels(*key).set(load.complete and carried_out)
            await asyncio.sleep(next_tick - time.monotonic())

    async def _read_all(self, target: Target) -> dict[str, Reading]:
        readings = await asyncio.gather(*map(self._read, target.addresses.values()))
        return {pod: reading for pod, reading in zip(target.addresses, readings, strict=True) if reading}

    async def _read(self, address: str) -> Reading | None:
        """A tenant's pod is not trusted: no redirect is followed, and only so much is read."""
        url = URL.build(scheme="http", host=address, port=ADMIN_PORT, path="/metrics")
        headers = {"Accept-Encoding": "identity"}
        try:
            async with (
                asyncio.timeout(READ_SECONDS),
                self._http.get(url, headers=headers, allow_redirects=False) as reply,
            ):
                if not reply.ok or reply.content_length is None or reply.content_length > MAX_METRICS_BYTES:
                    return None
                return parse(await reply.read())
        except (aiohttp.ClientError, TimeoutError):
            return None

    async def _scale(self, key: Key, target: Target, replicas: int, load: Load) -> bool:
        details = {"model": str(key), "before": target.fleet.replicas, "replicas": replicas, "load": load.requests}
        try:
            version = await self._api.scale(DEPLOYMENT, key, target.version, replicas)
        except ApiError as error:
            if error.code != HTTPStatus.CONFLICT:  # the Deployment has changed, and a reconcile is about to say how
                logger.warning("cannot scale a model", extra=details | {"error": str(error)})
            return False
        logger.info("scaled a model", extra=details)
        if self._targets[key] is target:
            self._targets[key] = replace(target, fleet=replace(target.fleet, replicas=replicas), version=version)
        return True
