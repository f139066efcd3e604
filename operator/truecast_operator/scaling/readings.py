"""Reads a pod's load from its metrics."""

import asyncio
import re
from collections.abc import Sequence

import aiohttp
from yarl import URL

from truecast.spec.autoscaling import WAIT_SECONDS
from truecast_operator.monitoring.series import KV_CACHE_USAGE, LOAD_GAUGES, WAITING_REQUESTS, WORK_COUNTERS
from truecast_operator.names import ADMIN_PORT
from truecast_operator.scaling.policy import Reading

READ_SECONDS = 2.0
# A pod with the most schemas and keys exports about half of this.
MAX_METRICS_BYTES = 4 << 20

LOAD_SERIES = (*LOAD_GAUGES, *WORK_COUNTERS, KV_CACHE_USAGE, WAITING_REQUESTS)


async def read_load(http: aiohttp.ClientSession, address: str) -> Reading | None:
    return parse(await read_metrics(http, address, LOAD_SERIES) or b"")


def parse(metrics: bytes) -> Reading | None:
    """Returns the load in a pod's metrics text, or None if it has none. Only the needed lines are parsed."""
    if not (requests := _values(metrics, *LOAD_GAUGES)):
        return None
    waiting = {each: sum(_values(metrics, f'{WAITING_REQUESTS}{{seconds="{each}"}}')) for each in WAIT_SECONDS}
    return Reading(
        sum(requests),
        sum(_values(metrics, *WORK_COUNTERS)),
        kv_cache_usage=sum(_values(metrics, KV_CACHE_USAGE)),
        waiting={seconds: count for seconds, count in waiting.items() if count},
    )


def _values(metrics: bytes, *series: str) -> list[float]:
    """Only finite, non-negative numbers match."""
    pattern = rf"^(?:{'|'.join(map(re.escape, series))}) (\d{{1,20}}(?:\.\d{{1,20}})?(?:e[+-]\d\d)?)$"
    return [float(value) for value in re.findall(pattern.encode(), metrics, re.MULTILINE)]


async def read_metrics(http: aiohttp.ClientSession, address: str, names: Sequence[str] = ()) -> bytes | None:
    """Reads one pod's metrics, or at least the named ones.

    The pod is untrusted, so redirects are not followed and the size is limited.
    """
    url = URL.build(scheme="http", host=address, port=ADMIN_PORT, path="/metrics", query={"name[]": names})
    headers = {"Accept-Encoding": "identity"}
    try:
        async with asyncio.timeout(READ_SECONDS), http.get(url, headers=headers, allow_redirects=False) as reply:
            if not reply.ok or reply.content_length is None or reply.content_length > MAX_METRICS_BYTES:
                return None
            return await reply.read()
    except (aiohttp.ClientError, TimeoutError):
        return None
