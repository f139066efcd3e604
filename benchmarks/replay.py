"""Counts the engine steps that known answers need with drafts. It needs no model, since the answers stand for one.

python -m benchmarks.replay CORPUS... [--half first|second]
"""

import argparse
import json
import random
import time
from collections import Counter, deque
from itertools import islice, starmap
from pathlib import Path

import tiktoken

from benchmarks import vocabulary as llama
from benchmarks.labelled import read_cases
from truecast import Constraint
from truecast.constraints.errors import ConstraintError
from truecast.constraints.source import Source
from truecast.drafting.answers import Drafting, Hints
from truecast.drafting.budget import CPU_STEP_COST, GPU_STEP_COST, least_odds
from truecast.grammars.backends import Backends, new_masks
from truecast.grammars.compiled import GrammarError
from truecast.grammars.matcher import Matcher

MAX_ANSWER_TOKENS = 600
BUDGETS = {
    "1 request, GPU": least_odds(1, GPU_STEP_COST),
    "1 request, CPU": least_odds(1, CPU_STEP_COST),
    "16 requests, GPU": least_odds(16, GPU_STEP_COST),
    "256 requests, GPU": least_odds(256, GPU_STEP_COST),
}
_LLAMA_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def prepare(path, backends):
    """Yield each case whose answer its grammar allows, as the grammar's text, its loaded form, and tokens."""
    ranks = {text: token for token, text in enumerate(llama.tokens())}
    encode = tiktoken.Encoding("llama", pat_str=_LLAMA_WORDS, mergeable_ranks=ranks, special_tokens={}).encode_ordinary
    for case in read_cases(path):
        if len(answer := encode(case.answer)) > MAX_ANSWER_TOKENS:
            continue
        try:
            text = Constraint.from_source(
                Source.json_schema(case.schema), backend="llguidance", key_order=case.key_order, rewritten=True
            ).grammar
            grammar = backends.load("llguidance", text)
        except (ConstraintError, GrammarError):
            continue
        if Matcher(grammar.new_parser(), backends.vocabulary).accept(answer) == len(answer):
            yield text, grammar, encode(f"{json.dumps(case.shown)}\n\n{case.question}\nassistant\n\n"), answer


def replay(rows, vocabulary, odds, at_a_time=1):
    """Tokens a step, positions for each token, and the drafter's CPU microseconds for each token."""
    drafting, masks, totals = Drafting(vocabulary), new_masks(vocabulary), Counter()

    def steps(text, grammar, prompt, answer):
        """Yield what each step of one answer adds to the totals."""
        matcher = Matcher(grammar.new_parser(), vocabulary)
        tokens, drafter, draft = [*answer, vocabulary.end_tokens[0]], None, []
        while tokens:
            count = 1 + next((n for n, token in enumerate(draft) if tokens[n] != token), len(draft))
            new, tokens, positions = tokens[:count], tokens[count:], len(draft) + 1
            for token in new:
                matcher.fill_mask(masks)  # as an engine does, which leaves the parser's caches warmer
                matcher.accept([token])
            started = time.process_time()
            drafter = drafter or drafting.start(prompt, None, matcher, Hints(topic=hash(text)))
            drafter.extend(new)
            draft = drafter.draft(odds) if tokens else []
            yield {"seconds": time.process_time() - started, "steps": 1, "positions": positions, "tokens": count}

    waiting = starmap(steps, rows)
    running = deque(islice(waiting, at_a_time))
    while running:
        if step := next(running[0], None):
            totals.update(step)
            running.rotate(-1)
        else:
            running.popleft()
            running.extend(islice(waiting, 1))
    written = totals["tokens"]
    return written / totals["steps"], totals["positions"] / written, 1e6 * totals["seconds"] / written


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="+", type=Path)
    parser.add_argument("--limit", type=int, default=300, help="the answers to take from each corpus")
    parser.add_argument("--half", choices=("first", "second"), help="tune on the first, and report the second")
    options = parser.parse_args()
    backends = Backends(llama.vocabulary())
    print("| Corpus | Answers | Budget | Tokens a step | Positions a token | µs a token |\n|---|---|---|---|---|---|")

    def report(corpus, rows, budget, at_a_time=1):
        speed, cost, microseconds = replay(rows, backends.vocabulary, BUDGETS[budget], at_a_time)
        print(f"| {corpus} | {len(rows)} | {budget} | {speed:.2f} | {cost:.2f} | {microseconds:.0f} |", flush=True)

    everything = []
    for path in options.corpora:
        rows = list(islice(prepare(path, backends), options.limit))
        rows = {"first": rows[: len(rows) // 2], "second": rows[len(rows) // 2 :], None: rows}[options.half]
        everything += rows
        for budget in BUDGETS:
            report(path.name, rows, budget)
    random.Random(0).shuffle(everything)
    report("All, 256 at a time", everything, "256 requests, GPU", 256)


if __name__ == "__main__":
    main()
