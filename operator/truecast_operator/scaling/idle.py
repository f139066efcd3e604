"""Finds the replicas that hold GPUs and do no work. No event says so, so their metrics are polled."""

import asyncio
import time
from collections.abc import Mapping
from typing import NamedTuple

import aiohttp

from truecast_operator.scaling.policy import Reading
from truecast_operator.scaling.readings import read_load
from truecast_operator.status.gauges import ModelGauges
from truecast_operator.status.gpus import Holder

POLL_SECONDS = 30
IDLE_SECONDS = 600

_NO_WORK = Reading(0, 0)


class Activity(NamedTuple):
    work: float
    time: float
    """When the replica was last seen at work, or first seen."""


def activities(
    before: Mapping[str, Activity], readings: Mapping[str, Reading | None], now: float
) -> dict[str, Activity]:
    """A replica that does not answer may be busy. Both maps are keyed by the pod's uid."""

    def activity(uid: str, reading: Reading | None) -> Activity:
        last = before.get(uid)
        if last and reading and not reading.requests and reading.work == last.work:
            return last
        return Activity(reading.work if reading else 0, now)

    return {uid: activity(uid, reading) for uid, reading in readings.items()}


async def watch_idle_gpus(http: aiohttp.ClientSession, gauges: ModelGauges) -> None:
    async def read(holder: Holder) -> tuple[str, Reading | None]:
        return holder.uid, await read_load(http, holder.address) if holder.address else _NO_WORK

    seen: dict[str, Activity] = {}
    while True:
        readings = dict(await asyncio.gather(*map(read, gauges.holders)))
        now = time.monotonic()
        seen = activities(seen, readings, now)
        gauges.idle_pods = {uid for uid, each in seen.items() if now - each.time >= IDLE_SECONDS}
        await asyncio.sleep(POLL_SECONDS)
