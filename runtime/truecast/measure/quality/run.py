"""Running an evaluation: every case is sent in every mode."""

import asyncio
import json
import time
from collections.abc import Sequence
from dataclasses import dataclass

from truecast.client.chat import ChatClient
from truecast.client.errors import ClientError
from truecast.client.requests import Endpoint, Json, merged
from truecast.constraints.schema.extensions.quote import quoting_from
from truecast.measure.cases import Case
from truecast.measure.progress import Progress
from truecast.measure.quality.coverage import confidence_curve
from truecast.measure.quality.result import CaseResult, EvalResult, EvalSettings, Mode, Outcome, judged_mode
from truecast.measure.quality.scoring import confidence_by_field, effects, grade_fields, mistakes, score
from truecast.measure.requests import WITH_CONFIDENCE, RequestBuilder, gives_confidence, probe_server
from truecast.measure.schema import Schema, extract_json

_CORRECTION = "That is not valid: {fault}. Answer again, with only the JSON."


async def evaluate(
    endpoint: Endpoint,
    model: str | None,
    cases: Sequence[Case],
    schema: Schema,
    settings: EvalSettings,
    progress: Progress,
) -> EvalResult:
    async with ChatClient(endpoint) as client:
        sampling = {"temperature": settings.temperature}
        builder = await probe_server(client, model, schema, settings.max_tokens, sampling)
        if builder.always_constrained and {Mode.PROMPT, Mode.RETRIES} & set(settings.ways):
            raise ClientError(
                f"{builder.model} is always constrained; name the model without a schema, or use --way constrained"
            )
        with_confidence = await gives_confidence(builder, schema)
        return await evaluate_with(builder, cases, schema, settings, progress, with_confidence=with_confidence)


async def evaluate_with(
    builder: RequestBuilder,
    cases: Sequence[Case],
    schema: Schema,
    settings: EvalSettings,
    progress: Progress,
    *,
    with_confidence: bool = False,
) -> EvalResult:
    outcomes: dict[Mode, list[Outcome]] = {}
    evaluator = _Evaluator(builder, schema, settings, WITH_CONFIDENCE if with_confidence else {})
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
        trials=[
            CaseResult(case=case, outcomes={mode: each[index] for mode, each in outcomes.items()})
            for index, case in enumerate(cases)
        ],
    )


@dataclass(frozen=True)
class _Evaluator:
    builder: RequestBuilder
    schema: Schema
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
                outcomes[index] = await self._retry(case, seeded, outcome) if mode is Mode.RETRIES else outcome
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

    async def _retry(self, case: Case, request: Json, outcome: Outcome) -> Outcome:
        while not (outcome.valid or outcome.failed) and outcome.attempts <= self.settings.retries:
            correction = [
                {"role": "assistant", "content": outcome.text},
                {"role": "user", "content": _CORRECTION.format(fault=outcome.fault)},
            ]
            request = request | {"messages": [*request["messages"], *correction]}
            latest = await self._ask(case, request, Mode.RETRIES)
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
            return Outcome(fault=str(error), failed=True, marks=grade_fields(case.expected, None), seconds=seconds)
        seconds = time.perf_counter() - started
        found = extract_json(completion.content)
        with quoting_from([case.prompt]):
            fault = self.schema.validation_error(found if mode in (Mode.PROMPT, Mode.RETRIES) else completion.content)
        return Outcome(
            text=completion.content,
            reasoning=completion.reasoning,
            fault=fault,
            truncated=completion.truncated,
            marks=grade_fields(case.expected, _parsed(found)),
            mistakes=mistakes(case.expected, _parsed(found)),
            confidence=confidence_by_field(case.expected, completion.field_confidence or {}),
            overridden_fields=tuple(completion.overridden_fields),
            prompt_tokens=completion.prompt_tokens,
            tokens=completion.tokens,
            seconds=seconds,
        )


def _parsed(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None
