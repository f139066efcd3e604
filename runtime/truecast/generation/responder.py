"""Generates and validates answers. Every request ends with valid answers, answers marked as truncated, or an error."""

import asyncio
import functools
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

from truecast import tasks, tracing
from truecast.engines.interface import EngineError, Sampling, UnusableGrammarError
from truecast.generation.admission import Admission, Share
from truecast.generation.answer_validator import AnswerValidator
from truecast.generation.constraint.quotes import Verdict
from truecast.generation.ending_finder import EndingFinder
from truecast.generation.engine_monitor import EngineMonitor
from truecast.generation.events import Answer, Listener
from truecast.generation.grammar_service import GrammarService
from truecast.generation.metrics import Metrics
from truecast.generation.output.attempt import Attempt, Generate
from truecast.generation.planner import Plan
from truecast.generation.tokenizer import Tokenizer
from truecast.grammars.matcher import MaskFault
from truecast.protocol.errors import InvalidAnswerError, RefusedConstraintError, ServerError

# Sampling again at a temperature near zero would write the same answer.
MIN_RESAMPLE_TEMPERATURE = 0.7

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Responder:
    monitor: EngineMonitor
    tokenizer: Tokenizer
    grammars: GrammarService
    validator: AnswerValidator
    endings: EndingFinder
    admission: Admission
    metrics: Metrics
    max_resamples: int

    async def answer(
        self,
        plans: list[Plan],
        share: Share,
        schema: str,
        arrived: float,
        listener: Listener | None,
        on_tokens: Callable[[int], None],
    ) -> list[Answer]:
        """One answer for each plan. With a listener nothing is resampled, since streamed text cannot be taken back.

        `on_tokens` is told how many tokens each attempt has generated, even if the request then fails.
        """
        has_begun = share.is_flex  # its wait is by design, and must not count against the latency objective

        def on_first_token() -> None:
            nonlocal has_begun
            if not has_begun:
                has_begun = True
                self.metrics.first_token.observe(time.monotonic() - arrived)

        if guide := plans[0].guide:  # all choices share one guide
            self.metrics.backends.labels(guide.backend).inc()
        generate = functools.partial(self.monitor.generate, on_first_token, on_tokens)
        validating = asyncio.Lock()  # so that a request for many choices uses one worker at a time
        choices = (self._choice(i, plan, share, schema, generate, validating, listener) for i, plan in enumerate(plans))
        try:
            if len(plans) > 1:
                return await tasks.all_or_first_error(choices)
            # With a separate task, each token resumes only this coroutine and not the whole chain of its callers.
            return [await asyncio.create_task(next(choices))]
        except UnusableGrammarError as error:
            if guide and guide.has_quotes and error.fault is MaskFault.DEAD_END:
                raise InvalidAnswerError("the user's text has no span that a quote's other keywords allow") from None
            raise RefusedConstraintError(str(error)) from None
        except EngineError as error:
            raise ServerError(str(error)) from None

    async def _choice(
        self,
        index: int,
        plan: Plan,
        share: Share,
        schema: str,
        generate: Generate,
        validating: asyncio.Lock,
        listener: Listener | None,
    ) -> Answer:
        emit = functools.partial(listener, index) if listener else None
        tries = 1 if listener else 1 + self.max_resamples
        async with self.admission.batch_slot(share):
            for resamples in range(tries):
                if resamples:
                    self.metrics.resamples.labels(schema).inc()
                varied = plan._replace(sampling=_attempt_sampling(plan.sampling, index, resamples))
                attempt = Attempt(varied, generate, self.tokenizer, self.endings, emit)
                answer = await attempt.run()
                async with validating:
                    violation, quotes = await self._verdict(plan, attempt, answer)
                if violation is None:
                    answer = answer if quotes is None else answer._replace(quotes=quotes)
                    if emit:
                        emit(answer)
                    return answer
                self.metrics.validation_failures.labels(schema).inc()
                logger.warning("an answer failed validation", extra={"schema": schema, "resamples": resamples})
        raise InvalidAnswerError(f"the answer failed validation{f' {tries} times' if tries > 1 else ''}: {violation}")

    async def _verdict(self, plan: Plan, attempt: Attempt, answer: Answer) -> Verdict:
        if answer.truncated or plan.guide is None:
            return Verdict()
        if not attempt.well_formed:
            return Verdict("it ends in the middle of a tool call")
        with tracing.span("validation") as span:
            verdict = await self.validator.validate(
                plan.output, plan.guide, answer.content, answer.calls, plan.user_texts
            )
            span.set_attribute("truecast.valid", verdict.violation is None)
        return verdict


def _attempt_sampling(sampling: Sampling, choice: int, resamples: int) -> Sampling:
    """The sampling settings of one attempt.

    Each choice and each resample gets its own seed, derived from the request's.
    """
    if sampling.seed is not None:
        sampling = sampling._replace(seed=(sampling.seed + choice + (resamples << 16)) % 2**63)
    if resamples:
        sampling = sampling._replace(temperature=max(sampling.temperature, MIN_RESAMPLE_TEMPERATURE))
    return sampling
