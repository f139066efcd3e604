"""The built-in autoscaler under short and long prompts, beside the same one with only `targetConcurrency`.

The servers, their metrics and the decisions are real. The engine is a stand-in, because pods that share two cores add
no capacity. Each request goes to a random ready server, as it does through a Service with many clients.
"""

import asyncio
import contextlib
import random
import time
from statistics import fmean

import aiohttp

from benchmarks.stand_in import percentile, print_table
from tests.support.model import model_folder
from tests.support.threaded_server import ThreadedServer
from tests.support.timed_engine import TimedEngine
from truecast.spec.autoscaling import Autoscaling
from truecast_operator.scaling.autoscaler import TICK_SECONDS, total
from truecast_operator.scaling.policy import Fleet, History, decide
from truecast_operator.scaling.readings import LOAD_SERIES, parse

MAX_PODS, START_SECONDS, WARM_UP_SECONDS, MEASURED_SECONDS = 4, 15, 45, 60
SHORT_TOKENS, LONG_TOKENS, ANSWER_TOKENS = 300, 12_000, 100
A_TOKEN = 100

ONLY_CONCURRENCY = {"targetWaitSeconds": 0, "targetKvCachePercent": 0}
SCALERS = {
    "Defaults": {},
    "Only concurrency, 32": ONLY_CONCURRENCY,
    "Only concurrency, 8": ONLY_CONCURRENCY | {"targetConcurrency": 8},
}
# The number of clients, and the share of their prompts that are long.
LOADS = {"24 clients, short": (24, 0), "24 clients, a third long": (24, 1 / 3), "8 clients, long": (8, 1)}


class Model:
    def __init__(self, servers: list[ThreadedServer], http: aiohttp.ClientSession, targets: dict[str, int]) -> None:
        self._servers, self._http = servers, http
        self._spec = Autoscaling.model_validate({"maxReplicas": MAX_PODS} | targets)
        self._ready_at = [0.0]
        self.measured_from = time.monotonic() + WARM_UP_SECONDS
        self.pods: list[int] = []
        self.first_tokens: list[float] = []

    @property
    def _ready(self) -> list[ThreadedServer]:
        return [server for server, at in zip(self._servers, self._ready_at, strict=False) if at <= time.monotonic()]

    async def scale(self) -> None:
        history, query = History(), [("name[]", name) for name in LOAD_SERIES]
        while True:
            readings = {}
            for server in self._ready:
                async with self._http.get(f"{server.url}/metrics", params=query) as reply:
                    readings[server.url] = parse(await reply.read())
            fleet, now = Fleet(len(self._ready_at), len(readings)), time.monotonic()
            replicas, history = decide(self._spec, fleet, total(self._spec, readings, {}, ()), history, now)
            self._ready_at = (self._ready_at + [now + START_SECONDS] * replicas)[:replicas]
            if now >= self.measured_from:
                self.pods.append(replicas)
            await asyncio.sleep(TICK_SECONDS)

    async def keep_asking(self, long_share: float, chance: random.Random) -> None:
        await asyncio.sleep(chance.uniform(0, 3))
        while (sent := time.monotonic()) < self.measured_from + MEASURED_SECONDS:
            prompt = [A_TOKEN] * (LONG_TOKENS if chance.random() < long_share else SHORT_TOKENS)
            body = {"model": "orders", "prompt": prompt, "max_tokens": ANSWER_TOKENS, "stream": True}
            url = f"{chance.choice(self._ready).url}/v1/completions"
            async with self._http.post(url, json=body, raise_for_status=True) as reply:
                await reply.content.readuntil(b"word")
                if sent >= self.measured_from:
                    self.first_tokens.append(time.monotonic() - sent)
                await reply.read()


async def measure(servers: list[ThreadedServer], targets: dict[str, int], clients: int, long_share: float) -> list[str]:
    async with aiohttp.ClientSession() as http, asyncio.TaskGroup() as tasks:
        model = Model(servers, http, targets)
        scaling = tasks.create_task(model.scale())
        await asyncio.gather(*(model.keep_asking(long_share, random.Random(seed)) for seed in range(clients)))
        scaling.cancel()
    waits = model.first_tokens
    figures = (fmean(model.pods), percentile(waits, 50), percentile(waits, 95), len(waits) / MEASURED_SECONDS)
    return [f"{each:.1f}" for each in figures]


def main() -> None:
    with contextlib.ExitStack() as stack:
        spec = {"model": str(model_folder())}
        servers = [stack.enter_context(ThreadedServer(spec, TimedEngine)) for _ in range(MAX_PODS)]
        rows = [
            [load, scaler, *asyncio.run(measure(servers, targets, *LOADS[load]))]
            for load in LOADS
            for scaler, targets in SCALERS.items()
        ]
    print_table("Mixed lengths", ["Load", "Scaler", "Pods", "First token, median", "95%", "Answers a second"], *rows)


if __name__ == "__main__":
    main()
