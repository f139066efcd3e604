"""The gaps between other streams' tokens while costly new schemas keep arriving."""

import asyncio
import json
import time
from collections.abc import Callable
from statistics import median

import aiohttp

from benchmarks.stand_in import Schema, bounded_schema, costly_schema, percentile, print_table, servers, timed_answer
from tests.support.server import NAME, ServerProcess

STEP_SECONDS = 0.02
STREAMS = 8
SENDERS = 2
"""Clients that each send a costly new schema as soon as the last one is answered."""

SECONDS = 30.0

_LONG_ANSWER = {
    "model": NAME,
    "messages": [{"role": "user", "content": "Write on."}],
    "guided_regex": "[a-z ]+",
    "max_tokens": 100_000,
    "stream": True,
}


async def keep_streaming(session: aiohttp.ClientSession, url: str, body: object, gaps: list[float]) -> None:
    last = None
    try:
        while True:
            async with session.post(f"{url}/v1/chat/completions", json=body, raise_for_status=True) as reply:
                async for line in reply.content:
                    if line.startswith(b"data: {") and json.loads(line[5:])["choices"][0]["delta"].get("content"):
                        earlier, last = last, time.perf_counter()
                        if earlier:
                            gaps.append(last - earlier)
            last = None
    finally:  # a stall that has not ended counts too
        if last:
            gaps.append(time.perf_counter() - last)


async def send_costly(
    session: aiohttp.ClientSession, server: ServerProcess, schema: Callable[[], Schema], waits: list[float]
) -> None:
    while True:
        waits.append(await timed_answer(session, server, schema(), max_tokens=1))


async def measure(server: ServerProcess, schema: Callable[[], Schema] | None) -> list[object]:
    gaps: list[float] = []
    waits: list[float] = []
    async with aiohttp.ClientSession() as session, asyncio.TaskGroup() as group:
        tasks = [group.create_task(keep_streaming(session, server.url, _LONG_ANSWER, gaps)) for _ in range(STREAMS)]
        await asyncio.sleep(2)
        gaps.clear()
        tasks += [group.create_task(send_costly(session, server, schema, waits)) for _ in range(SENDERS) if schema]
        await asyncio.sleep(SECONDS)
        for task in tasks:
            task.cancel()
    return [
        *(f"{percentile(gaps, percent) * 1000:.1f} ms" for percent in (50, 99, 100)),
        f"{len(gaps) / STREAMS / SECONDS:.1f}",
        len(waits),
        f"{median(waits):.2f} s" if waits else "",
    ]


def main() -> None:
    engine: dict[str, object] = {"STAND_IN_STEP_SECONDS": STEP_SECONDS, "STAND_IN_END_CHANCE": 0}
    unpaced = engine | {"TRUECAST_GRAMMAR_LOAD_PERCENT": 100}
    with servers(engine, unpaced, unpaced | {"STAND_IN_OTHER_RELEASE": 1}) as (ours, without_pacing, without_hook):
        cases = [
            ("quiet", ours, None),
            ("bounded schemas", ours, bounded_schema),
            ("the same in structural tags", ours, costly_schema),
            ("structural tags, loads not paced", without_pacing, costly_schema),
            ("bounded schemas, compiled on the executor", without_hook, bounded_schema),
        ]
        print_table(
            f"{STREAMS} streams at {STEP_SECONDS * 1000:g} ms a step, for {SECONDS:g} s",
            ["", "Median gap", "p99 gap", "Longest gap", "Tokens/s a stream", "Schemas served", "Their median wait"],
            *([name, *asyncio.run(measure(server, schema))] for name, server, schema in cases),
        )


if __name__ == "__main__":
    main()
