"""From a new process to its first token, on real vLLM on the CPU, beside a bare `vllm serve`.

Every start has a new home folder, as a pod has. The bare server has Truecast's settings for a CPU, and keeps its cache.
The servers take turns, after one start of each that fills the caches.
"""

import argparse
import contextlib
import json
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

import httpx

from benchmarks.processes import truecast_serve, vllm_serve
from benchmarks.stand_in import print_table
from tests.support.model import model_folder
from tests.support.server import NAME

PYTHON = Path(__file__).parents[1] / ".venv-vllm/bin/python"
SCHEMA = {
    "type": "object",
    "properties": {"action": {"enum": ["BUY", "SELL"]}, "shares": {"type": "integer", "minimum": 1, "maximum": 999}},
    "required": ["action", "shares"],
    "additionalProperties": False,
}
LATER_REQUESTS = 3
BARE = "`vllm serve`, with its cache"


@contextlib.contextmanager
def bare(home, cache):
    options = ["--dtype=float32", "--enforce-eager", f"--kv-cache-memory-bytes={1 << 30}", "--block-size=32"]
    variables = {"VLLM_CPU_OMP_THREADS_BIND": "nobind", "VLLM_ENABLE_V1_MULTIPROCESSING": 0, "TORCHDYNAMO_DISABLE": 1}
    variables |= {"HOME": home, "VLLM_CACHE_ROOT": cache}
    with vllm_serve(PYTHON, model_folder(), *options, "--no-enable-chunked-prefill", **variables) as server:
        yield server, {"model": NAME, "structured_outputs": {"json": SCHEMA}}


@contextlib.contextmanager
def truecast(home, cache=None):
    """The schema is not shown in the prompt, so both servers read the same tokens."""
    spec = {"model": str(model_folder()), "engine": "VLLM", "gpus": 0, "serving": {"schemaInPrompt": False}}
    spec["schemas"] = [{"name": "order", "jsonSchema": json.dumps(SCHEMA)}]
    variables = {"TRUECAST_DISK_CACHE": cache, "TRUECAST_KERNELS_KEY": "key"} if cache else {}
    with truecast_serve(PYTHON, spec, HOME=home, **variables) as server:
        yield server, {"model": f"{NAME}/order"}


SERVERS = {BARE: bare, "Truecast, with a cache": truecast, "Truecast, without": lambda home, _: truecast(home)}


def first_token(client, fields, number):
    """Returns when it was asked for and when it came. A salt keeps the prefix cache from helping a later request."""
    messages = [{"role": "user", "content": "Buy 20 shares."}]
    body = fields | {
        "messages": messages,
        "stream": True,
        "temperature": 0,
        "max_tokens": 32,
        "cache_salt": str(number),
    }
    asked = time.monotonic()
    with client.stream("POST", "/v1/chat/completions", json=body) as response:
        events = (
            json.loads(line[5:]) for line in response.raise_for_status().iter_lines() if line.startswith("data: {")
        )
        times = [time.monotonic() for event in events if event["choices"][0]["delta"].get("content")]
    return asked, times[0]


def wake(start, cache):
    with tempfile.TemporaryDirectory() as home, httpx.Client(timeout=600) as client:
        began = time.monotonic()
        with start(home, cache) as (server, fields):
            client.base_url = f"http://127.0.0.1:{server.port}"
            asked, came = first_token(client, fields, 0)
            cpu = server.cpu_seconds() + server.cpu_seconds(of_engine=True) + sum(server.process.cpu_times()[2:4])
            later = [first_token(client, fields, 1 + number) for number in range(LATER_REQUESTS)]
            if (report := client.get("/readyz")).is_success:
                print(report.json().get("startSeconds"))
    return came - began, cpu, came - asked, median(end - start for start, end in later)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds, runs = parser.parse_args().rounds, defaultdict(list)
    with tempfile.TemporaryDirectory() as cache:
        for start in (bare, truecast):
            wake(start, cache)
        for _ in range(rounds):
            for name, start in SERVERS.items():
                runs[name].append(wake(start, cache))
                print(name, [round(each, 2) for each in runs[name][-1]], flush=True)
    medians = {name: list(map(median, zip(*each, strict=True))) for name, each in runs.items()}
    print_table(
        f"Seconds, median of {rounds}. The target is 1.1 times the bare server's",
        ["Server", "Start to first token", "As a multiple", "CPU time", "First request's token", "A later one's"],
        *(
            [name, f"{total:.1f}", f"{total / medians[BARE][0]:.2f}", f"{cpu:.1f}", f"{first:.2f}", f"{later:.2f}"]
            for name, (total, cpu, first, later) in medians.items()
        ),
    )


if __name__ == "__main__":
    main()
