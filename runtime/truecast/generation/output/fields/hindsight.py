"""What the tries of a repair have shown about the confidence of a value with a `format`.

Confidence is a share of what the constraint allows. A mask allows the `25` of `25/12/2018`, since it cannot see the
slash coming. Counted against `2018-12-25`, it would make doubt about the notation look like doubt about the date.
"""

import math
from collections.abc import Iterable

from truecast.generation.output.fields.overrides import is_overruled
from truecast.generation.output.fields.search import Candidate
from truecast.generation.output.fields.transcript import Token


def discount_dead_ends(best: Candidate, tried: Iterable[Candidate]) -> None:
    """Change the reports of `best`, so that a tried token has only the probability that later masks left it."""
    ours, chunks = best.transcript.tokens(best.field), best.transcript.chunks
    left: dict[tuple[int, int], float] = {}
    for other in tried:
        theirs = other.transcript.tokens(other.field)
        at = next((at for at, pair in enumerate(zip(ours, theirs, strict=False)) if pair[0].id != pair[1].id), None)
        if at is not None:
            fork = ours[at].chunk, theirs[at].id
            left[fork] = max(_log_kept(other, theirs[at + 1 :]), left.get(fork, -math.inf))
    for (index, token), log_left in left.items():
        if len(chunks[index].masks) == 1 and token in (report := chunks[index].masks[0]).allowed:
            kept = report.kept - math.exp(report.allowed[token]) * (1 - math.exp(log_left))
            log_kept = math.log(kept) if kept > math.exp(report.logprob) else report.logprob  # after rounding
            allowed = {**report.allowed, token: report.allowed[token] + log_left}
            chunks[index] = chunks[index]._replace(masks=(report._replace(log_kept=log_kept, allowed=allowed),))


def _log_kept(candidate: Candidate, tokens: Iterable[Token]) -> float:
    """Of the masks that overruled the model."""
    return sum(token.report.log_kept for token in tokens if token.report and is_overruled(*candidate, token))
