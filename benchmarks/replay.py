"""Counts the engine steps that known answers need with drafts. It needs no model, since the answers stand for one.

python -m benchmarks.replay CORPUS... [--half first|second]
"""

import argparse
import json
import time
from itertools import islice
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


def replay(rows, vocabulary, odds, fill_masks=False):
    """Tokens a step, positions for each token, and the drafter's microseconds for each token, from an empty memory."""
    drafting, masks = Drafting(vocabulary), new_masks(vocabulary)
    written = steps = positions = seconds = 0
    for text, grammar, prompt, answer in rows:
        matcher = Matcher(grammar.new_parser(), vocabulary)
        started = time.perf_counter()
        drafter = drafting.start(prompt, None, matcher, Hints(topic=hash(text)))
        seconds += time.perf_counter() - started
        tokens, at, draft = [*answer, llama.END], 0, []  # the first token comes with the prompt
        while at < len(tokens):
            accepted = next((n for n, token in enumerate(draft) if tokens[at + n] != token), len(draft))
            new = tokens[at : at + accepted + 1]
            for token in new:
                if fill_masks:  # as an engine does, which leaves the parser's caches warmer
                    matcher.fill_mask(masks)
                matcher.accept([token])
            at, steps, positions = at + len(new), steps + 1, positions + len(draft) + 1
            started = time.perf_counter()
            drafter.extend(new)
            draft = drafter.draft(odds) if at < len(tokens) else []
            seconds += time.perf_counter() - started
        written += len(tokens)
    return written / steps, positions / written, 1e6 * seconds / written


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="+", type=Path)
    parser.add_argument("--limit", type=int, default=300, help="the answers to take from each corpus")
    parser.add_argument("--half", choices=("first", "second"), help="tune on the first, and report the second")
    options = parser.parse_args()
    backends = Backends(llama.vocabulary())
    print("| Corpus | Answers | Budget | Tokens a step | Positions a token | µs a token |\n|---|---|---|---|---|---|")
    for path in options.corpora:
        rows = list(islice(prepare(path, backends), options.limit))
        rows = {"first": rows[: len(rows) // 2], "second": rows[len(rows) // 2 :], None: rows}[options.half]
        for name, odds in BUDGETS.items():
            speed, cost, microseconds = replay(rows, backends.vocabulary, odds, fill_masks=True)
            print(f"| {path.name} | {len(rows)} | {name} | {speed:.2f} | {cost:.2f} | {microseconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
