"""The test that an engine must pass at its start to use drafts: right and wrong ones must change nothing."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from truecast import tasks
from truecast.drafting.answers import Hints
from truecast.engines.interface import DraftsError, Engine, EngineError, EngineRequest, Sampling
from truecast.grammars.compiled import CompiledGrammar

PROOF_SECONDS = 300
GRAMMAR = "root ::= [0-9, ]{40}"

_PROMPT = b"Count: 1, 2, 3, 4, 5, 6,"
_TOKENS = 8
_ROUNDING = 0.3
"""How far two log probabilities of one token may differ, since 16-bit sums depend on the shape of the batch."""


class _Run(NamedTuple):
    tokens: list[int]
    logprobs: list[Mapping[int, float]]
    accepted: int


async def prove_drafts(engine: Engine, grammar: CompiledGrammar | None = None) -> None:
    """Raises DraftsError. The grammar is GRAMMAR, for an engine that masks drafts in another way than other tokens."""
    prompt = list(engine.vocabulary.spell(_PROMPT))[-(engine.capabilities.context_length - _TOKENS) :]
    greedy = Sampling(_TOKENS, temperature=0, ignore_eos=grammar is None)
    sampled = greedy._replace(temperature=2, top_k=1)  # the same answer, by way of the code that verifies samples

    async def run(script: Sequence[int], sampling: Sampling = greedy) -> _Run:
        request = EngineRequest(prompt, sampling, grammar, logprobs=5, hints=Hints(script=script))
        steps = [step async for step in engine.generate(request)]
        return _Run(
            [token for step in steps for token in step.token_ids],
            [each for step in steps for each in step.logprobs],
            sum(step.drafts.accepted for step in steps),
        )

    try:
        async with asyncio.timeout(PROOF_SECONDS):
            plain = await run(())
            zero, one = (next(engine.vocabulary.spell(digit)) for digit in (b"0", b"1"))
            spoilt = [
                (one if token == zero else zero) if at % 4 == 2 else token for at, token in enumerate(plain.tokens)
            ]
            right, *wrong = await tasks.all_or_first_error([run(plain.tokens), run(spoilt), run(spoilt, sampled)])
    except (EngineError, TimeoutError) as error:
        raise DraftsError(f"the engine failed on a draft: {str(error) or 'it hung'}") from error
    for drafted in (right, *wrong):
        if problem := _difference(plain, drafted):
            raise DraftsError(problem)
    if right.tokens == plain.tokens and not right.accepted:
        raise DraftsError("the engine accepted none of the right drafts")


def _difference(plain: _Run, drafted: _Run) -> str | None:
    if len(drafted.logprobs) < len(drafted.tokens):
        return "drafted tokens have no log probabilities"
    for ours, theirs, before, after in zip(
        plain.tokens, drafted.tokens, plain.logprobs, drafted.logprobs, strict=False
    ):
        if theirs not in before or before[ours] - before[theirs] > _ROUNDING:
            return "a draft changed a greedy answer"
        if abs(before[theirs] - after[theirs]) > _ROUNDING:
            return "a draft changed a token's probability"
        if ours != theirs:
            return None  # a tie, after which the two answers cannot be compared
    return None if len(plain.tokens) == len(drafted.tokens) else "a draft changed an answer's length"
