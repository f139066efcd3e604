"""Has the engine give a prompt's log probabilities, along with the first engine request of its answer."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing

import numpy

from truecast.engines.interface import EngineError, EngineRequest, PromptLogprobs, Sampling, Step
from truecast.generation.output.decoding import Generate
from truecast.generation.plan import Plan

PromptListener = Callable[[int, PromptLogprobs], Awaitable[None]]
"""A callback that gets a choice's index with the log probabilities of its prompt, before any of its deltas."""


async def scoring_the_prompt(
    generate: Generate, plan: Plan, on_scores: Callable[[PromptLogprobs], Awaitable[None]]
) -> Generate:
    """Wrap the engine for one choice."""
    request, wanted, rows = plan.request, plan.request.prompt_options.logprobs, len(plan.prompt) - 1
    if not rows:  # nothing comes before a first token, so it has no probability
        await on_scores(PromptLogprobs(numpy.empty((0, 1)), numpy.empty((0, 1)), numpy.empty(0)))
        return generate

    async def scoring(asked: EngineRequest) -> AsyncGenerator[Step, None]:
        nonlocal wanted
        async with aclosing(generate(asked._replace(prompt_logprobs=wanted))) as steps:
            async for step in steps:
                if wanted is not None and (step.token_ids or step.finish):
                    if step.prompt_logprobs is None:
                        raise EngineError("the engine sent no log probabilities for the prompt")
                    wanted = None
                    await on_scores(PromptLogprobs(*(each[:rows] for each in step.prompt_logprobs)))
                yield step

    if not plan.sampling.max_tokens:  # an engine reads a prompt only to write a token.
        alone = EngineRequest(plan.prompt.tolist(), Sampling(1, temperature=0), cache_salt=request.cache_salt)
        async for _ in scoring(alone._replace(priority=request.priority, adapter=request.adapter)):
            pass
    return scoring
