"""The gaps between other streams' tokens while costly new schemas keep arriving."""

import asyncio
import time
from itertools import pairwise
from statistics import median

import aiohttp

from benchmarks.stand_in import costly_schema, percentile, print_table, servers, timed_answer
from tests.support.server import NAME, ServerProcess

STEP_SECONDS = 0.02
STREAMS = 8
SENDERS = 2
"""Clients that each send a costly new schema as soon as the last one is answered."""

SECONDS = 30.0

_ENDLESS = {
    "model": NAME,
    "messages": [{"role": "user", "content": "Count."}],
    "guided_regex": "[0-9]{1,}x",
    "max_tokens": 100_000,
    "stream": True,
}


async def read_stream(session: aiohttp.ClientSession, server: ServerProcess, arrivals: list[float]) -> None:
    async with session.post(f"{server.url}/v1/chat/completions", json=_ENDLESS, raise_for_status=True) as response:
        async for line in response.content:
            if line.startswith(b"data:"):
                arrivals.append(time.perf_counter())
    raise RuntimeError("a stream ended before the measurement did")


async def send_costly(session: aiohttp.ClientSession, server: ServerProcess, waits: list[float]) -> None:
    while True:
        waits.append(await timed_answer(session, server, costly_schema(), max_tokens=1))


async def measure(server: ServerProcess, senders: int) -> list[object]:
    streams: list[list[float]] = [[] for _ in range(STREAMS)]
    waits: list[float] = []
    async with aiohttp.ClientSession() as session, asyncio.TaskGroup() as group:
        tasks = [group.create_task(read_stream(session, server, arrivals)) for arrivals in streams]
        await asyncio.sleep(2)
        start = time.perf_counter()
        tasks += [group.create_task(send_costly(session, server, waits)) for _ in range(senders)]
        await asyncio.sleep(SECONDS)
        for task in tasks:
            task.cancel()
    gaps = [later - earlier for arrivals in streams for earlier, later in pairwise(arrivals) if earlier >= start]
    return [
        *(f"{percentile(gaps, percent) * 1000:.1f} ms" for percent in (50, 99, 100)),
        f"{len(gaps) / STREAMS / SECONDS:.1f}",
        len(waits),
        f"{median(waits):.1f} s" if waits else "",
    ]


def main() -> None:
    engine: dict[str, object] = {"STAND_IN_STEP_SECONDS": STEP_SECONDS, "STAND_IN_END_CHANCE": 0}
    unpaced = engine | {"TRUECAST_GRAMMAR_LOAD_PERCENT": 100}
    with servers(engine, unpaced, unpaced | {"STAND_IN_OTHER_RELEASE": 1}) as (ours, without_pacing, without_hook):
        cases = [
            ("quiet", ours, 0),
            ("costly schemas", ours, SENDERS),
            ("costly schemas, loads not paced", without_pacing, SENDERS),
            ("costly schemas, compiled on the executor", without_hook, SENDERS),
        ]
        print_table(
            f"{STREAMS} streams at {STEP_SECONDS * 1000:g} ms a step, for {SECONDS:g} s",
            ["", "Median gap", "p99 gap", "Longest gap", "Tokens/s a stream", "Schemas served", "Their median wait"],
            *([name, *asyncio.run(measure(server, senders))] for name, server, senders in cases),
        )


if __name__ == "__main__":
    main()
