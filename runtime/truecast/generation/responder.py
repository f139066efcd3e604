"""Samples and validates answers. Every request ends with valid answers, answers marked as truncated, or an error."""

import asyncio
import functools
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from truecast import tasks, tracing
from truecast.engines.interface import Engine, EngineError, UnusableGrammarError
from truecast.generation.answer_validator import AnswerValidator
from truecast.generation.constraint.guide import Guide
from truecast.generation.constraint.quotes import Verdict
from truecast.generation.ending_finder import EndingFinder
from truecast.generation.events import Answer, Listener
from truecast.generation.limits import MAX_NAMED_FIELDS
from truecast.generation.metrics import ANY_FIELD, Metrics
from truecast.generation.output.decoding import Generate
from truecast.generation.output.marks import needs_reading, overridden_fields
from truecast.generation.output.quoting import NoSpanError
from truecast.generation.output.resumption import Resumption, resumption
from truecast.generation.output.stages import sample
from truecast.generation.plan import Plan
from truecast.generation.prompt_scoring import PromptListener, scoring_the_prompt
from truecast.generation.scheduler.scheduler import Reservation
from truecast.generation.tokenizer import Tokenizer
from truecast.protocol.errors import InvalidAnswerError, OverriddenAnswerError, RefusedConstraintError, ServerError
from truecast.spec.serving import OverridePolicy

# Sampling again at a temperature near zero would write the same answer.
MIN_RESAMPLE_TEMPERATURE = 0.7

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Responder:
    engine: Engine
    tokenizer: Tokenizer
    validator: AnswerValidator
    endings: EndingFinder
    metrics: Metrics
    max_resamples: int

    async def answer(
        self, plans: Sequence[Plan], reservation: Reservation, listener: Listener | None, on_prompt: PromptListener
    ) -> list[Answer]:
        """One answer for each plan. With a listener nothing is resampled, since streamed text cannot be taken back."""
        if guide := plans[0].guide:  # all choices share one guide
            self.metrics.backends.labels(guide.backend).inc()
        validating = asyncio.Lock()  # so that a request for many choices uses one worker at a time
        choices = (
            self._choice(index, plan, reservation, validating, listener, on_prompt) for index, plan in enumerate(plans)
        )
        try:
            if len(plans) > 1:
                return await tasks.all_or_first_error(choices)
            # With a separate task, each token resumes only this coroutine and not the whole chain of its callers.
            return [await asyncio.create_task(next(choices))]
        except NoSpanError as error:
            raise InvalidAnswerError(str(error)) from None
        except UnusableGrammarError as error:
            raise RefusedConstraintError(str(error)) from None
        except EngineError as error:
            raise ServerError(str(error)) from None

    async def _choice(
        self,
        index: int,
        plan: Plan,
        reservation: Reservation,
        validating: asyncio.Lock,
        listener: Listener | None,
        on_prompt: PromptListener,
    ) -> Answer:
        generate: Generate = functools.partial(reservation.generate, self.engine)
        schema = plan.request.schema_label
        if plan.request.prompt_options.logprobs is not None:
            generate = await scoring_the_prompt(generate, plan, functools.partial(on_prompt, index))
        emit = functools.partial(listener, index) if listener else None
        tries = 1 if listener or plan.on_override is OverridePolicy.FAIL else 1 + self.max_resamples
        start = Resumption(Answer())
        while True:
            varied = _varied(plan, index, start.answer.samples - 1)
            answer = await sample(varied, start, generate, self.tokenizer, self.endings, emit)
            async with validating:
                violation, answer.quotes, at_fault = await self._verdict(plan, answer)
            if violation is None:
                break
            self.metrics.validation_failures.labels(schema).inc()
            logger.warning("an answer failed validation", extra={"schema": schema, "resamples": answer.samples - 1})
            if answer.samples == tries:
                times = f" {tries} times" if tries > 1 else ""
                raise InvalidAnswerError(f"the answer failed validation{times}: {violation}")
            self.metrics.resamples.labels(schema).inc()
            start = await asyncio.to_thread(resumption, plan, answer, at_fault, self.tokenizer)
        answer.chunks.clear()
        self.metrics.count_steps(schema, answer)
        if plan.guide:
            await self._name_overrides(plan, plan.guide, answer)
        if emit:
            emit(answer)
        return answer

    async def _name_overrides(self, plan: Plan, guide: Guide, answer: Answer) -> None:
        """Raises OverriddenAnswerError if there are any and the request wants none."""
        fields = await asyncio.to_thread(overridden_fields, plan, answer) if needs_reading(plan, answer) else ()
        answer.overridden_fields = fields
        is_declared = plan.output.format and plan.output.format.declared and not answer.calls
        for pointer in fields:
            label = guide.outlines[""].label(pointer) if is_declared else ANY_FIELD
            self.metrics.count_override(plan.request.schema_label, label)
        if fields and plan.on_override is OverridePolicy.FAIL:
            tools = {call.id: call.name for call in answer.calls}
            names = [_name(each, tools) for each in fields[:MAX_NAMED_FIELDS]]
            more = f" and {len(fields) - len(names)} more" if len(fields) > len(names) else ""
            raise OverriddenAnswerError(f"the constraint overruled the model at {', '.join(names)}{more}")

    async def _verdict(self, plan: Plan, answer: Answer) -> Verdict:
        if answer.truncated or plan.guide is None:
            return Verdict()
        if not answer.is_well_formed:
            return Verdict("it ends in the middle of a tool call")
        with tracing.span("validation") as span:
            verdict = await self.validator.validate(
                plan.output, plan.guide, answer.content, answer.calls, plan.request.user_texts
            )
            span.set_attribute("truecast.valid", verdict.violation is None)
        return verdict


def _varied(plan: Plan, choice: int, resamples: int) -> Plan:
    """The plan for one sample. Each choice and each resample gets its own seed, derived from the request's."""
    sampling = plan.sampling
    if sampling.seed is not None and (seed := (sampling.seed + choice + (resamples << 16)) % 2**63) != sampling.seed:
        sampling = sampling._replace(seed=seed)
    if resamples:
        sampling = sampling._replace(temperature=max(sampling.temperature, MIN_RESAMPLE_TEMPERATURE))
    return plan if sampling is plan.sampling else plan._replace(sampling=sampling)


def _name(pointer: str, tools: Mapping[str, str]) -> str:
    """A client that gets an error never sees a call's id."""
    call, _, rest = pointer.partition("#")
    return f"{tools[call]}#{rest}" if call in tools else pointer or "the answer's only value"
