"""The report of a benchmark."""

from collections.abc import Callable, Iterator

from truecast.measure.load.analysis import UTILISATION
from truecast.measure.load.result import BenchResult, Level, Objective, Sweep
from truecast.measure.report.parts import Lines, Report, Table, duration, figure
from truecast.measure.statistics import Percentiles, percent

# With fewer requests, the 95th percentile is simply the slowest request.
MIN_REQUESTS = 20
BUSY_CLIENT = 0.7

_AXES = {Sweep.CONCURRENCY: "requests in flight", Sweep.RATE: "requests a second"}


def summarise(result: BenchResult) -> Report:
    settings, objective = result.settings, result.settings.objective
    schemas = "a new schema for each request" if settings.unique_schemas else "one schema"
    throughput = {
        "Valid answers a second": [(level.load, level.valid_per_second) for level in result.levels],
        "Output tokens a second": [(level.load, level.tokens_per_second) for level in result.levels],
    }
    return Report(
        title="Speed",
        subject=f"{result.origin}: {schemas}, {settings.seconds:g} s for each level",
        findings=list(_findings(result)),
        warnings=list(warnings(result)),
        tables=[_throughput(result), _latency(result)],
        plots=[
            _latency_plot(result, "Time to first token", lambda level: level.first_token, objective.first_token),
            _latency_plot(result, "Time per token", lambda level: level.per_token, objective.per_token),
            _latency_plot(result, "Whole answer", lambda level: level.latency, objective.latency),
            *(Lines(title, _AXES[settings.sweep], {title: points}) for title, points in throughput.items()),
        ],
    )


def warnings(result: BenchResult) -> Iterator[str]:
    levels, best = result.levels, result.best
    yield from filter(None, [result.origin.notice])
    if error := next((level.first_error for level in levels if level.first_error), None):
        yield f"{sum(level.failed for level in levels)} requests failed. The first: {error}"
    if truncated := sum(level.truncated for level in levels):
        yield f"{truncated} answers reached the limit of {result.settings.max_tokens} tokens (--max-tokens)."
    if best and best.requests < MIN_REQUESTS:
        yield f"The highest load was measured on only {best.requests} requests; raise the benchmark's --seconds."
    if busy := next((level for level in levels if level.client_cpu > BUSY_CLIENT), None):
        yield f"The client used {percent(busy.client_cpu)} of a core at load {busy.load:g}, and may be the bottleneck."
    if not result.counts_tokens:
        yield "The server reported no usage, so each streamed chunk counts as one token."


def _findings(result: BenchResult) -> Iterator[str]:
    best, settings = result.best, result.settings
    objective, axis = _describe_objective(settings.objective), _AXES[settings.sweep]
    if best is None:
        lowest = result.levels[0]
        yield f"No load met the objective ({objective}). At {lowest.load:g} {axis}: {', '.join(lowest.misses)}."
        return
    yield (
        f"The highest load within the objective ({objective}) is {best.load:g} {axis}, "
        f"with {figure(best.valid_per_second)} valid answers and {figure(best.tokens_per_second)} tokens a second."
    )
    if best.accepted_drafts:
        yield f"At that load, drafts gave {figure(best.tokens_per_step)} tokens for each step of the engine."
    if best is result.levels[-1]:
        yield "That is the highest load that was tried, so the server may sustain more."
    pods = f" over {settings.replicas} pods" if settings.replicas > 1 else ""
    yield (
        f"Set autoscaling.targetConcurrency to {result.target_concurrency}: "
        f"{percent(UTILISATION)} of the {figure(best.in_flight)} in flight{pods}, and at least 1."
    )


def _describe_objective(objective: Objective) -> str:
    whole = f", {duration(objective.latency)} in all" if objective.latency else ""
    limits = f"first token in {duration(objective.first_token)}, {duration(objective.per_token)} a token"
    valid = f"; {objective.valid * 100:g}% valid" if objective.valid else ""
    return f"p{objective.percentile:g}: {limits}{whole}{valid}"


def _named_levels(result: BenchResult) -> list[tuple[str, Level]]:
    named = [(f"{level.load:g}", level) for level in result.levels]
    return named + [(f"{level.load:g}, prompt only", level) for level in filter(None, [result.unconstrained])]


def _throughput(result: BenchResult) -> Table:
    rows = [
        [
            name,
            str(level.requests),
            str(level.failed),
            percent(level.valid / level.requests),
            figure(level.valid_per_second),
            figure(level.tokens_per_second),
            ", ".join(level.misses) or "met",
        ]
        for name, level in _named_levels(result)
    ]
    columns = [result.settings.sweep, "requests", "failed", "valid", "valid/s", "tokens/s", "objective"]
    return Table("Throughput", columns, rows)


def _latency(result: BenchResult) -> Table:
    rows = [
        [name, *_cells(level.first_token), *_cells(level.per_token), *_cells(level.latency)]
        for name, level in _named_levels(result)
    ]
    columns = [result.settings.sweep, "first token p50", "p95", "per token p50", "p95", "whole p50", "p95"]
    return Table("Latency", columns, rows)


def _cells(percentiles: Percentiles | None) -> list[str]:
    return [duration(percentiles.p50), duration(percentiles.p95)] if percentiles else ["-", "-"]


def _latency_plot(
    result: BenchResult, title: str, percentiles_of: Callable[[Level], Percentiles | None], limit: float | None
) -> Lines:
    by_load = [(level.load, percentiles) for level in result.levels if (percentiles := percentiles_of(level))]
    series = {
        rank: [(load, getattr(percentiles, rank) * 1000) for load, percentiles in by_load]
        for rank in Percentiles.model_fields
    }
    return Lines(f"{title}, in ms", _AXES[result.settings.sweep], series, limit and limit * 1000)
