"""The acceptance test of a release: an evaluation in the constrained mode, and its verdict."""

import asyncio
import json
from dataclasses import dataclass
from pathlib import Path

from truecast.client.chat import ChatClient
from truecast.client.errors import ClientError
from truecast.client.requests import Endpoint
from truecast.measure.cases import Case, read_cases
from truecast.measure.quality.expectations import check_expectations
from truecast.measure.quality.result import EvalResult, EvalSettings, Mode
from truecast.measure.quality.run import evaluate_with
from truecast.measure.requests import RequestBuilder
from truecast.measure.schema import Schema
from truecast.measure.spelling import Comparison
from truecast.protocol.report import AcceptanceResult
from truecast.spec.declarations import Declaration
from truecast.spec.documents import DocumentError
from truecast.spec.release import AcceptanceTest

WORST_FIELDS = 3
NAMED_CASES = 5


@dataclass(frozen=True)
class Subject:
    """What answers the cases."""

    endpoint: Endpoint
    model: str
    """The name by which a client selects the schema."""

    declaration: Declaration
    thinking_tokens: int
    concurrency: int


async def run_acceptance(test: AcceptanceTest, file: Path, subject: Subject) -> AcceptanceResult:
    """Each case is sent as a client would send it, so the model's own settings decide whether it thinks."""
    settings = EvalSettings(
        ways=(Mode.CONSTRAINED,),
        max_tokens=test.max_tokens,
        thinking_tokens=subject.thinking_tokens,
        retries=0,
        temperature=0,
        seed=0,
        concurrency=subject.concurrency,
        min_accuracy=test.min_accuracy_percent / 100,
    )
    try:
        schema = Schema(json.loads(subject.declaration.source.text), test.schema_name)
        cases = await asyncio.to_thread(_checked_cases, file, schema)
        async with ChatClient(subject.endpoint) as client:
            limit, sampling = test.max_tokens + subject.thinking_tokens, {"temperature": settings.temperature}
            builder = RequestBuilder(client, subject.model, limit, sampling, declared=(schema, subject.model))
            result = await evaluate_with(builder, cases, schema, settings, lambda *_: None)
    except (DocumentError, ClientError) as error:
        cause = str(error).replace(str(file), "acceptance.casesRef")
        return AcceptanceResult(id=test.id, passed=False, message=f"The cases could not be run: {cause}")
    return AcceptanceResult(id=test.id, passed=not result.is_below_minimum, message=_summary(result, test))


def _checked_cases(file: Path, schema: Schema) -> list[Case]:
    located = read_cases(file)
    check_expectations(located, schema, Comparison())
    return [case for _, case in located]


def _summary(result: EvalResult, test: AcceptanceTest) -> str:
    score = result.scores[Mode.CONSTRAINED]
    right = score.right
    parts = [
        f"{right.count} of {right.total} cases were right ({right.rate:.1%}), "
        f"and {test.min_accuracy_percent:g}% must be"
    ]
    flawed = sorted((each.rate, field) for field, each in score.fields.items() if each.rate < 1)
    if worst := ", ".join(f"{field} ({rate:.0%} right)" for rate, field in flawed[:WORST_FIELDS]):
        parts.append(f"The worst fields are {worst}")
    outcomes = [trial.outcomes[Mode.CONSTRAINED] for trial in result.trials]
    if wrong := [str(number) for number, each in enumerate(outcomes, 1) if not each.right]:
        more = " and more" if len(wrong) > NAMED_CASES else ""
        parts.append(f"Wrong cases, counted from 1: {', '.join(wrong[:NAMED_CASES])}{more}")
    if score.truncated:
        parts.append(f"Answers cut short by acceptance.maxTokens: {score.truncated}")
    if failed := next((each for each in outcomes if each.failed), None):
        parts.append(f"Requests that failed: {score.failed}, the first because {failed.fault}")
    return ". ".join(parts)
