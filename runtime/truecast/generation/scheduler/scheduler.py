"""The scheduler, and the reservation through which a request takes and gives back all that it shares with others."""

import asyncio
import contextlib
import functools
import time
from collections.abc import AsyncGenerator, Callable

from truecast import tracing
from truecast.engines.interface import Engine, EngineError, EngineRequest, Step
from truecast.generation import limits
from truecast.generation.metrics import Metrics
from truecast.generation.scheduler.grammar_loads import GrammarLoads
from truecast.generation.scheduler.keys import Accounts
from truecast.generation.scheduler.monitor import EngineMonitor
from truecast.generation.scheduler.prefill import Prefill
from truecast.generation.scheduler.slots import Share, Slots
from truecast.generation.scheduler.waits import Waits
from truecast.protocol.errors import OverloadedError, RequestError
from truecast.spec.autoscaling import WAIT_SECONDS
from truecast.spec.resource import ModelSpec
from truecast.spec.tuning import CPU_BATCH_SIZE


class Scheduler:
    """Owns all that requests share. A request takes its part through a Reservation."""

    def __init__(
        self,
        spec: ModelSpec,
        metrics: Metrics,
        load_share: float = 1,
        monitor: EngineMonitor | None = None,
    ) -> None:
        """`load_share` is the part of a busy engine's time that may go to loading large grammars."""
        self.metrics = metrics
        self.monitor = monitor or EngineMonitor()
        self.accounts = Accounts(metrics)
        self.grammar_loads = GrammarLoads(load_share, lambda: self.monitor.running > 0)
        self.slots = slots = Slots(spec.tuning.max_batch_size or CPU_BATCH_SIZE, spec.serving.max_queued_requests)
        self.prefill = Prefill(limits.LOW_PRIORITY_PREFILL_TOKENS if spec.gpu_count else 0)
        self.waits = Waits()
        self.held_bytes = 0
        self.large_bytes = 0
        """The part of that which large requests hold. Their replies can take it beyond their half."""

        self.preparing = 0
        """How many requests are being read or planned, and have yet to join the queue."""

        # Flex requests have room for images of their own, and take turns at the image thread.
        self.image_rooms = [(asyncio.Lock(), asyncio.Semaphore(limits.MAX_HELD_IMAGES)) for _ in ("others", "flex")]
        self.flex_image_turn = asyncio.Lock()
        metrics.in_flight.set_function(lambda: self.preparing + slots.answers - slots.queued)
        metrics.queued.set_function(lambda: slots.queued)
        for seconds in WAIT_SECONDS:
            metrics.waiting.labels(seconds).set_function(functools.partial(self.waits.longer_than, seconds))
        metrics.waiting_loads.set_function(lambda: self.grammar_loads.waiting)
        metrics.queue_capacity.set(spec.serving.max_queued_requests)


class Reservation:
    """What one request holds. Its methods come in the order of a request's life, and those that take may refuse."""

    def __init__(self, scheduler: Scheduler, key_name: str | None, arrived: float) -> None:
        self.account = scheduler.accounts.of(key_name)
        self._scheduler = scheduler
        self._arrived = arrived
        self._share = Share(0, 0)
        self._is_admitted = self._is_preparing = self._is_queued = self._has_a_token = False
        self._bytes = self._images = self._tokens_set_aside = self._engine_requests = 0

    def admit(self, *, generates: bool) -> None:
        self.account.enter()
        self._is_admitted = True
        if generates:
            self.account.require_tokens()
            self._set_preparing(True)
        self.take_memory(limits.REQUEST_OVERHEAD_BYTES)

    def take_memory(self, size: int) -> None:
        """Take memory for the next part of the body. Half of all is kept for small requests."""
        scheduler, half = self._scheduler, limits.HELD_REQUEST_BYTES // 2
        if _is_large(self._bytes + size):
            room = half - scheduler.held_bytes
        else:
            room = limits.HELD_REQUEST_BYTES - scheduler.held_bytes + max(scheduler.large_bytes - half, 0)
        if size > max(room, 0):
            raise OverloadedError("the requests that the server holds take all the memory that it has for them")
        self._hold(self._bytes + size)

    def ask_for(self, answers: int, priority: int) -> None:
        """Refuse now what `join_queue` is likely to, before any work is spent on a prompt or a grammar."""
        self._share = Share(answers, priority)
        self._scheduler.slots.require_room(self._share)

    async def hold_images(self, count: int) -> None:
        """Wait until the server may hold this many more decoded images."""
        turn, room = self._scheduler.image_rooms[self._share.is_flex]
        if self._share.is_flex and room.locked():  # while it waited, its body would take memory from other requests
            raise OverloadedError("the server holds too many images of flex requests")
        async with turn:  # otherwise several requests could each hold a part of what they need, for ever
            for _ in range(count):
                await room.acquire()
                self._images += 1

    def image_turn(self) -> contextlib.AbstractAsyncContextManager[None]:
        """Held while the request uses the image thread, so that others wait behind one flex request at most."""
        return self._scheduler.flex_image_turn if self._share.is_flex else contextlib.nullcontext()

    async def join_queue(self, size: int, prompt_tokens: int, max_tokens: int) -> None:
        """`size` is the memory that the request still needs, and `max_tokens` the limit of its first answer.

        A request joins only now, so that those that wait for a slow compile do not fill the queue.
        """
        if (size := size + limits.REQUEST_OVERHEAD_BYTES) > limits.HELD_REQUEST_BYTES // 2:
            raise RequestError(f"the reply would take {size >> 20} MiB; ask for fewer answers, or for no echo", "n")
        self.take_memory(size - self._bytes)
        self._set_preparing(False)  # waiting for a key's tokens is no load that another pod would help with
        if self._share.is_flex or self._images:
            self.account.require_free_tokens(is_flex=self._share.is_flex)
        else:
            await self.account.wait_for_tokens()
        self._scheduler.slots.join(self._share)
        self._is_queued = True
        if not self._share.is_flex:
            self._scheduler.waits.begin(self)
        self.account.charge_prompt(prompt_tokens)
        self._set_aside(max_tokens)

    async def generate(self, engine: Engine, request: EngineRequest) -> AsyncGenerator[Step, None]:
        """Run one engine request in a slot, which is free again before the last step is yielded. Raises EngineError."""
        scheduler, monitor = self._scheduler, self._scheduler.monitor
        prompt_tokens, tokens, first, last = len(request.prompt) + len(request.resume), 0, 0.0, 0.0
        self._engine_requests += 1
        has_begun = self._engine_requests > self._share.answers  # all choices ask for their first slot at the start
        if self._engine_requests > 1:
            if not has_begun:
                await self.account.wait_for_refill(is_flex=self._share.is_flex)
            self._set_aside(request.sampling.max_tokens)
        end_prefill = await self._take_slot(prompt_tokens, has_begun)
        until_first = tracing.start_span("first_token")
        monitor.count_requests(+1)
        scheduler.waits.enter_engine(self)
        scheduler.metrics.prompt_tokens.inc(prompt_tokens)
        try:
            async with contextlib.aclosing(engine.generate(request)) as steps:
                async for step in steps:
                    last = monitor.note_step()
                    if step.token_ids and not tokens:
                        first = last
                        end_prefill()
                        until_first.end()
                        self._note_token()
                    tokens += len(step.token_ids)
                    if step.finish:
                        break
                    yield step
                else:
                    raise EngineError("the engine ended the answer without a finish reason")
        finally:
            if not tokens:
                end_prefill()
                until_first.end()
            monitor.count_requests(-1)
            scheduler.slots.release(self._share)
            self._charge(tokens, last - first)
            self._set_aside(-min(request.sampling.max_tokens, self._tokens_set_aside))
        yield step

    def finish(self, outcome: str, *, has_failed: bool) -> str:
        """Give back all but what the reply needs while it is sent. Return the outcome that the metrics should count."""
        self._release()
        if self._share.is_flex:  # giving way is no fault of the service
            return "deferred" if outcome in ("overloaded", "timeout") else outcome
        if self._share.answers and not has_failed:
            self._scheduler.metrics.duration.observe(time.monotonic() - self._arrived)
        return outcome

    def hold_reply(self, size: int) -> None:
        self._hold(size + limits.REQUEST_OVERHEAD_BYTES)

    def close(self) -> None:
        self._release()
        self._hold(0)
        if self._is_admitted:
            self.account.leave()

    def _release(self) -> None:
        self._set_preparing(False)
        if self._is_queued:
            self._scheduler.slots.leave(self._share)
            self._scheduler.waits.end(self)
            self._set_aside(-self._tokens_set_aside)
        for _ in range(self._images):
            self._scheduler.image_rooms[self._share.is_flex][1].release()
        self._is_queued, self._images = False, 0

    def _set_preparing(self, is_preparing: bool) -> None:
        self._scheduler.preparing += is_preparing - self._is_preparing
        self._is_preparing = is_preparing

    def _set_aside(self, tokens: int) -> None:
        self._tokens_set_aside += tokens
        self.account.set_aside(tokens, is_flex=self._share.is_flex)

    def _hold(self, size: int) -> None:
        scheduler, before = self._scheduler, self._bytes
        scheduler.held_bytes += size - before
        scheduler.large_bytes += (size if _is_large(size) else 0) - (before if _is_large(before) else 0)
        self._bytes = size

    async def _take_slot(self, prompt_tokens: int, has_begun: bool) -> Callable[[], None]:
        scheduler, share, since = self._scheduler, self._share, time.monotonic()
        try:
            with tracing.span("queue"):
                await scheduler.slots.acquire(share, has_begun=has_begun)
        finally:
            if not (share.is_flex or has_begun):
                scheduler.metrics.queue_wait.observe(time.monotonic() - since)
        if not share.is_flex:
            return scheduler.prefill.start_now()
        try:
            return await scheduler.prefill.start_when_spare(prompt_tokens)
        except asyncio.CancelledError:
            scheduler.slots.release(share)
            raise

    def _note_token(self) -> None:
        if not (self._has_a_token or self._share.is_flex):  # flex waits by design, outside the latency objective
            self._scheduler.metrics.first_token.observe(time.monotonic() - self._arrived)
        self._has_a_token = True
        self._scheduler.waits.end(self)

    def _charge(self, tokens: int, seconds: float) -> None:
        self.account.charge_answer(tokens)
        self._scheduler.metrics.generated_tokens.inc(tokens)
        if tokens > 1 and not self._share.is_flex:
            self._scheduler.metrics.per_token.observe(seconds / (tokens - 1))


def _is_large(held: int) -> bool:
    return held > limits.SMALL_REQUEST_BYTES + limits.REQUEST_OVERHEAD_BYTES
