"""The test that an engine must pass at its start for its mask reports to be believed.

An engine's own log probabilities are taken by other code than the reports. Without a grammar they show what the model
wants, and with one they show what is left of that. The reports must agree with both.
"""

import asyncio
import logging
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import zstandard

from truecast import tasks
from truecast.constraints.llguidance.writer import HEADER
from truecast.drafting.answers import Hints
from truecast.engines.interface import Engine, EngineError, EngineRequest, Sampling
from truecast.engines.mask_report import MaskReport
from truecast.grammars.compiled import CompiledGrammar, GrammarKeys

PROOF_SECONDS = 300

_PROMPT = b"Count: 1, 2, 3,"
_GRAMMAR = HEADER + 'start: "~ 1, 2, 3, " /[0-9]{20}/\n'
"""No model wants its first character."""

_TOKENS = 8
_SAME_LOGITS = 0.05
_OTHER_BATCH = 0.5
"""How far two log probabilities may differ. Sums in 16 bits depend on the shape of the batch."""

logger = logging.getLogger(__name__)


class _Run(NamedTuple):
    tokens: list[int]
    logprobs: list[Mapping[int, float]]
    masks: list[MaskReport]


async def prove_reports(engine: Engine, obstacle: str | None = None) -> None:
    """Sets the engine's `reports_masks`, or else its `masks_problem`. With an obstacle there is nothing to try."""
    engine.capabilities = engine.capabilities._replace(reports_masks=True)
    if problem := obstacle or await _problem(engine):
        logger.warning("the engine cannot report on its masks, so overrides are not repaired", extra={"cause": problem})
        engine.capabilities, engine.masks_problem = engine.capabilities._replace(reports_masks=False), problem


async def _problem(engine: Engine) -> str | None:
    key = (await asyncio.to_thread(GrammarKeys, engine.vocabulary)).of("llguidance", _GRAMMAR)
    grammar = CompiledGrammar(key, "llguidance", _GRAMMAR, zstandard.compress(_GRAMMAR.encode()))
    prompt = list(engine.vocabulary.spell(_PROMPT))[-max(engine.capabilities.context_length - _TOKENS, 1) :]

    async def run(grammar: CompiledGrammar | None, temperature: float, draft: Sequence[int] = ()) -> _Run:
        sampling = Sampling(_TOKENS, temperature, ignore_eos=grammar is None)
        request = EngineRequest(prompt, sampling, grammar, logprobs=1, hints=Hints(script=draft))
        steps = [step async for step in engine.generate(request)]
        return _Run(
            [token for step in steps for token in step.token_ids],
            [each for step in steps for each in step.logprobs],
            [each for step in steps for each in step.masks],
        )

    try:
        async with asyncio.timeout(PROOF_SECONDS):
            plain = await run(grammar, 0)
            # These share a batch, so that a mix-up of rows shows. An engine with drafts gets one row for each.
            free, *others = await tasks.all_or_first_error(
                [run(None, 0), run(grammar, 0, plain.tokens), run(grammar, 2)]
            )
    except (EngineError, TimeoutError) as error:
        return str(error) or "the engine hung"
    return next(filter(None, (_contradiction(each, free) for each in (plain, *others))), None)


def _contradiction(run: _Run, free: _Run) -> str | None:
    if not 0 < len(run.tokens) == len(run.masks) == len(run.logprobs):
        return "some tokens have no report"
    favourite = free.tokens[0]
    if not _agree(max(run.masks[0].favourites.values(), default=None), free.logprobs[0][favourite], _OTHER_BATCH):
        return "a report does not show what the model wants without a mask"
    if run.masks[0].log_kept > math.log(0.99):
        return "a report says that a mask kept everything"
    for token, logprobs, mask in zip(*run, strict=True):
        best = max(mask.allowed.values(), default=-math.inf) - mask.log_kept
        if not (_agree(logprobs.get(token), mask.logprob - mask.log_kept) and _agree(max(logprobs.values()), best)):
            return "a report contradicts its token's log probability"
    return None


def _agree(one: float | None, other: float, tolerance: float = _SAME_LOGITS) -> bool:
    return one is not None and abs(one - other) <= tolerance
