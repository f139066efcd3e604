"""Follows one answer through its grammar, on every engine and for either backend.

An engine runs the matchers of its batch one after another, and cannot sample from an empty mask. So this is where a
slow grammar and a dead end are noticed, and each engine only has to fail that one request in its own way.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from typing import Any, Protocol

from truecast.grammars.limits import MASK_BURST_SECONDS, MAX_MASK_SECONDS
from truecast.grammars.vocabulary import Vocabulary


class MaskFault(StrEnum):
    """Why an answer cannot go on. Each value is a message for the client."""

    DEAD_END = "the grammar reaches a state in which none of this model's tokens is allowed"
    TOO_COMPLEX = "the grammar became too complex for llguidance to follow"
    TOO_SLOW = f"the grammar takes more than {MAX_MASK_SECONDS * 1000:g} ms for each token"
    BAD_RESUME = "the grammar does not allow the start of the answer that was to be resumed"


class Parser(Protocol):
    """A backend's own state for one answer, with no guard around it."""

    def fill_mask(self, masks: Any, row: int) -> None: ...

    def accept(self, token: int) -> bool:
        """Advance by the token. If it is not allowed, return False and stay."""

    def rollback(self, count: int) -> None: ...

    def forced_bytes(self) -> bytes: ...

    def has_exceeded_a_limit(self) -> bool: ...


class Matcher:
    def __init__(
        self,
        parser: Parser,
        vocabulary: Vocabulary,
        resume: Sequence[int] = (),
        on_fault: Callable[[MaskFault], None] = lambda _: None,
    ) -> None:
        """It starts after the tokens of `resume`. `on_fault` hears of each fault that `fill_mask` finds, once."""
        self._parser = parser
        self._vocabulary = vocabulary
        self._on_fault = on_fault
        self._reported: MaskFault | None = None
        self._timer = _Timer()
        self.is_terminated = False
        """Whether the last accepted token is an end token."""
        self._has_resumed = set(vocabulary.end_tokens).isdisjoint(resume) and self.accept(resume) == len(resume)

    def fill_mask(self, masks: Any, row: int = 0) -> MaskFault | None:
        """Write the tokens that may come next into a row of a NumPy array of int32, with one bit for each token.

        The row can be sampled from if the result is None, or TOO_SLOW.
        """
        fault = self._fill_mask(masks, row) if self._has_resumed else MaskFault.BAD_RESUME
        if fault and fault is not self._reported:
            self._reported = fault
            self._on_fault(fault)
        return fault

    def accept(self, tokens: Iterable[int]) -> int:
        """Advance by the tokens for as long as they are allowed, and return how many were."""
        accepted = 0
        for token in tokens:
            self._timer.start()
            is_allowed = not self.is_terminated and self._parser.accept(token)
            self._timer.stop()
            if not is_allowed:
                break
            accepted += 1
            self.is_terminated = token in self._vocabulary.end_tokens
        return accepted

    def rollback(self, count: int) -> None:
        """Take back the last `count` accepted tokens."""
        if count:
            self._parser.rollback(count)
            self.is_terminated = False

    def forced_bytes(self) -> bytes:
        """The text which the grammar demands next. Several series of tokens spell it, so it can only be drafted."""
        if self.is_terminated:
            return b""
        self._timer.start()
        text = self._parser.forced_bytes()
        self._timer.stop()
        return text

    def _fill_mask(self, masks: Any, row: int) -> MaskFault | None:
        self._timer.start()
        self._parser.fill_mask(masks, row)
        self._timer.stop()
        words = masks[row]
        if used := self._vocabulary.size % 32:  # XGrammar may set the bits beyond the vocabulary
            words[-1] &= (1 << used) - 1
        if not words.any():
            return MaskFault.TOO_COMPLEX if self._parser.has_exceeded_a_limit() else MaskFault.DEAD_END
        return MaskFault.TOO_SLOW if self._timer.too_slow else None


class _Timer:
    """Times the calls to one answer's parser, and sets `too_slow` for good once they exceed the limits.

    It counts CPU time, so that a busy machine does not count against the grammar. Reading CPU time is a system call
    that costs more than most masks, so it starts with the wall clock and switches after the first slow call.
    """

    __slots__ = ("_clock", "_excess_seconds", "_started", "too_slow")

    def __init__(self) -> None:
        self._clock = time.perf_counter
        self._excess_seconds = 0.0
        self._started = 0.0
        self.too_slow = False

    def start(self) -> None:
        self._started = self._clock()

    def stop(self) -> None:
        excess = self._clock() - self._started - MAX_MASK_SECONDS
        if self._clock is time.thread_time:
            self._excess_seconds = max(0, self._excess_seconds + excess)
            self.too_slow |= self._excess_seconds > MASK_BURST_SECONDS
        elif excess > 0:
            self._clock = time.thread_time
