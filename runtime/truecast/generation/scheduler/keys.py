"""Counts what the API keys of each name use on this pod, and applies their limits."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterable

from truecast.generation import limits
from truecast.generation.metrics import NO_KEY, OUTCOMES, Metrics
from truecast.protocol.errors import RateLimitError
from truecast.spec.serving import KeyLimit

_OTHERS = "(other)"


class Account:
    """The usage of one name. Its tokens are a bucket that holds a minute's worth, and that one request may overdraw.

    An answer's length is known only at its end. Until then its token limit is set aside, so that requests that arrive
    together cannot all spend the same tokens. What flex requests set aside holds up only other flex requests.
    """

    def __init__(self, label: str, metrics: Metrics, clock: Callable[[], float]) -> None:
        self.label = label
        self._max_requests: int | None = None
        self._tokens_per_minute = 0
        for outcome in OUTCOMES:
            metrics.key_requests.labels(label, outcome)
        self._prompt_tokens, self._answer_tokens = (
            metrics.key_tokens.labels(label, kind) for kind in ("prompt", "answer")
        )
        self._clock = clock
        self._requests = self.waiting = 0
        self._set_aside = {False: 0, True: 0}  # by whether it is for flex
        self._balance, self._refilled_at = 0.0, clock()
        self._turn = asyncio.Lock()
        self._settled = asyncio.Event()

    def set_limit(self, limit: KeyLimit | None) -> None:
        """Requests that were admitted go on. A higher allowance is free at once, and a lower one caps what is left."""
        before, left = self._tokens_per_minute, self._refilled()
        self._max_requests = limit.max_concurrent_requests if limit else None
        self._tokens_per_minute = after = (limit and limit.tokens_per_minute) or 0
        self._balance = min(left + max(after - before, 0), after) if before else after
        self._wake()

    def enter(self) -> None:
        """Count a request until `leave` is called. Raises RateLimitError."""
        if self._max_requests and self._requests >= self._max_requests:
            raise RateLimitError(f"this API key has reached its limit of {self._max_requests} requests at once")
        self._requests += 1

    def leave(self) -> None:
        self._requests -= 1

    def require_tokens(self) -> None:
        if self._tokens_per_minute and (balance := self._refilled()) < 1:
            cause = f"this API key has used its {self._tokens_per_minute:,} tokens a minute"
            raise RateLimitError(cause, (1 - balance) / self._tokens_per_minute * 60)

    def require_free_tokens(self, *, is_flex: bool) -> None:
        """For a request that must not wait, because it would hold what others need meanwhile."""
        self.require_tokens()
        if self._lacking(is_flex) > 0:
            raise RateLimitError("this API key's tokens are set aside for the answers that are being written")

    async def wait_for_tokens(self) -> None:
        """Return once some tokens are neither spent nor set aside. Raises RateLimitError if all are spent."""
        if not self._tokens_per_minute:
            return
        if self.waiting >= limits.MAX_WAITING_FOR_TOKENS:
            raise RateLimitError(f"this API key has {self.waiting} requests that wait for its tokens")
        self.waiting += 1
        try:
            async with self._turn:
                self.require_tokens()
                while await self._waited(is_flex=False):
                    self.require_tokens()
        finally:
            self.waiting -= 1

    async def wait_for_refill(self, *, is_flex: bool) -> None:
        """The same for a further answer of a request that has begun. It waits even if all are spent."""
        while await self._waited(is_flex):
            pass

    def set_aside(self, tokens: int, *, is_flex: bool) -> None:
        """A negative number gives tokens back."""
        self._set_aside[is_flex] += tokens
        if tokens < 0:
            self._wake()

    def charge_prompt(self, tokens: int) -> None:
        self._prompt_tokens.inc(tokens)
        self._balance -= tokens

    def charge_answer(self, tokens: int) -> None:
        self._answer_tokens.inc(tokens)
        self._balance = self._refilled() - tokens

    def _wake(self) -> None:
        self._settled.set()
        self._settled.clear()

    def _lacking(self, is_flex: bool) -> float:
        """How many tokens must come back or be refilled before one is free."""
        taken = self._set_aside[False] + (self._set_aside[True] if is_flex else 0)
        return 1 + taken - self._refilled() if self._tokens_per_minute else 0

    async def _waited(self, is_flex: bool) -> bool:
        if (lacking := self._lacking(is_flex)) > 0:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(lacking / self._tokens_per_minute * 60):
                    await self._settled.wait()
        return lacking > 0

    def _refilled(self) -> float:
        earlier, self._refilled_at = self._refilled_at, self._clock()
        earned = (self._refilled_at - earlier) / 60 * self._tokens_per_minute
        self._balance = min(self._balance + earned, self._tokens_per_minute)
        return self._balance


class Accounts:
    def __init__(self, metrics: Metrics, clock: Callable[[], float] = time.monotonic) -> None:
        self._metrics = metrics
        self._clock = clock
        self._accounts: dict[str, Account] = {}

    def set_limit(self, name: str, limit: KeyLimit | None) -> None:
        self._own(name).set_limit(limit)

    def start_counting(self, names: Iterable[str | None]) -> None:
        """Export these names' counters at zero, because PromQL's `rate` misses the increment that creates a series."""
        for name in names:
            self.of(name)

    def of(self, name: str | None) -> Account:
        """`name` is None on a server that needs no key."""
        label = name or NO_KEY
        return self._own(label if label in self._accounts or len(self._accounts) < limits.MAX_KEY_LABELS else _OTHERS)

    def _own(self, label: str) -> Account:
        if label not in self._accounts:
            self._accounts[label] = Account(label, self._metrics, self._clock)
        return self._accounts[label]
