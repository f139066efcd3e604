"""Coverage and speed of the schema compiler, beside XGrammar's converter and llguidance.

    python -m benchmarks.schemas served CORPUS truecast-quick xgrammar-strict llguidance
    python -m benchmarks.schemas coverage CORPUS truecast truecast-quick xgrammar llguidance
    python -m benchmarks.schemas speed CORPUS truecast-quick xgrammar llguidance --limit 500

`served` and `speed` use each compiler's default options, as a request gets them. `coverage` allows undeclared keys,
in any order.
CORPUS is JSON Lines, perhaps compressed with xz: {"name", "schema", "tests": [{"valid", "data"}]}.
All times, and the limit on them, are processor time, so other work on the machine does not count.
"""

import argparse
import json
import lzma
import os
import signal
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import asdict, dataclass, field
from functools import cache
from itertools import islice
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import tiktoken
import xgrammar
from llguidance import LLMatcher
from llguidance.numpy import fill_next_token_bitmask
from llguidance.tiktoken import lltokenizer_from_encoding

from benchmarks import vocabulary
from truecast import Constraint
from truecast.constraints.constraint import compile_source
from truecast.constraints.options import JsonStyle, Options
from truecast.constraints.shapes import Shapes
from truecast.constraints.source import Source
from truecast.generation.output.plain_json import PlainJson
from truecast.grammars.compaction import compact

COMPILERS = ("truecast", "truecast-quick", "xgrammar", "xgrammar-strict", "llguidance")
SPELLING_FAULTS = ("rejects_as_given", "rejects_indented", "rejects_optional_last")
LIMIT_SECONDS = 15
TIMED_INSTANCES = 2
TIMED_TOKENS = 100

# How Llama 3 splits text before it merges bytes.
_PIECES = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)

Case = dict[str, Any]
Walker = tuple[Callable[[], object], Callable[[int], bool]]
"""Fills the mask for the next token, and takes a token."""


@dataclass
class Outcome:
    name: str
    faults: list[str] = field(default_factory=list)
    figures: dict[str, list[float]] = field(default_factory=dict)


class Engine:
    """One long-lived compiler on one thread. Unless it is timed, a token is a byte."""

    def __init__(self, compiler: str, mode: str) -> None:
        self.compiler = compiler
        self.extra_keys = mode == "coverage" and compiler != "xgrammar-strict"
        tokens = vocabulary.tokens() if mode == "speed" else [bytes([byte]) for byte in range(256)]
        self.end, size = len(tokens), len(tokens) + 256
        ranks = {token: rank for rank, token in enumerate(tokens)}
        self.encoding = tiktoken.Encoding(mode, pat_str=_PIECES, mergeable_ranks=ranks, special_tokens={"$": self.end})
        self.info = xgrammar.TokenizerInfo([*tokens, b""], vocab_size=size, stop_token_ids=[self.end])
        self.native = xgrammar.GrammarCompiler(self.info, max_threads=1, cache_limit_bytes=256 << 20)
        self.mask = xgrammar.allocate_token_bitmask(1, size)
        self.constraint: Constraint | None = None
        self.shapes: Shapes | None = None
        self.grammar: Any = None
        self.is_llguidance = compiler == "llguidance"
        if not compiler.startswith("xgrammar"):
            self.tokenizer = lltokenizer_from_encoding(self.encoding, eos_token=self.end, n_vocab=size)

    def compile(self, schema: object) -> None:
        if self.compiler.startswith("xgrammar"):
            self.grammar = self.native.compile_json_schema(json.dumps(schema), strict_mode=not self.extra_keys)
            return
        text = LLMatcher.grammar_from_json_schema(json.dumps(schema)) if self.compiler == "llguidance" else ""
        if not text:
            style = JsonStyle("any") if self.extra_keys else JsonStyle(rewritten=True)
            source, options = (
                Source.json_schema(schema),
                Options("auto", style, self.extra_keys, self.compiler == "truecast"),
            )
            found = compile_source(source, options)
            self.constraint, self.shapes = (
                Constraint(source, found.text, found.checked, found.cost, found.backend),
                found.shapes,
            )
            text, self.is_llguidance = self.constraint.grammar, self.constraint.backend == "llguidance"
        if not self.is_llguidance:
            self.grammar = self.native.compile_grammar(text)
            return
        self.grammar = LLMatcher(self.tokenizer, text, log_level=0)
        if self.grammar.is_error():
            raise ValueError(self.grammar.get_error())

    def walker(self) -> Walker:
        if not self.is_llguidance:
            matcher = xgrammar.GrammarMatcher(self.grammar)
            return lambda: matcher.fill_next_token_bitmask(self.mask), matcher.accept_token
        copy, words = self.grammar.deep_copy(), self.mask.numpy()
        return (
            lambda: fill_next_token_bitmask(copy, words),
            lambda token: copy.is_accepting() if token == self.end else copy.consume_token(token),
        )

    def instances(self, case: Case) -> Iterator[tuple[bool, str, list[int]]]:
        for test in case["tests"]:
            text = json.dumps(test["data"], ensure_ascii=False)
            yield test["valid"], text, [*self.encoding.encode_ordinary(text), self.end]


def judge(engine: Engine, case: Case, outcome: Outcome) -> None:
    constraint = engine.constraint
    for valid, text, tokens in engine.instances(case):
        written = all(map(engine.walker()[1], tokens))
        if written and engine.shapes:  # a document counts as written only if the server would drop none of its keys
            written = json.loads(PlainJson(engine.shapes).feed(text, is_last=True)) == json.loads(text)
        returned = written and (constraint is None or constraint.accepts(text))
        faults = {
            "rejects_valid": valid and not returned,
            "accepts_invalid": written and not valid,
            "escapes": returned and not valid,
            "false_claims": written and not valid and constraint is not None and not constraint.checked,
        }
        outcome.faults += [fault for fault, found in faults.items() if found and fault not in outcome.faults]


def keys_in(value: object) -> set[str]:
    if isinstance(value, dict):
        return set(value).union(*map(keys_in, value.values()))
    return set().union(*map(keys_in, value)) if isinstance(value, list) else set()


def declared_keys(schema: object) -> set[str]:
    if isinstance(schema, dict):
        own = schema["properties"] if isinstance(schema.get("properties"), dict) else ()
        return set(own).union(*map(declared_keys, schema.values()))
    return set().union(*map(declared_keys, schema)) if isinstance(schema, list) else set()


def judge_spellings(engine: Engine, case: Case, outcome: Outcome) -> None:
    """Which spellings of the valid instances the grammar allows, leaving out those with undeclared keys."""
    schema = case["schema"]
    declared, required = declared_keys(schema), schema.get("required", ()) if isinstance(schema, dict) else ()
    faults = set()
    for value in (test["data"] for test in case["tests"] if test["valid"] and keys_in(test["data"]) <= declared):
        is_object = isinstance(value, dict)
        reordered = (
            {key: value[key] for key in sorted(value, key=lambda key: key not in required)} if is_object else value
        )
        spellings = {"as_given": (value, None), "indented": (value, 2), "optional_last": (reordered, None)}
        for name, (spelt, indent) in spellings.items():
            tokens = engine.encoding.encode_ordinary(json.dumps(spelt, ensure_ascii=False, indent=indent))
            if not all(map(engine.walker()[1], [*tokens, engine.end])):
                faults.add(f"rejects_{name}")
    outcome.faults += sorted(faults)


def time_masks(engine: Engine, case: Case, outcome: Outcome) -> None:
    masks = outcome.figures["mask_us"] = []
    for tokens in islice((tokens for valid, _, tokens in engine.instances(case) if valid), TIMED_INSTANCES):
        fill, take = engine.walker()
        for token in tokens[:TIMED_TOKENS]:
            masks.append(1000 * milliseconds(fill))
            allowed, taken = bool(int(engine.mask[0, token // 32]) >> token % 32 & 1), take(token)
            if allowed != taken and not outcome.faults:
                outcome.faults.append("wrong_masks")
            if not taken:
                break


def time_loads(engine: Engine, outcome: Outcome) -> None:
    def load(serialized: str) -> list[float]:
        return [milliseconds(lambda: xgrammar.CompiledGrammar.deserialize_json(serialized, engine.info))]

    serialized = engine.grammar.serialize_json()
    outcome.figures["load_ms"] = load(serialized)
    if engine.constraint is not None:
        compacted = compact(serialized).decode()
        outcome.figures["compacted_load_ms"] = load(compacted)
        outcome.figures["compacted_mb"] = [len(compacted) / 1e6]
        outcome.figures["estimated_compile_ms"] = [engine.constraint.cost.compile_ms]
        outcome.figures["estimated_load_ms"] = [engine.constraint.cost.load_ms]


def milliseconds(work: Callable[[], object]) -> float:
    start = time.thread_time()
    work()
    return 1000 * (time.thread_time() - start)


engine_for = cache(Engine)


def measure(compiler: str, mode: str, case: Case) -> Outcome:
    """Runs in a worker, which the timer ends, since nothing else stops a native compile."""
    engine, outcome = engine_for(compiler, mode), Outcome(case["name"])
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # XGrammar warns of each token that it rejects
    signal.setitimer(signal.ITIMER_PROF, LIMIT_SECONDS)
    try:
        outcome.figures["compile_ms"] = [milliseconds(lambda: engine.compile(case["schema"]))]
    except (ValueError, RuntimeError):
        return Outcome(case["name"], ["refused"])
    if mode != "speed":
        judge(engine, case, outcome)
    if mode == "served":
        judge_spellings(engine, case, outcome)
    if mode == "speed":
        time_masks(engine, case, outcome)
        if not engine.is_llguidance:
            time_loads(engine, outcome)
    return outcome


def outcomes(compiler: str, mode: str, cases: list[Case]) -> Iterator[Outcome]:
    engine_for(compiler, mode)  # before the fork, so that each new worker has it
    remaining = iter(cases)
    for case in remaining:
        with ProcessPoolExecutor(1, get_context("fork")) as worker:
            try:
                yield worker.submit(measure, compiler, mode, case).result()
                for case in remaining:
                    yield worker.submit(measure, compiler, mode, case).result()
            except BrokenProcessPool:
                yield Outcome(case["name"], ["timed_out"], {"compile_ms": [1000 * LIMIT_SECONDS]})


def summary(results: list[Outcome]) -> dict[str, object]:
    faults = Counter(fault for result in results for fault in result.faults)
    report: dict[str, object] = {"schemas": len(results), "passing": sum(not each.faults for each in results), **faults}
    report["exact"] = sum(all(fault in SPELLING_FAULTS for fault in each.faults) for each in results)
    for figure in dict.fromkeys(figure for result in results for figure in result.figures):
        values = sorted(value for result in results for value in result.figures.get(figure, ()))
        spread = [statistics.mean(values), values[len(values) // 2], values[len(values) * 99 // 100], values[-1]]
        report[figure] = {
            name: round(value, 1) for name, value in zip(("mean", "p50", "p99", "max"), spread, strict=True)
        }
    return report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("mode", choices=("served", "coverage", "speed"))
    parser.add_argument("corpus", type=Path)
    parser.add_argument("compilers", nargs="+", choices=COMPILERS)
    parser.add_argument("--skip", type=int, default=0, help="pass over this many schemas")
    parser.add_argument("--limit", type=int, help="then take this many")
    parser.add_argument("--details", type=Path, help="write each schema's outcome here, as JSON Lines")
    arguments = parser.parse_args()
    with lzma.open(arguments.corpus) if arguments.corpus.suffix == ".xz" else arguments.corpus.open("rb") as lines:
        cases = [json.loads(line) for line in islice(islice(lines, arguments.skip, None), arguments.limit)]
    details = []
    for compiler in arguments.compilers:
        results = list(outcomes(compiler, arguments.mode, cases))
        print(json.dumps({"compiler": compiler} | summary(results)), flush=True)
        details += [json.dumps({"compiler": compiler} | asdict(result)) + "\n" for result in results]
    if arguments.details:
        arguments.details.write_text("".join(details))


if __name__ == "__main__":
    main()
