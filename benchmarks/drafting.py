"""Truecast with and without drafts, beside `vllm serve` with and without its suffix drafter, on a CPU and a real model.

.venv-vllm/bin/python -m benchmarks.drafting CORPUS... --json docs/benchmarks/drafting.json

Each server starts cold and gets the same prompts, none of them twice. Those that are compared are up together and take
turns, so that a change in the machine's speed hits them alike.
"""

import argparse
import contextlib
import functools
import importlib.util
import json
import operator
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import httpx
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

from benchmarks.labelled import read_cases, structured
from benchmarks.processes import truecast_serve, vllm_serve
from benchmarks.stand_in import print_table
from tests.support import api
from truecast.engines.vllm.options import CPU_BLOCK_TOKENS, CPU_KV_CACHE_BYTES

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
PLAIN, SUFFIX, NO_DRAFTS, OURS = "vllm serve", "vllm serve, suffix drafter", "Truecast, no drafts", "Truecast"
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
    first_chunk: str
    seconds_after_first: float


def prose(topic):
    messages = [{"role": "user", "content": f"Write a story about {topic}."}]
    return {"messages": messages, "temperature": 1, "max_tokens": 40, "ignore_eos": True}


def workload(corpora):
    """The second halves of the corpora take turns, since the drafter was tuned on the first.

    Long prompts are left out, since reading them on a CPU would take most of the time.
    """

    def short(path):
        cases = list(read_cases(path))
        for case in cases[len(cases) // 2 :]:
            if len(case.question) + len(json.dumps(case.schema)) <= MAX_PROMPT_CHARACTERS:
                yield structured(case) | {"max_tokens": MAX_TOKENS}

    return chain.from_iterable(zip(*map(short, corpora), strict=False))


def ask(server, fields):
    body = api.body(**fields, stream=True, stream_options={"include_usage": True})
    text, tokens, first_chunk, first_time = "", 0, "", None
    with httpx.stream("POST", server.url + api.CHAT, json=body, timeout=600) as response:
        assert response.status_code == 200, response.read()
        for line in response.iter_lines():
            if line.startswith("data: {"):
                chunk = json.loads(line.removeprefix("data: "))
                text += "".join(choice["delta"].get("content") or "" for choice in chunk["choices"])
                tokens = (chunk.get("usage") or {}).get("completion_tokens", tokens)
                if text and not first_chunk:
                    first_chunk, first_time = text, time.perf_counter()
    return Timed(text, tokens, first_chunk, time.perf_counter() - first_time if first_time else 0)


def speed(replies, tokenizer):
    """A first chunk may hold several tokens, and their time is not counted, so neither are they."""
    tokens = sum(each.tokens - len(tokenizer.encode(each.first_chunk, add_special_tokens=False)) for each in replies)
    return tokens / sum(each.seconds_after_first for each in replies)


def in_turn(servers, bodies, tokenizer):
    """Each server's tokens a second, with one request at a time."""
    replies = {name: [] for name in servers}
    for body in bodies:
        for name, server in servers.items():
            replies[name].append(ask(server, body))
    return {name: speed(each, tokenizer) for name, each in replies.items()}


def together(servers, bodies, at_a_time):
    """Each server's requests a second, and its answers."""
    rates, answers = {}, {}
    for name, server in servers.items():
        started = time.perf_counter()
        with ThreadPoolExecutor(at_a_time) as pool:
            answers[name] = [reply.text for reply in pool.map(functools.partial(ask, server), bodies)]
        rates[name] = len(bodies) / (time.perf_counter() - started)
    return rates, answers


def measure(model, corpora, requests):
    """Yield each measure with its figures. No more than three servers are up at once, which takes 15 GB."""
    bodies, tokenizer = workload(corpora), Tokenizer.from_file(f"{model}/tokenizer.json")
    one, eight, full = (list(islice(bodies, count)) for count in (requests, 16, BATCH_SIZE))
    assert len(full) == BATCH_SIZE, "the corpora have too few short prompts"
    with contextlib.ExitStack() as stack:
        with contextlib.ExitStack() as peers, ThreadPoolExecutor() as pool:
            stacks = {PLAIN: peers, SUFFIX: peers, OURS: stack}
            servers = dict(zip(stacks, pool.map(lambda name: enter(stacks[name], name, model), stacks), strict=True))
            yield "one", in_turn(servers, one, tokenizer)
            yield "eight", together(servers, eight, 8)[0]
        servers = {NO_DRAFTS: enter(stack, NO_DRAFTS, model), OURS: servers[OURS]}
        yield "prose", in_turn(servers, map(prose, TOPICS), tokenizer)
        rates, answers = together(servers, full, BATCH_SIZE)
        yield "saturated", rates
    print(f"{sum(map(operator.eq, *answers.values()))} of {len(full)} answers are the same without drafts.")


def enter(stack, name, model):
    server = stack.enter_context(start(name, model))
    ask(server, {"messages": [{"role": "user", "content": "Hi"}], "response_format": api.json_format({"enum": [1]})})
    return server


def start(name, model):
    if name in (OURS, NO_DRAFTS):
        tuning = {"maxBatchSize": BATCH_SIZE, "contextLength": CONTEXT_LENGTH}
        tuning |= {} if name == OURS else {"speculation": {"method": "Disabled"}}
        spec = {"model": model, "engine": "VLLM", "gpus": 0, "tuning": tuning, "serving": {"schemaInPrompt": False}}
        return truecast_serve(sys.executable, spec)
    # These are the settings that Truecast gives vLLM on a CPU.
    options = ["--dtype", "float32", "--enforce-eager", "--kv-cache-memory-bytes", CPU_KV_CACHE_BYTES]
    options += ["--max-num-seqs", BATCH_SIZE, "--max-model-len", CONTEXT_LENGTH, "--generation-config", "vllm"]
    options += ["--no-enable-chunked-prefill", "--block-size", CPU_BLOCK_TOKENS]
    if name == SUFFIX:
        options += ["--speculative-config", json.dumps({"method": "suffix", "num_speculative_tokens": 16})]
    variables = {"VLLM_CPU_OMP_THREADS_BIND": "nobind", "VLLM_ENABLE_V1_MULTIPROCESSING": 0}
    return vllm_serve(sys.executable, model, *options, **variables)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="+", type=Path)
    parser.add_argument("--model", default=MODEL, help="its id on the hub, or a folder")
    parser.add_argument("--requests", type=int, default=12, help="to send one at a time")
    parser.add_argument("--json", type=Path, help="where to write the figures, for `make pictures`")
    asked = parser.parse_args()
    if not importlib.util.find_spec("arctic_inference"):
        parser.error("vLLM's suffix drafter needs the package arctic-inference: see docs/benchmarks/speed.md")
    model = asked.model
    if not Path(model).is_dir():
        model = snapshot_download(model, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    figures = {name: {} for name in (PLAIN, SUFFIX, NO_DRAFTS, OURS)}
    for key, by_server in measure(model, asked.corpora, asked.requests):
        print(key, by_server, file=sys.stderr, flush=True)
        for name, figure in by_server.items():
            figures[name][key] = round(figure, 3)
    rows = [
        [title, *(f"{each[key]:.3g}" if key in each else "" for each in figures.values())]
        for key, title in MEASURES.items()
    ]
    print_table(f"{asked.model} on a CPU", ["Measure", *figures], *rows)
    if asked.json:
        asked.json.write_text(json.dumps({"model": asked.model, "figures": figures}, indent=2) + "\n")


if __name__ == "__main__":
    main()
