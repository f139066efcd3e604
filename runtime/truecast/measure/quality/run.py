"""Running an evaluation: every case is sent in every mode."""

import asyncio
import json
import time
from collections.abc import Sequence
from dataclasses import dataclass

from truecast.client.chat import ChatClient
from truecast.client.errors import ClientError
from truecast.client.replies import Completion
from truecast.client.requests import Endpoint, Json, follow_up, merged
from truecast.client.validators import ClassValidator, class_validator
from truecast.constraints.schema.extensions.quote import quoting_from
from truecast.measure.cases import Case
from truecast.measure.progress import Progress
from truecast.measure.quality.coverage import confidence_curve
from truecast.measure.quality.grading import confidence_by_field, grade_fields, grade_items
from truecast.measure.quality.result import CaseResult, EvalResult, EvalSettings, Mode, Outcome, judged_mode
from truecast.measure.quality.scoring import curves_by_field, effects, score
from truecast.measure.requests import WITH_CONFIDENCE, RequestBuilder, gives_confidence, probe_server
from truecast.measure.schema import Schema, extract_json
from truecast.measure.spelling import Comparison


async def evaluate(
    endpoint: Endpoint,
    model: str | None,
    cases: Sequence[Case],
    schema: Schema,
    settings: EvalSettings,
    progress: Progress,
) -> EvalResult:
    async with ChatClient(endpoint) as client, class_validator(schema.reference) as validator:
        sampling = {"temperature": settings.temperature}
        builder = await probe_server(client, model, schema, settings.max_tokens, sampling)
        if builder.always_constrained and {Mode.PROMPT, Mode.RETRIES} & set(settings.ways):
            raise ClientError(
                f"{builder.model} is always constrained; name the model without a schema, or use --way constrained"
            )
        with_confidence = await gives_confidence(builder, schema)
        return await evaluate_with(
            builder, cases, schema, settings, progress, with_confidence=with_confidence, validator=validator
        )


async def evaluate_with(
    builder: RequestBuilder,
    cases: Sequence[Case],
    schema: Schema,
    settings: EvalSettings,
    progress: Progress,
    *,
    with_confidence: bool = False,
    validator: ClassValidator | None = None,
) -> EvalResult:
    outcomes: dict[Mode, list[Outcome]] = {}
    comparison = Comparison.of(settings.ignore, (case.expected for case in cases))
    evaluator = _Evaluator(builder, schema, validator, comparison, settings, WITH_CONFIDENCE if with_confidence else {})
    for mode in Mode:
        if mode in settings.ways and (mode is not Mode.THINK or builder.switch):
            outcomes[mode] = await evaluator.run_mode(cases, mode, outcomes.get(Mode.PROMPT), progress)
    if not outcomes:
        raise ClientError("the server accepts no request field that turns thinking on")
    paired = Mode.PROMPT in outcomes and Mode.CONSTRAINED in outcomes
    judged = outcomes[judged_mode(outcomes)]
    ranked = ((confidence, each.marks[field]) for each in judged for field, confidence in each.confidence.items())
    return EvalResult(
        origin=builder.origin,
        settings=settings,
        json_schema=schema.document,
        scores={mode: score(each) for mode, each in outcomes.items()},
        effects=effects(outcomes[Mode.PROMPT], outcomes[Mode.CONSTRAINED]) if paired else {},
        confidence=confidence_curve(ranked, settings.target_accuracy),
        field_confidence=curves_by_field(judged, settings.target_accuracy),
        trials=[
            CaseResult(case=case, outcomes={mode: each[index] for mode, each in outcomes.items()})
            for index, case in enumerate(cases)
        ],
    )


@dataclass(frozen=True)
class _Evaluator:
    builder: RequestBuilder
    schema: Schema
    validator: ClassValidator | None
    comparison: Comparison
    settings: EvalSettings
    confidence_fields: Json

    async def run_mode(
        self, cases: Sequence[Case], mode: Mode, prompted: Sequence[Outcome] | None, progress: Progress
    ) -> list[Outcome]:
        """Run all cases in one mode.

        The retries mode starts from `prompted`, the outcomes of the prompt mode, so that the two differ only by the
        retries.
        """
        outcomes: dict[int, Outcome] = {}
        waiting = enumerate(cases)

        async def work() -> None:
            for index, case in waiting:
                seeded = self._request(case, mode) | {"seed": self.settings.seed + index}
                reused = prompted[index] if prompted and mode is Mode.RETRIES else None
                outcome = reused or await self._ask(case, seeded, mode)
                outcomes[index] = await self._retry(case, seeded, outcome, mode)
                progress(mode, len(outcomes) / len(cases))

        progress(mode, 0)
        await asyncio.gather(*(work() for _ in range(min(self.settings.concurrency, len(cases)))))
        return [outcomes[index] for index in range(len(cases))]

    def _request(self, case: Case, mode: Mode) -> Json:
        if mode is Mode.THINK:
            return merged(
                self.builder.thinking(case, self.schema, self.settings.thinking_tokens), self.confidence_fields
            )
        if mode is Mode.CONSTRAINED:
            return merged(self.builder.constrained(case, self.schema), self.confidence_fields)
        return self.builder.unconstrained(case, self.schema)

    async def _retry(self, case: Case, request: Json, outcome: Outcome, mode: Mode) -> Outcome:
        """Under a constraint only the class's objections are sent back, as `ask` and `batch` do."""
        while outcome.fault and not outcome.failed and outcome.attempts <= self.settings.retries:
            if mode is Mode.PROMPT or not (mode is Mode.RETRIES or outcome.rejected_by_class):
                break
            request = follow_up(request, outcome.text, outcome.fault)
            latest = await self._ask(case, request, mode)
            totals = ("attempts", "prompt_tokens", "tokens", "seconds")
            outcome = latest.model_copy(
                update={name: getattr(outcome, name) + getattr(latest, name) for name in totals}
            )
        return outcome

    async def _ask(self, case: Case, request: Json, mode: Mode) -> Outcome:
        started = time.perf_counter()
        try:
            completion = await self.builder.client.complete(request)
        except ClientError as error:
            seconds = time.perf_counter() - started
            return Outcome(fault=str(error), failed=True, seconds=seconds, **self._grades(case, Completion()))
        seconds = time.perf_counter() - started
        text = extract_json(completion.content) if mode in (Mode.PROMPT, Mode.RETRIES) else completion.content
        with quoting_from([case.prompt]):
            fault = self.schema.validation_error(text)
        objection = await self.validator.objection(text) if self.validator and not fault else None
        return Outcome(
            text=completion.content,
            reasoning=completion.reasoning,
            fault=fault or objection,
            rejected_by_class=objection is not None,
            truncated=completion.truncated,
            overridden_fields=tuple(completion.overridden_fields),
            prompt_tokens=completion.prompt_tokens,
            tokens=completion.tokens,
            seconds=seconds,
            **await asyncio.to_thread(self._grades, case, completion),
        )

    def _grades(self, case: Case, completion: Completion) -> Json:
        answer, confidence = _parsed(extract_json(completion.content)), completion.field_confidence or {}
        grades = grade_fields(case.expected, answer, self.comparison)
        return {
            "marks": {field: mistake is None for field, mistake in grades.items()},
            "mistakes": {field: mistake for field, mistake in grades.items() if mistake},
            "confidence": confidence_by_field(case.expected, confidence),
            "items": tuple(grade_items(case.expected, answer, confidence, self.comparison)),
        }


def _parsed(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None
