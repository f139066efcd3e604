"""One sequence in llama.cpp's KV cache, whose cells all sequences share."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import llama_cpp

from truecast.engines.batching.runner import KvCache

_ALL = -1
"""In place of a position, it leaves that end of a range open."""


class Memory(NamedTuple):
    """The library's cache."""

    handle: Any
    free_ids: list[int]
    is_recurrent: bool

    window: int
    """How far back the layers with a sliding window look, or 0."""


class SequenceCache(KvCache):
    def __init__(self, salt: str | None, memory: Memory) -> None:
        super().__init__(salt)
        self._memory = memory
        self.id = memory.free_ids.pop()
        self._starts: dict[object, int] = {object(): 0}
        """Where each run of its cells begins. A run is what one sequence has computed, and others may share."""

    def can_continue_from(self, length: int) -> bool:
        """The library gives a cell that has left its sequence's window to any other, and would not complain."""
        if length == len(self.tokens) or self._memory.is_recurrent:
            return length == len(self.tokens)
        oldest: int = llama_cpp.llama_memory_seq_pos_min(self._memory.handle, self.id)
        return oldest <= max(length - self._memory.window, 0)

    def fork(self, length: int) -> Self:
        other = type(self)(self.salt, self._memory)
        end = _ALL if length == len(self.tokens) else length  # some recurrent caches assert that they get no position
        llama_cpp.llama_memory_seq_cp(self._memory.handle, self.id, other.id, _ALL, end)
        other.tokens = self.tokens[:length]
        other._starts = {run: start for run, start in self._starts.items() if start < length} | {object(): length}
        return other

    def truncate(self, length: int) -> None:
        super().truncate(length)
        if not llama_cpp.llama_memory_seq_rm(self._memory.handle, self.id, length, _ALL):
            raise NotImplementedError("the model cannot take back a token")

    def free(self) -> None:
        llama_cpp.llama_memory_seq_rm(self._memory.handle, self.id, _ALL, _ALL)
        self._memory.free_ids.append(self.id)


def used_cells(caches: Iterable[SequenceCache]) -> int:
    """A shared prefix counts once. The library does not tell."""
    longest: dict[object, int] = {}
    for cache in caches:
        end = len(cache.tokens)
        for run, start in reversed(cache._starts.items()):
            longest[run], end = max(longest.get(run, 0), end - start), start
    return sum(longest.values())
