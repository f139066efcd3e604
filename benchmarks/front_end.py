"""How many small requests and streamed tokens the front end carries when the model costs nothing.

python -m benchmarks.front_end [SIDE...] measures only those sides. Each dialect is timed on the side `free`.
"""

import contextlib
import itertools
import json
import os
import sys
from statistics import median

import orjson
from transformers import AutoTokenizer

from benchmarks import stub
from benchmarks.dialects import A_CALL, DIALECTS
from benchmarks.load import WORDS, request_body, send_all
from benchmarks.processes import manifest_file, running
from benchmarks.stand_in import print_table
from tests.support import api
from tests.support.model import model_folder
from tests.support.orders import AN_ORDER, ORDER

CONNECTIONS = stub.BATCH_SIZE
REQUESTS = 1536
ROUNDS = int(os.environ.get("ROUNDS", "3"))
NOTE = {"type": "object", "properties": {"note": {"type": "string"}}, "required": ["note"]}
A_NOTE = json.dumps({"note": " ".join(itertools.islice(itertools.cycle(WORDS), 250))})
SCRIPTS = {"STUB_SCRIPTS": json.dumps([AN_ORDER, A_NOTE, A_CALL])}
TUNING = {"maxBatchSize": CONNECTIONS}


@contextlib.contextmanager
def on_the_free_engine():
    with manifest_file({"model": str(model_folder()), "engine": "Transformers", "tuning": TUNING}) as file:
        command = [sys.executable, "-m", "benchmarks.bare_servers", "truecast", "PORT", file]
        with running(command, "/readyz", **SCRIPTS) as server:
            yield server


def bare():
    return running(
        [sys.executable, "-m", "benchmarks.bare_servers", "bare", "PORT", model_folder()], "/readyz", **SCRIPTS
    )


SIDES = {
    "free": ("Truecast, on an engine that costs nothing", on_the_free_engine),
    "bare": ("A bare server", bare),
    "stub": ("Truecast on vLLM, with the stub worker", lambda: stub.truecast(model_folder(), **SCRIPTS)),
    "vllm": ("`vllm serve`, with the stub worker", lambda: stub.vllm(model_folder(), **SCRIPTS)),
    "rust": (
        "The same with its Rust front end",
        lambda: stub.vllm(model_folder(), VLLM_USE_RUST_FRONTEND=1, **SCRIPTS),
    ),
}


def measured(server, bodies, count, path=api.CHAT):
    """The replies, then how many of `count` things were done in a second, and the processor time for each."""
    cpu, engine_cpu = server.cpu_seconds(), server.cpu_seconds(of_engine=True)
    replies, seconds = send_all(server, bodies, min(CONNECTIONS, len(bodies)), path)
    cpu, engine_cpu = server.cpu_seconds() - cpu, server.cpu_seconds(of_engine=True) - engine_cpu
    return replies, (count / seconds, cpu / count, engine_cpu / count)


def small_requests(server):
    replies, figures = measured(server, [request_body(ORDER, temperature=0, seed=0) for _ in range(REQUESTS)], REQUESTS)
    for reply in replies:
        assert orjson.loads(reply.body).get("choices", [{}])[0].get("message", {}).get("content") == AN_ORDER, reply
    return figures


def streams(server, tokens):
    bodies = [request_body(NOTE, temperature=0, seed=1, stream=True, max_tokens=2000) for _ in range(CONNECTIONS)]
    replies, figures = measured(server, bodies, CONNECTIONS * tokens)
    for reply in replies:
        text = "".join(event["choices"][0]["delta"].get("content") or "" for event in reply.events)
        assert text == A_NOTE, reply.body[-500:]
    return figures


def report(title, unit, servers, measure):
    """The sides take turns, after one round that warms them up."""
    rounds = [{side: measure(server) for side, server in servers.items()} for _ in range(1 + ROUNDS)][1:]
    rows = []
    for side in servers:
        rates, *costs = zip(*(each[side] for each in rounds), strict=True)
        spread = f"{min(rates):,.0f} to {max(rates):,.0f}"
        times = (f"{median(each) * 1e6:,.0f} µs" if any(each) else "" for each in costs)
        rows.append([SIDES[side][0], f"{median(rates):,.0f}", spread, *times])
    header = ["Server", "Median", "Range", f"Front end's processor time for a {unit}", "vLLM's core's"]
    print_table(f"{title}, on {CONNECTIONS} connections, in {ROUNDS} rounds", header, *rows)


def dialect_cost(server, dialect, kind, tokens):
    """The front end's time for one request of this kind, or for one token of a stream."""
    if kind == "stream":
        bodies, count = [dialect.small(NOTE) | {"seed": 1, "stream": True} for _ in range(64)], 64 * tokens
    else:
        build = {"small": lambda: dialect.small(ORDER), "tools": dialect.with_tools, "history": dialect.long_history}
        bodies = [build[kind]() for _ in range(512 if kind == "small" else 96)]
        count = len(bodies)
    replies, (_, seconds, _) = measured(server, list(map(orjson.dumps, bodies)), count, dialect.path)
    for reply in replies:
        assert (b"please" if kind == "stream" else b"ACME") in reply.body and b'"error":{' not in reply.body, reply
    return seconds


def report_dialects(server, tokens):
    kinds = {"small": "Small request", "tools": "20 tools", "history": "Long history", "stream": "Streamed token"}

    def cell(dialect, kind):
        if kind == "tools" and not dialect.with_tools:
            return ""
        costs = [dialect_cost(server, dialect, kind, tokens) for _ in range(1 + ROUNDS)]
        return f"{median(costs[1:]) * 1e6:,.0f} µs"

    rows = [[name, *(cell(dialect, kind) for kind in kinds)] for name, dialect in DIALECTS.items()]
    print_table("The front end's processor time, on the engine that costs nothing", ["Dialect", *kinds.values()], *rows)


def main(sides):
    tokens = len(AutoTokenizer.from_pretrained(model_folder()).encode(A_NOTE, add_special_tokens=False))
    with contextlib.ExitStack() as stack:
        servers = {side: stack.enter_context(SIDES[side][1]()) for side in sides}
        answering = {side: server for side, server in servers.items() if side != "bare"}
        report("Small constrained requests a second", "request", answering, small_requests)
        report("Streamed tokens a second", "token", servers, lambda server: streams(server, tokens))
        if "free" in servers:
            report_dialects(servers["free"], tokens)


if __name__ == "__main__":
    main(sys.argv[1:] or list(SIDES))
