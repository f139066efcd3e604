"""The guarantee: an answer is validated, or marked as cut short, or an error."""

import asyncio
import functools
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from truecast.answers.admission import Admission
from truecast.answers.errors import InvalidAnswerError, RefusedConstraintError, ServerError
from truecast.answers.events import Answer, Delta, Listener
from truecast.answers.lexicon import Lexicon
from truecast.answers.metrics import Metrics
from truecast.answers.plan import Plan
from truecast.answers.pulse import Pulse
from truecast.answers.sampling.attempt import Attempt, Generate
from truecast.answers.workshop import Workshop
from truecast.engines.interface import EngineError, Sampling, UnusableGrammarError

# Sampling again at a temperature near zero would write the same answer.
MIN_RESAMPLE_TEMPERATURE = 0.7

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Responder:
    pulse: Pulse
    lexicon: Lexicon
    workshop: Workshop
    admission: Admission
    metrics: Metrics
    max_resamples: int

    async def answer(self, plans: list[Plan], schema: str, arrived: float, listener: Listener | None) -> list[Answer]:
        """One answer for each plan. What a listener has heard cannot be taken back, so then nothing is resampled."""

        @functools.cache
        def on_first_token() -> None:
            self.metrics.first_token.observe(time.monotonic() - arrived)

        generate = functools.partial(self.pulse.generate, on_first_token)
        validating = asyncio.Lock()  # so that a request for many choices takes one worker
        try:
            async with asyncio.TaskGroup() as group:
                tasks = [
                    group.create_task(self._choice(index, plan, schema, generate, validating, listener))
                    for index, plan in enumerate(plans)
                ]
        except ExceptionGroup as failures:
            first = failures.exceptions[0]
            if isinstance(first, UnusableGrammarError):
                self.workshop.refuse(plans[0], str(first))
                raise RefusedConstraintError(str(first)) from None
            raise ServerError(str(first)) if isinstance(first, EngineError) else first from None
        return [task.result() for task in tasks]

    async def _choice(
        self,
        index: int,
        plan: Plan,
        schema: str,
        generate: Generate,
        validating: asyncio.Lock,
        listener: Listener | None,
    ) -> Answer:
        emit: Callable[[Delta | Answer], None] = functools.partial(listener, index) if listener else lambda _: None
        tries = 1 if listener else 1 + self.max_resamples
        async with self.admission.place_in_batch():
            for resamples in range(tries):
                if resamples:
                    self.metrics.resamples.labels(schema).inc()
                varied = replace(plan, sampling=_varied(plan.sampling, index, resamples))
                attempt = Attempt(varied, generate, self.lexicon, self.workshop, emit)
                answer = await attempt.run()
                async with validating:
                    fault = await self._fault(plan, attempt, answer)
                if fault is None:
                    emit(answer)
                    return answer
                self.metrics.validation_failures.labels(schema).inc()
                logger.warning("an answer failed validation", extra={"schema": schema, "resamples": resamples})
        raise InvalidAnswerError(f"the answer failed validation{f' {tries} times' if tries > 1 else ''}: {fault}")

    async def _fault(self, plan: Plan, attempt: Attempt, answer: Answer) -> str | None:
        if answer.truncated or not plan.shape.constrained:
            return None
        if not attempt.well_formed:
            return "it ends in the middle of a tool call"
        return await self.workshop.fault(plan.shape, answer.content, [(c.name, c.arguments) for c in answer.calls])


def _varied(sampling: Sampling, choice: int, resamples: int) -> Sampling:
    """The same seed gives the same answers, but not the same for every choice and every try."""
    if sampling.seed is not None:
        sampling = replace(sampling, seed=(sampling.seed + choice + (resamples << 16)) % 2**63)
    if resamples:
        sampling = replace(sampling, temperature=max(sampling.temperature, MIN_RESAMPLE_TEMPERATURE))
    return sampling
