"""Prefix-cache hits, balance and added time, with the router and with a plain Service.

Four real servers each have a scripted engine with a model of a prefix cache. Two real routers stand in front of them.
As a Service does, each connection goes to one of the routers, or one of the servers, at random.
"""

import asyncio
import contextlib
import random
import statistics
import time
from collections import OrderedDict
from typing import NamedTuple

import aiohttp

from benchmarks.stand_in import print_table
from tests.support.haproxy import Router, server
from tests.support.model import model_folder
from tests.support.scripted_engine import ScriptedEngine
from tests.support.threaded_server import ThreadedServer

PODS, SEEDS, ANSWER_SECONDS = 4, range(3), 1.0
WORDS = ["order", "ticket", "share", "price", "report", "city"]  # each is one token

PREFIXES, PREFIX_WORDS, RUN_SECONDS = 16, 1000, 20
CACHED_PREFIXES = 6
"""Together the pods can hold every prefix, and no pod can alone. With room for all, any balancer would always hit."""

CONVERSATIONS, TURNS, MESSAGE_WORDS = 64, 10, 100
TOOL_SECONDS = 1.0
"""The time between an answer and the next turn."""
BLOCK_TOKENS = 16
SPARE_ROOM = 1.5
"""The pods' caches together hold this many times the tokens of all conversations."""


class Agent(NamedTuple):
    system_words: int
    task_words: int
    sends_key: bool = False

    @property
    def cached_blocks(self):
        conversation = self.task_words + 2 * TURNS * MESSAGE_WORDS
        return int(self.system_words + SPARE_ROOM * CONVERSATIONS * conversation / PODS) // BLOCK_TOKENS


class Cache:
    """Keeps the blocks that were used last. As in vLLM, a block is found only after the same earlier blocks."""

    def __init__(self, blocks, block_tokens):
        self._room, self._size, self._blocks = blocks, block_tokens, OrderedDict()

    def read(self, prompt):
        """Returns the number of tokens that were found."""
        keys = [0]
        for end in range(self._size, len(prompt) + 1, self._size):
            keys.append(hash((keys[-1], *prompt[end - self._size : end])))
        found = next((count for count, key in enumerate(keys[1:]) if key not in self._blocks), len(keys) - 1)
        for key in reversed(keys[1:]):  # a prompt's end is dropped first
            self._blocks[key] = self._blocks.pop(key, None)
        while len(self._blocks) > self._room:
            self._blocks.popitem(last=False)
        return found * self._size


class CachingEngine(ScriptedEngine):
    def reset(self, cache=None, seconds=ANSWER_SECONDS):
        super().reset()
        self.cache, self.seconds, self.served = cache or Cache(0, PREFIX_WORDS), seconds, []

    async def generate(self, request):
        self.served.append((time.monotonic(), request.prompt, self.cache.read(request.prompt)))
        await asyncio.sleep(self.seconds * random.uniform(0.5, 1.5))
        async for step in super().generate(request):
            yield step


def text(words):
    return " ".join(random.choices(WORDS, k=words))


def message(role, content):
    return {"role": role, "content": content}


def question(prefix):
    return [message("system", prefix), message("user", f"Question {random.random()}")]


async def ask(session, url, messages, **fields):
    body, started = {"messages": messages, "model": "orders", "max_tokens": 1, **fields}, time.perf_counter()
    async with session.post(f"{url}/v1/chat/completions", json=body, raise_for_status=True) as response:
        await response.read()
    return time.perf_counter() - started


def busiest(engines):
    served = [len(engine.served) for engine in engines]
    return max(served) / statistics.mean(served)


async def shared_prefixes(urls, engines, clients):
    async def keep_asking(until):
        url = random.choice(urls)
        async with aiohttp.ClientSession() as session:
            while time.monotonic() < until:  # a run is shorter than the age at which a pod ends a connection
                await ask(session, url, question(random.choice(prefixes)))

    prefixes = [text(PREFIX_WORDS) for _ in range(PREFIXES)]
    for engine in engines:
        engine.reset(Cache(CACHED_PREFIXES, PREFIX_WORDS))
    running = asyncio.gather(*(keep_asking(time.monotonic() + RUN_SECONDS) for _ in range(clients)))
    await asyncio.sleep(RUN_SECONDS / 5)
    for engine in engines:  # the caches are warm
        engine.served = []
    await running
    return statistics.mean(found > 0 for engine in engines for *_, found in engine.served), busiest(engines)


async def conversations(urls, engines, agent, keeps_connection):
    async def converse(session, number):
        messages, own = [system, message("user", text(agent.task_words))], random.choice(urls)
        key = {"prompt_cache_key": f"{system['content'][:40]} {number}"} if agent.sends_key else {}
        for _ in range(TURNS):
            await asyncio.sleep(TOOL_SECONDS * random.uniform(0.5, 1.5))
            await ask(session, own if keeps_connection else random.choice(urls), messages, **key)
            messages += [message("assistant", text(MESSAGE_WORDS)), message("user", text(MESSAGE_WORDS))]

    system = message("system", text(agent.system_words))
    for engine in engines:
        engine.reset(Cache(agent.cached_blocks, BLOCK_TOKENS))
    async with aiohttp.ClientSession() as session:
        await asyncio.gather(*(converse(session, number) for number in range(CONVERSATIONS)))

    # A token is reusable if one pod with unlimited room would have found it.
    ideal, served = Cache(float("inf"), BLOCK_TOKENS), sorted(each for engine in engines for each in engine.served)
    pairs = [(found, ideal.read(prompt)) for _, prompt, found in served]

    def share(beyond):
        found, reusable = (sum(max(tokens - beyond, 0) for tokens in each) for each in zip(*pairs, strict=True))
        return found / reusable

    return share(0), share(agent.system_words), busiest(engines)


async def added_seconds(direct, routed, messages):
    async with aiohttp.ClientSession() as session:
        pairs = [[await ask(session, url, messages) for url in (direct, routed)] for _ in range(500)]
    without, through = (statistics.median(each) for each in zip(*pairs, strict=True))
    return through - without


def measured(workload, pods, through, *arguments):
    """Returns the mean and the worst of each share, and then of the busiest pod's load."""
    results = []
    for seed in SEEDS:
        random.seed(seed)
        with fronts(pods, through) as urls:
            results.append(asyncio.run(workload(urls, [pod.engine for pod in pods], *arguments)))
    *shares, loads = zip(*results, strict=True)
    cells = [f"{statistics.mean(each):.0%} ({min(each):.0%})" for each in shares]
    return [*cells, f"{statistics.mean(loads):.2f} ({max(loads):.2f})"]


@contextlib.contextmanager
def fronts(pods, through):
    """Each run has new routers, which know nothing of the earlier runs."""
    servers = [server(f"orders-{number}", pod.port) for number, pod in enumerate(pods)]
    with contextlib.ExitStack() as stack:
        routers = [stack.enter_context(Router(servers)) for _ in range(2 if through == "router" else 0)]
        yield [each.url for each in routers or pods]


def report_prefixes(pods):
    cases = [(clients, through) for clients in (64, 16) for through in ("router", "Service")]
    rows = [[clients, through, *measured(shared_prefixes, pods, through, clients)] for clients, through in cases]
    print_table("Shared prefixes: mean (worst)", ["Clients", "Through", "Hits", "Busiest pod"], *rows)


def report_conversations(pods):
    for title, agent in (("A long system prompt", Agent(2000, 100)), ("A long first message", Agent(20, 2000))):
        cases = {
            "router": ("router", agent, False),
            "router, with prompt_cache_key": ("router", agent._replace(sends_key=True), False),
            "Service": ("Service", agent, False),
            "Service, on one connection each": ("Service", agent, True),
        }
        rows = [[name, *measured(conversations, pods, *case)] for name, case in cases.items()]
        header = ["Through", "Reusable tokens found", "Those after the system prompt", "Busiest pod"]
        print_table(f"{title}: mean (worst)", header, *rows)


def report_added_time(pods):
    for pod in pods:
        pod.engine.reset(seconds=0)
    with fronts(pods, "router") as (url, _):
        added = asyncio.run(added_seconds(pods[0].url, url, question(text(PREFIX_WORDS))))
    print(f"\nadded at the median: {added * 1000:.2f} ms")


def main(reports=(report_prefixes, report_conversations, report_added_time)):
    with contextlib.ExitStack() as stack:
        pods = [stack.enter_context(ThreadedServer({"model": str(model_folder())}, CachingEngine)) for _ in range(PODS)]
        for report in reports:
            report(pods)


if __name__ == "__main__":
    main()
