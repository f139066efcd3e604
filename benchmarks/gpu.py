"""Truecast on vLLM beside `vllm serve`, on this machine's GPU, with the same model, batch and requests.

The weights are random, in the shape of a Llama 3 model, so nothing is downloaded. The servers run one after the other.
Random weights accept no drafts, so with --labelled both servers are made to write known answers.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from itertools import accumulate, pairwise
from pathlib import Path
from statistics import median

from transformers import AutoTokenizer

from benchmarks import vocabulary
from benchmarks.labelled import read_cases, structured
from benchmarks.load import WORDS, request_body, send_all
from benchmarks.processes import truecast_serve, vllm_serve
from benchmarks.stand_in import percentile, print_table
from tests.support import api

BATCH_SIZE = 256
CONTEXT_LENGTH = 4096
ROUNDS = 3
NEW_SCHEMA_CONNECTIONS = 32
LABELLED_LOADS = {1: 0.05, 8: 0.1, 32: 0.2, BATCH_SIZE: 0.65}
"""Requests at a time, and the share of the cases that each load gets."""
FIELDS = [
    {"type": "string"},
    {"type": "integer", "minimum": 0},
    {"type": "number"},
    {"type": "boolean"},
    {"type": "string", "format": "date"},
    {"type": "string", "pattern": "^[A-Z]{3}-[0-9]{4}$"},
    {"type": "array", "items": {"type": "string"}},
    {"enum": ["open", "closed", "pending"]},
]
STREAMED = {"stream": True, "stream_options": {"include_usage": True}}


def record(properties):
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


# It has no free string, in which random weights would write until the token limit.
ORDER = record(
    {
        "status": FIELDS[7],
        "lines": {"type": "array", "items": record({"sku": FIELDS[5], "due": FIELDS[4]}), "minItems": 3, "maxItems": 3},
    }
)


def new_schema(chance):
    return record(
        {
            f"{chance.choice(WORDS)}_{chance.getrandbits(24):x}": chance.choice(FIELDS)
            for _ in range(chance.randint(3, 12))
        }
    )


def completion_tokens(reply):
    usage = reply.events[-1].get("usage") if reply.events else None
    assert usage, reply.body[-500:]
    return usage["completion_tokens"]


def measure(server, requests):
    def tokens_per_second(count):
        bodies = [request_body(ORDER, max_tokens=128, **STREAMED) for _ in range(count)]
        replies, seconds = send_all(server, bodies, BATCH_SIZE)
        return sum(map(completion_tokens, replies)) / seconds

    tokens_per_second(BATCH_SIZE)
    rate = median(tokens_per_second(requests) for _ in range(ROUNDS))
    chance = random.Random(0)
    bodies = [request_body(new_schema(chance), max_tokens=32, **STREAMED) for _ in range(requests // 4)]
    replies, _ = send_all(server, bodies, NEW_SCHEMA_CONNECTIONS)
    assert all(map(completion_tokens, replies))
    waits = [reply.first_token_seconds * 1000 for reply in replies]
    return rate, median(waits), percentile(waits, 99)


def card(gpus):
    if not gpus:
        return "no GPU"
    names = subprocess.check_output(["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"], text=True)
    return f"{gpus} x {names.splitlines()[0]}"


def on_both(model, asked, work, serving=None, **variables):
    tuning = {"maxBatchSize": BATCH_SIZE, "contextLength": CONTEXT_LENGTH, "engineOptions": {"load_format": "dummy"}}
    spec = {"model": model, "engine": "VLLM", "gpus": asked.gpus, "tuning": tuning, "serving": serving or {}}
    with truecast_serve(sys.executable, spec, **variables) as server:
        ours = work(server)
    options = ["--max-num-seqs", BATCH_SIZE, "--max-model-len", CONTEXT_LENGTH, "--load-format", "dummy"]
    options += ["--tensor-parallel-size", max(asked.gpus, 1)]
    with vllm_serve(sys.executable, model, *options, **variables) as server:
        return ours, work(server)


def compare_labelled(model, asked, title):
    """No case is sent twice, since its second answer would be drafted from its first."""
    cases = [case for path in asked.labelled for case in read_cases(path) if len(json.dumps(case)) < 2 * CONTEXT_LENGTH]
    random.Random(0).shuffle(cases)
    del cases[asked.requests :]
    encode = AutoTokenizer.from_pretrained(model).encode
    answers = Path(model, "answers.json")
    answers.write_text(json.dumps([[*encode(case.answer, add_special_tokens=False), vocabulary.END] for case in cases]))
    bodies = [
        json.dumps(api.body(**structured(case) | STREAMED | {"seed": seed, "max_tokens": 512})).encode()
        for seed, case in enumerate(cases)
    ]
    ends = [round(share * len(cases)) for share in accumulate(LABELLED_LOADS.values(), initial=0)]

    def work(server):
        send_all(server, [request_body(ORDER, max_tokens=8, **STREAMED)], 1)
        for load, (start, end) in zip(LABELLED_LOADS, pairwise(ends), strict=True):
            replies, seconds = send_all(server, bodies[start:end], load)
            known = {case.answer for case in cases[start:end]}
            yield (
                sum(map(completion_tokens, replies)) / seconds,
                sum(content(each) in known for each in replies),
                end - start,
            )

    path = os.pathsep.join(filter(None, [str(Path(__file__).with_name("labelled_tokens")), os.getenv("PYTHONPATH")]))
    ours, theirs = on_both(
        model,
        asked,
        lambda server: list(work(server)),
        {"schemaInPrompt": False, "onOverride": "Keep"},  # to random weights, every label is an override
        PYTHONPATH=path,
        LABELLED_TOKENS=answers,
    )
    rows = [
        [load, f"{a:,.0f}", f"{b:,.0f}", f"{a / b:.2f}", f"{followed} and {also} of {count}"]
        for load, (a, followed, count), (b, also, _) in zip(LABELLED_LOADS, ours, theirs, strict=True)
    ]
    header = ["Requests at a time", "Truecast", "`vllm serve`", "Ratio", "Answers that are the label"]
    print_table(f"{title}: tokens a second. The steps are real, and the tokens follow the labels", header, *rows)


def content(reply):
    return "".join(
        choice["delta"].get("content") or "" for event in reply.events for choice in event.get("choices", ())
    )


def compare_random(model, asked, title):
    ours, theirs = on_both(model, asked, lambda server: measure(server, asked.requests))
    measures = [
        (f"Constrained tokens a second, {BATCH_SIZE} streams", "at least 1"),
        ("Median ms to the first token, each request with a new schema", ""),
        ("The same at p99", "at most 1"),
    ]
    rows = [
        [name, f"{a:,.0f}", f"{b:,.0f}", f"{a / b:.2f}", target]
        for (name, target), a, b in zip(measures, ours, theirs, strict=True)
    ]
    print_table(title, ["Measure", "Truecast", "`vllm serve`", "Ratio", "Target"], *rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", choices=vocabulary.SHAPES, default="8b")
    parser.add_argument("--gpus", type=int, default=1, help="0 tries the benchmark itself, on the stub worker")
    parser.add_argument("--requests", type=int, default=2048, help="in each round")
    parser.add_argument("--tokenizer", type=Path, help="a folder with Llama 3's, in place of the llama-models package")
    parser.add_argument("--labelled", nargs="+", type=Path, help="corpora whose answers the tokens are to follow")
    asked = parser.parse_args()
    title = f"Llama 3 {asked.shape} with random weights, on {card(asked.gpus)}"
    with tempfile.TemporaryDirectory() as folder:
        model = vocabulary.write_llama(Path(folder), asked.shape, asked.tokenizer)
        if asked.labelled:
            compare_labelled(model, asked, title)
        else:
            compare_random(model, asked, title)


if __name__ == "__main__":
    main()
