"""Passes requests to the engine and tracks their progress, for the metrics, the prefill gate and detecting a hang."""

import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

from truecast import tracing
from truecast.engines.interface import Engine, EngineRequest, Step
from truecast.generation.metrics import Metrics
from truecast.generation.prefill_gate import PrefillGate


class EngineMonitor:
    def __init__(self, engine: Engine, metrics: Metrics, gate: PrefillGate) -> None:
        self._gate = gate
        self._engine = engine
        self._metrics = metrics
        self._running = 0
        self._counted_until = 0.0
        self._stalled = 0.0

    @property
    def busy(self) -> bool:
        return self._running > 0

    @property
    def stalled_seconds(self) -> float:
        """How long the engine has had requests without producing a step.

        If all clients give up on a hung engine, the count pauses but is not reset.
        """
        now = time.monotonic()
        if self._running:
            self._stalled += now - self._counted_until
        self._counted_until = now
        return self._stalled

    async def generate(
        self,
        on_first_token: Callable[[], None],
        on_tokens: Callable[[int], None],
        request: EngineRequest,
        on_cached: Callable[[int], None],
    ) -> AsyncGenerator[Step, None]:
        await self._gate.enter(request)
        self._change_running(+1)
        self._metrics.prompt_tokens.inc(len(request.prompt))
        tokens, first, last = 0, 0.0, 0.0
        until_first = tracing.start_span("first_token")
        try:
            async with aclosing(self._engine.generate(request)) as steps:
                async for step in steps:
                    self._counted_until, self._stalled = time.monotonic(), 0.0
                    if step.cached_tokens is not None:
                        on_cached(step.cached_tokens)
                    if step.token_ids:
                        last = self._counted_until
                        if not tokens:
                            first = last
                            self._gate.leave(request)
                            until_first.end()
                            on_first_token()
                        tokens += len(step.token_ids)
                    yield step
        finally:
            if not tokens:
                self._gate.leave(request)
                until_first.end()
            self._change_running(-1)
            self._metrics.generated_tokens.inc(tokens)
            on_tokens(tokens)
            if tokens > 1 and not request.priority:
                self._metrics.per_token.observe((last - first) / (tokens - 1))

    def _change_running(self, by: int) -> None:
        self._stalled = self.stalled_seconds
        self._running += by
