"""SGLang's grammar backend. A request's ticket names its grammar, which is loaded for XGrammar or llguidance."""

from concurrent.futures import Future
from typing import Any

from sglang.srt.constrained.base_grammar_backend import BaseGrammarBackend, BaseGrammarObject, InvalidGrammarObject
from sglang.srt.constrained.xgrammar_backend import XGrammarGrammarBackend as Bitmasks

from truecast.engines.hook.matchers import TicketMatchers, allow_only
from truecast.grammars.matcher import MaskFault, Matcher


class Backend(BaseGrammarBackend):  # type: ignore[misc]
    def __init__(self, matchers: TicketMatchers, *, sends_outputs: bool) -> None:
        super().__init__()
        self._matchers = matchers
        self.sends_outputs = sends_outputs
        self.last_masks: Any = None
        """The bitmask that was last applied to a batch."""

    def get_cached_or_future_value(self, key: tuple[str, str], _: bool) -> tuple[Future[Any], bool]:
        """No two requests have the same ticket, so SGLang's cache is of no use."""
        return self.executor.submit(self._load, key[1]), False

    def set_cache(self, *_: object) -> None:
        pass

    def _load(self, attached: str) -> Any:
        try:
            return Grammar(self, self._matchers.matcher(attached), self._matchers.vocabulary.end_tokens[0])
        except Exception as error:  # SGLang would log the ticket, which may hold a part of the answer
            return InvalidGrammarObject(repr(error))


class Grammar(BaseGrammarObject):  # type: ignore[misc]
    """A Matcher in SGLang's terms.

    Each GPU has a scheduler with its own matcher, and they hang unless they end a request in the same step. So this
    never fails a request itself. After a fault it allows only the end token, and `is_broken` tells the server that the
    answer is void. Only the scheduler that can tell the server acts on a slow mask, which the others may not see.
    """

    def __init__(self, backend: Backend, matcher: Matcher, end_token: int) -> None:
        super().__init__()
        self._backend = backend
        self._matcher = matcher
        self._end_token = end_token
        self._is_abandoned = False
        self._unmatched = 0
        """How many of the last tokens the matcher has not taken. Drafts among them are rolled back."""
        self.mask_rows: list[list[float]] = []
        """The reports that the server has not been sent yet."""

    @property
    def is_broken(self) -> bool:
        return self._unmatched > 0

    def take_mask_rows(self) -> list[list[float]]:
        rows, self.mask_rows = self.mask_rows, []
        return rows

    def fill_vocab_mask(self, masks: Any, row: int) -> None:
        array = masks.numpy()
        if not (self._is_abandoned or self._unmatched):
            fault = self._matcher.fill_mask(array, row)
            if fault is None or (fault is MaskFault.TOO_SLOW and not self._backend.sends_outputs):
                return
            # An empty mask may follow a draft, which the model is still free to reject.
            self._is_abandoned = fault in (MaskFault.TOO_SLOW, MaskFault.BAD_RESUME)
        allow_only(self._end_token, array, row)

    def accept_token(self, token: int) -> None:
        if self._is_abandoned or self._unmatched or not self._matcher.accept([token]):
            self._unmatched += 1

    def rollback(self, count: int) -> None:
        unmatched = min(count, self._unmatched)
        self._unmatched -= unmatched
        self._matcher.rollback(count - unmatched)

    def is_terminated(self) -> bool:
        return self._matcher.is_terminated and not self._is_abandoned

    def apply_vocab_mask(self, logits: Any, vocab_mask: Any) -> None:
        self._backend.last_masks = vocab_mask
        Bitmasks.apply_vocab_mask(logits, vocab_mask)

    allocate_vocab_mask = staticmethod(Bitmasks.allocate_vocab_mask)
    move_vocab_mask = staticmethod(Bitmasks.move_vocab_mask)
