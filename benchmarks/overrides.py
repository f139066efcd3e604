"""What repair does for a real model's answers on vLLM, beside `onOverride: Keep` and `vllm serve`.

Run it in vLLM's environment. Each answer is saved in the folder as it arrives, so a run that is stopped goes on where
it was. Without --sides, it only prints the figures of the answers that are there.
"""

import argparse
import json
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from operator import itemgetter
from pathlib import Path

import httpx
from huggingface_hub import snapshot_download

from benchmarks import override_cases
from benchmarks.override_figures import print_figures
from benchmarks.processes import truecast_serve, vllm_serve
from tests.support.server import NAME
from truecast.constraints.source import Source
from truecast.engines.vllm.options import CPU_KV_CACHE_BYTES
from truecast.generation.constraint.spec import Format
from truecast.generation.prompt.instructions import describe_format

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
BATCH_SIZE = 16
CONTEXT_LENGTH = 4096
MAX_TOKENS = 160
SETS = ("dates", "typed", "calls", "strings", "quotes")
SIDES = {"Repair": SETS, "Keep": SETS[:3], "vllm": SETS[:3]}
OURS = ("Repair", "Keep")


def body(side, case):
    """vLLM does not show the schema or the tools to this model, so its system message does."""
    fields, system = {"model": NAME, "temperature": 0, "max_tokens": MAX_TOKENS}, [case.system]
    if case.tools:
        strict = {} if side in OURS else {"strict": True}  # or vLLM does not constrain the arguments
        fields["tools"] = [{"type": "function", "function": each | strict} for each in case.tools]
        fields["tool_choice"] = "required"
        if side not in OURS:
            listing = "\n".join(json.dumps(each, ensure_ascii=False) for each in case.tools)
            example = '<tool_call>\n{"name": "TOOL_NAME", "arguments": {"PARAMETER": VALUE}}\n</tool_call>'
            system.append(f"You can call these tools:\n{listing}\nTo call one, write:\n{example}")
    elif side in OURS:
        fields["structured_outputs"] = {"json": case.schema, "confidence": True}
    else:
        system.append(describe_format(Format(Source.json_schema(case.schema), "")))
        fields["structured_outputs"] = {"json": case.schema}
    if side == "Keep":
        fields["structured_outputs"] = fields.get("structured_outputs", {}) | {"on_override": "Keep"}
    text = "\n\n".join(filter(None, system))
    messages = [{"role": "system", "content": text}] if text else []
    return fields | {"messages": [*messages, {"role": "user", "content": case.prompt}]}


def start(is_ours, model, dtype):
    if is_ours:
        tuning = {"maxBatchSize": BATCH_SIZE, "contextLength": CONTEXT_LENGTH, "engineOptions": {"dtype": dtype}}
        serving = {"requestTimeoutSeconds": 3600, "engineStallSeconds": 3600}
        spec = {"model": model, "engine": "VLLM", "gpus": 0, "tuning": tuning, "serving": serving}
        return truecast_serve(sys.executable, spec)
    # The first are the settings that Truecast gives vLLM on a CPU.
    options = ["--dtype", dtype, "--enforce-eager", "--kv-cache-memory-bytes", CPU_KV_CACHE_BYTES]
    options += ["--max-num-seqs", BATCH_SIZE, "--max-model-len", CONTEXT_LENGTH, "--generation-config", "vllm"]
    options += ["--no-enable-chunked-prefill", "--enable-auto-tool-choice", "--tool-call-parser", "hermes"]
    variables = {"VLLM_CPU_OMP_THREADS_BIND": "nobind", "VLLM_ENABLE_V1_MULTIPROCESSING": 0}
    return vllm_serve(sys.executable, model, *options, **variables)


def saved(folder, side, name):
    """The choices of one side's answers to one set, by the case's name. A failed request has an `error` instead."""
    path = folder / f"{side}-{name}.jsonl"
    return dict(map(json.loads, path.read_text().splitlines())) if path.exists() else {}


def ask_all(port, folder, sets, sides):
    def ask(side, name, case):
        reply = httpx.post(f"http://127.0.0.1:{port}/v1/chat/completions", json=body(side, case), timeout=None).json()
        return side, name, [case.name, reply["choices"][0] if "choices" in reply else reply]

    # The dates are quick, and come first. The other sets take turns, so that a run that is stopped has some of each.
    turns = [
        (index * (name != "dates"), name, case) for name, cases in sets.items() for index, case in enumerate(cases)
    ]
    jobs = [
        (side, name, case)
        for _, name, case in sorted(turns, key=itemgetter(0))
        for side in sides  # one after the other, so that the second finds its prompt in the cache
        if name in SIDES[side] and case.name not in saved(folder, side, name)
    ]
    with ThreadPoolExecutor(BATCH_SIZE) as threads:
        for done in as_completed([threads.submit(ask, *job) for job in jobs]):
            side, name, line = done.result()
            with (folder / f"{side}-{name}.jsonl").open("a") as file:
                print(json.dumps(line), file=file)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--receipts", type=Path, required=True)
    parser.add_argument("--tool-calls", type=Path, required=True)
    parser.add_argument("--count", type=int, default=40, help="how many cases of each set but the dates")
    parser.add_argument("--dates", type=int, default=40)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=())
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--dtype", default="float32")
    asked = parser.parse_args()
    rows = {name: override_cases.read(asked.tool_calls if name == "calls" else asked.receipts) for name in asked.sets}
    counts = dict.fromkeys(SETS, asked.count) | {"dates": asked.dates}
    sets = {name: list(getattr(override_cases, name)(rows[name]))[: counts[name]] for name in asked.sets}
    asked.folder.mkdir(parents=True, exist_ok=True)
    for is_ours in (False, True):
        if sides := [side for side in asked.sides if (side in OURS) == is_ours]:
            model = snapshot_download(asked.model, allow_patterns=["*.json", "*.txt", "model.safetensors"])
            with start(is_ours, model, asked.dtype) as server:
                ask_all(server.port, asked.folder, sets, sides)
    print_figures(sets, partial(saved, asked.folder))


if __name__ == "__main__":
    main()
