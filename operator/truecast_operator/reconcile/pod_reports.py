"""Asking pods about themselves. A tenant's pod is not trusted: no redirect is followed, and only so much is read."""

import asyncio
from collections.abc import Sequence

import aiohttp
from yarl import URL

from truecast_operator.kube.kinds import Object
from truecast_operator.names import ADMIN_PORT
from truecast_operator.status.facts import PodReport

ANSWER_SECONDS = 2
MAX_ANSWER_BYTES = 1 << 20


async def pod_reports(http: aiohttp.ClientSession, pods: Sequence[Object]) -> list[PodReport | None]:
    return await asyncio.gather(*(ask(http, pod["status"].get("podIP", "")) for pod in pods))


async def ask(http: aiohttp.ClientSession, host: str, port: int = ADMIN_PORT) -> PodReport | None:
    try:
        url = URL.build(scheme="http", host=host, port=port, path="/readyz")
        async with asyncio.timeout(ANSWER_SECONDS), http.get(url, allow_redirects=False) as response:
            if response.content_length is None or response.content_length > MAX_ANSWER_BYTES:
                return None
            return PodReport.model_validate_json(await response.read())
    except (aiohttp.ClientError, TimeoutError, ValueError):
        return None
