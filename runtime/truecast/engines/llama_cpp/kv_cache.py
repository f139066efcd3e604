"""One sequence in llama.cpp's KV cache, whose cells all sequences share."""

from collections.abc import Iterable
from typing import Any, Self

import llama_cpp

from truecast.engines.batching.runner import KvCache


class SequenceCache(KvCache):
    def __init__(self, salt: str | None, memory: Any, free_ids: list[int]) -> None:
        super().__init__(salt)
        self._memory, self._free_ids = memory, free_ids
        self.id = free_ids.pop()
        self._starts: dict[object, int] = {object(): 0}
        """Where each run of its cells begins. A run is what one sequence has computed, and others may share."""

    def fork(self, length: int) -> Self:
        other = type(self)(self.salt, self._memory, self._free_ids)
        llama_cpp.llama_memory_seq_cp(self._memory, self.id, other.id, 0, length)
        other.tokens = self.tokens[:length]
        other._starts = {run: start for run, start in self._starts.items() if start < length} | {object(): length}
        return other

    def truncate(self, length: int) -> None:
        super().truncate(length)
        if not llama_cpp.llama_memory_seq_rm(self._memory, self.id, length, -1):
            raise NotImplementedError("the model cannot take back a token")

    def free(self) -> None:
        llama_cpp.llama_memory_seq_rm(self._memory, self.id, -1, -1)
        self._free_ids.append(self.id)


def used_cells(caches: Iterable[SequenceCache]) -> int:
    """A shared prefix counts once. The library does not tell."""
    longest: dict[object, int] = {}
    for cache in caches:
        end = len(cache.tokens)
        for run, start in reversed(cache._starts.items()):
            longest[run], end = max(longest.get(run, 0), end - start), start
    return sum(longest.values())
