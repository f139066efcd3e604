"""Truecast on llama.cpp, beside `llama-server` and Truecast on Transformers, on a CPU.

.venv-llama-cpp/bin/python -m benchmarks.llama_cpp RECEIPTS --server LLAMA_SERVER

Each server starts cold and gets the same prompts, none of them twice. They are up together and take turns, so that a
change in the machine's speed hits them alike.
"""

import argparse
import contextlib
import functools
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

from benchmarks.drafting import TOPICS, ask, prose, speed
from benchmarks.labelled import read_cases, structured
from benchmarks.processes import running, truecast_serve
from benchmarks.stand_in import print_table
from tests.support import api
from tests.support.gguf import convert
from tests.support.model import MODEL_ID

OURS, PLAIN, NGRAM, TRANSFORMERS = "Truecast", "llama-server", "llama-server, n-gram drafts", "Truecast, Transformers"
BATCH_SIZE = 16
CONTEXT_LENGTH = 2048
MAX_TOKENS = 128


def start(name, folder, file, asked):
    if name in (OURS, TRANSFORMERS):
        model = {"model": str(file), "engine": "LlamaCpp", "gpus": 0}
        model = model if name == OURS else {"model": folder, "engine": "Transformers"}
        return truecast_serve(sys.executable, model | {"serving": {"schemaInPrompt": False}})
    options = [
        "--threads",
        torch.get_num_threads(),
        "--parallel",
        BATCH_SIZE,
        "--ctx-size",
        BATCH_SIZE * CONTEXT_LENGTH,
    ]
    options += ["--spec-type", asked.drafter] if name == NGRAM else []
    return running([asked.server, "--model", file, *options, "--host", "127.0.0.1", "--port", "PORT"], "/health")


def measure(servers, turns, at_a_time):
    """Each server's replies, and its tokens a second with the time for the prompts included."""
    replies, seconds = defaultdict(list), defaultdict(float)
    for bodies in turns:
        for name, server in servers.items():
            started = time.perf_counter()
            with ThreadPoolExecutor(at_a_time) as pool:
                replies[name] += pool.map(functools.partial(ask, server), bodies)
            seconds[name] += time.perf_counter() - started
    return replies, {name: sum(reply.tokens for reply in replies[name]) / seconds[name] for name in servers}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument(
        "--server", required=True, help="a llama-server from the same source, built with the same flags"
    )
    parser.add_argument("--model", default=MODEL_ID, help="its id on the hub; it is converted to Q8_0")
    parser.add_argument("--drafter", default="ngram-simple", help="its --spec-type")
    parser.add_argument("--only", nargs="+", default=[OURS, PLAIN, NGRAM, TRANSFORMERS])
    parser.add_argument("--requests", type=int, default=16, help="to send one at a time; twice as many go together")
    parser.add_argument("--skip", type=int, default=0, help="how many of the corpus's first cases to leave out")
    asked = parser.parse_args()
    cases = islice(read_cases(asked.corpus), asked.skip, None)
    bodies = (structured(case) | {"max_tokens": MAX_TOKENS} for case in cases)
    folder = snapshot_download(asked.model, allow_patterns=["*.json", "*.txt", "model*.safetensors"])
    tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json")
    with contextlib.ExitStack() as stack:
        file = convert(folder, Path(stack.enter_context(tempfile.TemporaryDirectory()), "model.gguf"), "q8_0")
        servers = {name: stack.enter_context(start(name, folder, file, asked)) for name in asked.only}
        for server in servers.values():
            ask(server, {"response_format": api.json_format({"enum": [1]})})
        replies, one = measure(servers, [[body] for body in islice(bodies, asked.requests)], 1)
        stories, _ = measure(servers, [[prose(topic)] for topic in TOPICS], 1)
        _, many = measure(servers, [list(islice(bodies, 2 * asked.requests))], BATCH_SIZE)
    figures = {
        "One request, after its first token": {name: speed(each, tokenizer) for name, each in replies.items()},
        "One request, with its prompt": one,
        f"{BATCH_SIZE} at a time, with their prompts": many,
        "Prose, after its first token": {name: speed(each, tokenizer) for name, each in stories.items()},
        "(tokens in an answer)": {name: sum(r.tokens for r in each) / len(each) for name, each in replies.items()},
    }
    rows = [[title, *(f"{each:.0f}" for each in by_server.values())] for title, by_server in figures.items()]
    print_table("Tokens a second", ["Measure", *servers], *rows)


if __name__ == "__main__":
    main()
