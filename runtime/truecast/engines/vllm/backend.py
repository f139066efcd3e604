"""What the plug-in puts in the place of vLLM's XGrammar backend, inside the engine core.

A request's ticket names its grammar. The backend loads that from the hook's folder, for XGrammar or llguidance.
"""

import functools
from itertools import takewhile
from typing import Any

import xgrammar
from vllm.v1 import structured_output
from vllm.v1.structured_output.backend_types import StructuredOutputGrammar

from truecast.engines.hook.folder import HookFolder
from truecast.engines.hook.matchers import TicketMatchers, allow_only
from truecast.engines.hook.reporter import Reporter
from truecast.grammars.matcher import MaskFault, Matcher


def install(folder: HookFolder, scope: str, reporter: Reporter) -> None:
    """Raises AttributeError on a release that has moved its backend or asks more of a grammar."""
    if missing := Grammar.__abstractmethods__:
        raise AttributeError(f"a grammar must have {', '.join(sorted(missing))}")
    if not hasattr(structured_output, "XgrammarBackend"):
        raise AttributeError("vllm.v1.structured_output has no XgrammarBackend")
    structured_output.XgrammarBackend = functools.partial(Backend, folder, scope, reporter)


class Backend:
    def __init__(self, folder: HookFolder, scope: str, reporter: Reporter, *_: object, **__: object) -> None:
        """The rest of the arguments are vLLM's. Its tokenizer is not needed, since the server's vocabulary decides."""
        self._matchers = TicketMatchers(folder, scope, reporter)
        self._vocabulary = self._matchers.vocabulary

    def compile_grammar(self, _: object, text: str, *__: object, **___: object) -> "Grammar":
        """It runs beside the scheduler, in a thread whose exceptions fail only their own request."""
        return Grammar(self._matchers.matcher(text), self._vocabulary.end_tokens)

    def allocate_token_bitmask(self, rows: int) -> Any:
        return xgrammar.allocate_token_bitmask(rows, self._vocabulary.size)

    def destroy(self) -> None:
        pass


class Grammar(StructuredOutputGrammar):  # type: ignore[misc]
    """A Matcher in vLLM's terms. It runs in the scheduler's loop, where an exception would end the engine.

    vLLM fails a single request when its grammar rejects a sampled token. So on a fault, this allows only the end
    token, and then rejects it.
    """

    def __init__(self, matcher: Matcher, end_tokens: tuple[int, ...]) -> None:
        self.matcher = matcher
        self._end_tokens = frozenset(end_tokens)
        self._end_id = end_tokens[0]
        self._accepted = 0
        self.is_abandoned = False

    def fill_bitmask(self, bitmask: Any, row: int) -> None:
        masks = _as_array(bitmask)
        if not self.is_abandoned:
            if (fault := self.matcher.fill_mask(masks, row)) is None:
                return
            # An empty mask may follow a draft, which the model is still free to reject.
            self.is_abandoned = fault in (MaskFault.TOO_SLOW, MaskFault.BAD_RESUME)
        allow_only(self._end_id, masks, row)

    def accept_tokens(self, request_id: str, tokens: list[int]) -> bool:
        if self.is_abandoned:
            return self._end_tokens.isdisjoint(tokens)
        accepted = self.matcher.accept(tokens)
        if accepted < len(tokens) and not self.matcher.is_terminated:
            self.matcher.rollback(accepted)
            return False
        self._accepted += accepted
        return True

    def validate_tokens(self, tokens: list[int]) -> list[int]:
        """The drafts that may be tried. Not the end token: older releases crash if a draft is rejected later."""
        if self.is_abandoned:
            return []
        accepted = self.matcher.accept(takewhile(lambda token: token not in self._end_tokens, tokens))
        self.matcher.rollback(accepted)
        return tokens[:accepted]

    def rollback(self, count: int) -> None:
        if not self.is_abandoned:
            self.matcher.rollback(count)
            self._accepted -= count

    def is_terminated(self) -> bool:
        return self.matcher.is_terminated and not self.is_abandoned

    def reset(self) -> None:
        self.rollback(self._accepted)


@functools.lru_cache(maxsize=1)
def _as_array(bitmask: Any) -> Any:
    """vLLM keeps one tensor for all masks, and a row of an array is far cheaper to get than a row of a tensor."""
    return bitmask.numpy()
