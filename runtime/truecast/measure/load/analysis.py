"""Computing the statistics of one load level, and the recommended concurrency from all levels."""

import itertools
import math
from collections.abc import Iterator, Sequence

from truecast.client.replies import Completion
from truecast.measure.load.pacing import Window
from truecast.measure.load.result import BenchSettings, Level, Objective, Sweep
from truecast.measure.report.parts import duration
from truecast.measure.schema import extract_json
from truecast.measure.statistics import Percentiles, percent, percentile

MAX_FAILED_SHARE = 0.01
MIN_SHARE_OF_RATE = 0.9
# New pods take minutes to start, so pods are run below their capacity.
UTILISATION = 0.8


def analyse_window(
    window: Window, load: float, settings: BenchSettings, *, constrained: bool, client_cpu: float
) -> Level:
    answers = [(sample, sample.completion) for sample in window.samples if sample.completion]
    errors = [sample.error for sample in window.samples if sample.error]
    first_token = [(answer.first_text_at or sample.ended) - sample.due for sample, answer in answers]
    per_token = [seconds for _, answer in answers if (seconds := _time_per_token(answer)) is not None]
    latency = [sample.ended - sample.due for sample, _ in answers]
    valid = [s.schema.accepts(answer.content if constrained else extract_json(answer.content)) for s, answer in answers]
    misses = list(_exceeded_limits(settings.objective, first_token, per_token, latency))
    if len(errors) > MAX_FAILED_SHARE * len(window.samples):
        misses.append(f"{percent(len(errors) / len(window.samples))} failed")
    if constrained and answers and not any(valid):
        misses.append("no valid answer")
    elif answers and sum(valid) < settings.objective.valid * len(answers):
        misses.append(f"{percent(1 - sum(valid) / len(answers))} invalid")
    if settings.sweep is Sweep.RATE and len(window.samples) / window.seconds < MIN_SHARE_OF_RATE * load:
        misses.append("fell behind")
    return Level(
        load=load,
        seconds=window.seconds,
        requests=len(window.samples),
        failed=len(errors),
        truncated=sum(answer.truncated for _, answer in answers),
        valid=sum(valid),
        prompt_tokens=sum(answer.prompt_tokens for _, answer in answers),
        tokens=sum(answer.tokens for _, answer in answers),
        accepted_drafts=sum(answer.accepted_drafts for _, answer in answers),
        in_flight=load if settings.sweep is Sweep.CONCURRENCY else sum(latency) / window.seconds,  # Little's law
        first_token=Percentiles.of(first_token),
        per_token=Percentiles.of(per_token),
        latency=Percentiles.of(latency),
        misses=tuple(misses),
        first_error=next(iter(errors), None),
        client_cpu=client_cpu,
    )


def highest_passing_level(levels: Sequence[Level]) -> Level | None:
    """The last level before the first one that missed the objective. A pass after a miss is treated as noise."""
    passed = list(itertools.takewhile(lambda level: not level.misses, levels))
    return passed[-1] if passed else None


def target_concurrency(level: Level, replicas: int) -> int:
    return max(math.floor(UTILISATION * level.in_flight / replicas), 1)


def _time_per_token(answer: Completion) -> float | None:
    if answer.first_text_at is None or answer.last_text_at is None or min(answer.text_chunks, answer.tokens) < 2:
        return None
    return (answer.last_text_at - answer.first_text_at) / (answer.tokens - 1)


def _exceeded_limits(
    objective: Objective, first_token: list[float], per_token: list[float], latency: list[float]
) -> Iterator[str]:
    for name, values, limit in (
        ("first token", first_token, objective.first_token),
        ("per token", per_token, objective.per_token),
        ("latency", latency, objective.latency),
    ):
        if values and limit is not None and (seconds := percentile(values, objective.percentile)) > limit:
            yield f"{name} {duration(seconds)}"
