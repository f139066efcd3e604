"""Truecast with and without drafts, beside `vllm serve` with and without its suffix drafter, on a CPU and a real model.

.venv-vllm/bin/python -m benchmarks.drafting CORPUS... --json docs/benchmarks/drafting.json

The servers run one after the other, each from a cold start, and get the same prompts, none of them twice.
"""

import argparse
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import httpx
from huggingface_hub import snapshot_download

from benchmarks.labelled import read_cases, structured
from benchmarks.processes import truecast_serve, vllm_serve
from benchmarks.stand_in import print_table
from tests.support import api
from truecast.engines.vllm.options import CPU_KV_CACHE_BYTES

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
SERVERS = ("vllm serve", "vllm serve, suffix drafter", "Truecast, no drafts", "Truecast")
BATCH_SIZE = 16
CONTEXT_LENGTH = 2048
MAX_TOKENS = 96
MAX_PROMPT_CHARACTERS = 1100
TOPICS = ("the sea", "an old house", "a long journey", "winter in a city")
MEASURES = {
    "one": "One request: tokens a second after the first",
    "eight": "8 at a time: requests a second",
    "prose": "Prose at temperature 1: tokens a second after the first",
    "saturated": f"{BATCH_SIZE} at a time, a full batch: requests a second",
}


class Timed(NamedTuple):
    text: str
    tokens: int
    seconds_after_first: float


def prose(topic):
    messages = [{"role": "user", "content": f"Write a story about {topic}."}]
    return {"messages": messages, "temperature": 1, "max_tokens": 40, "ignore_eos": True}


def workload(corpora):
    """The corpora take turns. Long prompts are left out, since reading them on a CPU would take most of the time."""

    def short(path):
        for case in read_cases(path):
            if len(case.question) + len(json.dumps(case.schema)) <= MAX_PROMPT_CHARACTERS:
                yield structured(case) | {"max_tokens": MAX_TOKENS}

    return chain.from_iterable(zip(*map(short, corpora), strict=False))


def ask(server, fields):
    body = api.body(**fields, stream=True, stream_options={"include_usage": True})
    text, tokens, first = "", 0, None
    with httpx.stream("POST", f"http://127.0.0.1:{server.port}{api.CHAT}", json=body, timeout=600) as response:
        assert response.status_code == 200, response.read()
        for line in response.iter_lines():
            if line.startswith("data: {"):
                chunk = json.loads(line.removeprefix("data: "))
                text += "".join(choice["delta"].get("content") or "" for choice in chunk["choices"])
                tokens = (chunk.get("usage") or {}).get("completion_tokens", tokens)
                first = first or (time.perf_counter() if text else None)
    return Timed(text, tokens, time.perf_counter() - first if first else 0)


def speed(replies):
    return sum(max(each.tokens - 1, 0) for each in replies) / sum(each.seconds_after_first for each in replies)


def throughput(server, bodies, at_a_time):
    started = time.perf_counter()
    with ThreadPoolExecutor(at_a_time) as pool:
        list(pool.map(lambda body: ask(server, body), bodies))
    return len(bodies) / (time.perf_counter() - started)


def measure(server, name, asked):
    """Each peer runs only the measures that it is the baseline of."""
    bodies, figures = workload(asked.corpora), {}
    one, eight, full = (list(islice(bodies, count)) for count in (asked.requests, 16, BATCH_SIZE))
    ask(server, {"messages": [{"role": "user", "content": "Hi"}], "response_format": api.json_format({"enum": [1]})})
    replies = [ask(server, body) for body in one]
    figures["one"] = speed(replies)
    if name != "Truecast, no drafts" and "eight" in asked.measures:
        figures["eight"] = throughput(server, eight, 8)
    if name.startswith("Truecast") and "prose" in asked.measures:
        figures["prose"] = speed([ask(server, prose(topic)) for topic in TOPICS])
    if name.startswith("Truecast") and "saturated" in asked.measures:
        figures["saturated"] = throughput(server, full, BATCH_SIZE)
    return figures, replies


def start(name, model):
    if name.startswith("Truecast"):
        tuning = {"maxBatchSize": BATCH_SIZE, "contextLength": CONTEXT_LENGTH}
        tuning |= {} if name == "Truecast" else {"speculation": {"method": "Disabled"}}
        spec = {"model": model, "engine": "VLLM", "gpus": 0, "tuning": tuning, "serving": {"schemaInPrompt": False}}
        return truecast_serve(sys.executable, spec)
    # These are the settings that Truecast gives vLLM on a CPU.
    options = ["--dtype", "float32", "--enforce-eager", "--kv-cache-memory-bytes", CPU_KV_CACHE_BYTES]
    options += ["--max-num-seqs", BATCH_SIZE, "--max-model-len", CONTEXT_LENGTH, "--generation-config", "vllm"]
    options += ["--no-enable-chunked-prefill"]
    if "suffix" in name:
        options += ["--speculative-config", json.dumps({"method": "suffix", "num_speculative_tokens": 16})]
    variables = {"VLLM_CPU_OMP_THREADS_BIND": "nobind", "VLLM_ENABLE_V1_MULTIPROCESSING": 0}
    return vllm_serve(sys.executable, model, *options, **variables)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="+", type=Path)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--requests", type=int, default=12, help="to send one at a time")
    parser.add_argument("--servers", nargs="+", choices=SERVERS, default=SERVERS)
    parser.add_argument("--measures", nargs="+", choices=MEASURES, default=MEASURES)
    parser.add_argument("--json", type=Path, help="where to write the figures, for benchmarks.drafting_chart")
    asked = parser.parse_args()
    model = snapshot_download(asked.model, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    figures, answers = {}, {}
    for name in asked.servers:
        with start(name, model) as server:
            figures[name], answers[name] = measure(server, name, asked)
        print(name, figures[name], sum(each.tokens for each in answers[name]), "tokens", file=sys.stderr, flush=True)
    rows = [
        [title, *(f"{each[measure]:.3g}" if measure in each else "" for each in figures.values())]
        for measure, title in MEASURES.items()
    ]
    print_table(f"{asked.model} on a CPU", ["Measure", *figures], *rows)
    if {"Truecast", "Truecast, no drafts"} <= answers.keys():
        pairs = zip(answers["Truecast"], answers["Truecast, no drafts"], strict=True)
        print(f"{sum(a.text == b.text for a, b in pairs)} of {asked.requests} answers are the same without drafts.")
    if asked.json:
        asked.json.write_text(json.dumps({"model": asked.model, "figures": figures}, indent=2) + "\n")


if __name__ == "__main__":
    main()
