"""Counts what the API keys of each name use on this pod, and applies their limits."""

import asyncio
import time
from collections.abc import Callable, Sequence

from truecast.generation import limits
from truecast.generation.metrics import NO_KEY, Metrics
from truecast.protocol.errors import RateLimitError
from truecast.spec.serving import KeyLimit

_OTHERS = "(other)"


class Account:
    """The usage of one name. Its tokens are a bucket that holds a minute's worth, and that one request may overdraw.

    An answer's length is known only at its end. Until then its token limit is set aside, so that requests that arrive
    together cannot all spend the same tokens.
    """

    def __init__(self, label: str, limit: KeyLimit | None, metrics: Metrics, clock: Callable[[], float]) -> None:
        self.label = label
        self._max_requests = limit and limit.max_concurrent_requests
        self._tokens_per_minute = (limit and limit.tokens_per_minute) or 0
        self._prompt_tokens, self._answer_tokens = (
            metrics.key_tokens.labels(label, kind) for kind in ("prompt", "answer")
        )
        self._clock = clock
        self._requests = self._waiting = self._set_aside = 0
        self._balance, self._refilled_at = float(self._tokens_per_minute), clock()
        self._turn = asyncio.Lock()
        self._settled = asyncio.Event()

    def enter(self) -> None:
        """Count a request until `leave` is called. Raises RateLimitError."""
        if self._requests == self._max_requests:
            raise RateLimitError(f"this API key has reached its limit of {self._max_requests} requests at once")
        self._requests += 1

    def leave(self) -> None:
        self._requests -= 1

    def require_tokens(self) -> None:
        if self._tokens_per_minute and (balance := self._refilled()) < 1:
            cause = f"this API key has used its {self._tokens_per_minute:,} tokens a minute"
            raise RateLimitError(cause, (1 - balance) / self._tokens_per_minute * 60)

    async def wait_for_tokens(self) -> None:
        """Return once some tokens are neither spent nor set aside. Raises RateLimitError if all are spent."""
        if not self._tokens_per_minute:
            return
        if self._waiting >= limits.MAX_WAITING_FOR_TOKENS:
            raise RateLimitError(f"this API key has {self._waiting} requests that wait for its tokens")
        self._waiting += 1
        try:
            async with self._turn:
                self.require_tokens()
                while self._balance - self._set_aside < 1:
                    self._settled.clear()
                    await self._settled.wait()
                    self.require_tokens()
        finally:
            self._waiting -= 1

    def charge_prompt(self, tokens: int, set_aside: int) -> None:
        self._prompt_tokens.inc(tokens)
        self._balance -= tokens
        self._set_aside += set_aside

    def charge_answer(self, tokens: int, set_aside: int) -> None:
        """Spend `tokens`, and give back `set_aside`."""
        self._answer_tokens.inc(tokens)
        self._balance = self._refilled() - tokens
        self._set_aside -= set_aside
        self._settled.set()

    def _refilled(self) -> float:
        earlier, self._refilled_at = self._refilled_at, self._clock()
        earned = (self._refilled_at - earlier) / 60 * self._tokens_per_minute
        self._balance = min(self._balance + earned, self._tokens_per_minute)
        return self._balance


class Accounts:
    def __init__(
        self, key_limits: Sequence[KeyLimit], metrics: Metrics, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._metrics = metrics
        self._clock = clock
        self._accounts = {each.name: Account(each.name, each, metrics, clock) for each in key_limits}

    def of(self, name: str | None) -> Account:
        """`name` is None on a server that needs no key."""
        label = name or NO_KEY
        if label not in self._accounts and len(self._accounts) >= limits.MAX_KEY_LABELS:
            label = _OTHERS
        if label not in self._accounts:
            self._accounts[label] = Account(label, None, self._metrics, self._clock)
        return self._accounts[label]
