"""Running a benchmark: each load is measured in turn, from the lowest upwards."""

import asyncio
import time
from dataclasses import dataclass

from truecast import tasks
from truecast.client.chat import ChatClient
from truecast.client.errors import ClientError
from truecast.client.requests import Endpoint
from truecast.measure.load.analysis import analyse_window, highest_passing_level, target_concurrency
from truecast.measure.load.pacing import Sample, hold_concurrency, hold_rate
from truecast.measure.load.result import BenchResult, BenchSettings, Level, Sweep
from truecast.measure.load.workload import Workload
from truecast.measure.progress import Progress
from truecast.measure.requests import RequestBuilder, probe_server

# Two missed levels show where the server saturates. More would only overload it for longer.
MAX_MISSED_LEVELS = 2

_PROGRESS_SECONDS = 0.5


async def sweep(
    endpoint: Endpoint,
    model: str | None,
    workload: Workload,
    settings: BenchSettings,
    progress: Progress,
    *,
    baseline: bool,
) -> BenchResult:
    levels: list[Level] = []
    async with ChatClient(endpoint) as client:
        sampling = {"temperature": settings.temperature}
        builder = await probe_server(client, model, workload.schema, settings.max_tokens, sampling)
        driver = _Driver(builder, workload, settings, progress)
        for load in settings.loads:
            levels.append(await driver.measure(load, constrained=True))
            if sum(bool(level.misses) for level in levels) == MAX_MISSED_LEVELS:
                break
        best = highest_passing_level(levels)
        compares = baseline and not builder.always_constrained
        unconstrained = await driver.measure(best.load, constrained=False) if best and compares else None
    return BenchResult(
        origin=builder.origin,
        settings=settings,
        counts_tokens=any(level.prompt_tokens for level in levels) or not any(level.tokens for level in levels),
        levels=tuple(levels),
        highest_load=best.load if best else None,
        target_concurrency=target_concurrency(best, settings.replicas) if best else None,
        unconstrained=unconstrained,
    )


@dataclass(frozen=True)
class _Driver:
    builder: RequestBuilder
    workload: Workload
    settings: BenchSettings
    progress: Progress

    async def measure(self, load: float, *, constrained: bool) -> Level:
        async def send(due: float) -> Sample:
            case, schema, salt = self.workload.next_request()
            request = (self.builder.constrained if constrained else self.builder.unconstrained)(case, schema)
            if self.builder.server_drafts:
                request["cache_salt"] = salt
            try:
                completion = await self.builder.client.complete(request)
            except ClientError as error:
                return Sample(due, time.perf_counter(), schema, error=str(error))
            return Sample(due, time.perf_counter(), schema, completion)

        stage = f"{self.settings.sweep} {load:g}{'' if constrained else ' without the constraint'}"
        started, cpu_before = time.perf_counter(), time.thread_time()
        clock = tasks.start("clock", self._show_clock(stage, started))
        try:
            if self.settings.sweep is Sweep.CONCURRENCY:
                window = await hold_concurrency(send, int(load), self.settings.seconds)
            else:
                window = await hold_rate(send, load, self.settings.seconds)
        finally:
            clock.cancel()
        client_cpu = (time.thread_time() - cpu_before) / (time.perf_counter() - started)
        self.progress(stage, 1)
        return analyse_window(window, load, self.settings, constrained=constrained, client_cpu=client_cpu)

    async def _show_clock(self, stage: str, started: float) -> None:
        while True:
            self.progress(stage, min((time.perf_counter() - started) / self.settings.seconds, 0.99))
            await asyncio.sleep(_PROGRESS_SECONDS)
