"""What one oversized or malformed request costs the other clients, beside `vllm serve`."""

import asyncio
import itertools
import json
import random
import tempfile
import time
from pathlib import Path

import aiohttp

from benchmarks import stub, vocabulary
from benchmarks.grammar_stalls import STEP_SECONDS, keep_streaming
from benchmarks.load import new_text
from benchmarks.stand_in import print_table
from tests.support import api

SETTLE_SECONDS = 1.0
PATIENCE_SECONDS = 20
NO_REPLY = f"none in {PATIENCE_SECONDS} s"

_chance = random.Random(0)
# Long enough to be encoded in a thread, where it could wait behind the hostile ones.
_NEIGHBOUR = api.body(messages=[{"role": "user", "content": "Buy shares. " * 500}], max_tokens=1)
# The stub writes this script, which outlasts any case.
_SCRIPTS = json.dumps([new_text(15_000)])
_STREAM = api.body(temperature=0, seed=0, max_tokens=15_000, stream=True)


def noise(characters):
    return "".join(chr(_chance.randrange(0x4E00, 0x9FFF)) for _ in range(characters))


def messages(content, count=1):
    return {"messages": [{"role": "user", "content": content}] * count}


def constrained(schema):
    return {"structured_outputs": {"json": schema}}


CASES = {
    "900 messages of 1,000 parts that are numbers": [messages([1] * 1000, 900)],
    "32 messages of 1,000 valid parts": [messages(["a"] * 1000, 32)],
    "An object of 500,000 keys": [{"metadata": dict.fromkeys(range(500_000), 0)}],
    "A schema of 99,000 keys, just under the limit": [constrained({"const": dict.fromkeys(range(99_000), 0)})],
    "6 prompts of 500,000 characters": [messages(noise(500_000)) for _ in range(6)],
    "6 enums of 500,000 characters": [constrained({"enum": [noise(500) for _ in range(1000)]}) for _ in range(6)],
    "An enum of 10,000 codes": [constrained({"enum": [f"code_{number}" for number in range(10_000)]})],
    "`n: 128`, of 50 tokens each": [{"n": 128, "max_tokens": 50}],
}


async def timed(session, server, body):
    start = time.perf_counter()
    async with session.post(server.url + api.CHAT, data=body, headers={"content-type": "application/json"}) as response:
        await response.read()
    return response.status, time.perf_counter() - start


async def keep_asking(session, server, waits):
    while True:
        start = time.perf_counter()
        try:
            await timed(session, server, json.dumps(_NEIGHBOUR))
        finally:  # a request that is still waiting at the end counts too
            waits.append(time.perf_counter() - start)


async def slowest_reply(session, server, bodies):
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            results = await asyncio.gather(*(timed(session, server, body) for body in bodies))
    except TimeoutError:
        return NO_REPLY
    return "{} in {:.2f} s".format(*max(results, key=lambda result: result[1]))


async def measure(server, requests):
    bodies = [json.dumps(api.body(**{"max_tokens": 1} | each), ensure_ascii=False).encode() for each in requests]
    gaps, waits = [], []
    async with aiohttp.ClientSession() as session, asyncio.TaskGroup() as group:
        neighbours = [keep_streaming(session, server.url, _STREAM, gaps), keep_asking(session, server, waits)]
        tasks = list(map(group.create_task, neighbours))
        await asyncio.sleep(SETTLE_SECONDS)
        gaps.clear()
        waits.clear()
        reply = await slowest_reply(session, server, bodies)
        await asyncio.sleep(SETTLE_SECONDS)
        for task in tasks:
            task.cancel()
    return [reply, f"{max(gaps) * 1000:,.0f} ms", f"{max(waits):.2f} s"]


def measure_all(start, model):
    """A server that gave no reply is still busy, so a new one takes the remaining cases."""
    cases, variables = iter(CASES.values()), {"STUB_STEP_SECONDS": STEP_SECONDS, "STUB_SCRIPTS": _SCRIPTS}
    for first in cases:
        with start(model, **variables) as server:
            api.post(server, max_tokens=1, **constrained({"enum": [1]})).raise_for_status()
            for requests in itertools.chain([first], cases):
                yield (cells := asyncio.run(measure(server, requests)))
                if cells[0] == NO_REPLY:
                    break


def main():
    with tempfile.TemporaryDirectory() as folder:
        model = vocabulary.write_llama(Path(folder))
        for name, start in stub.SERVERS.items():
            rows = [[case, *cells] for case, cells in zip(CASES, measure_all(start, model), strict=True)]
            header = ["Request", "Its reply", "A stream's longest gap", "Slowest other request"]
            print_table(f"{name}, beside a stream at {STEP_SECONDS * 1000:g} ms a step", header, *rows)


if __name__ == "__main__":
    main()
