"""The grammars that an engine's process has loaded, so that a new answer only needs a new matcher."""

import threading
import time
from collections.abc import Callable, Sequence

import cachetools

from truecast.constraints.options import Backend
from truecast.grammars.backends import Backends, LoadedGrammar
from truecast.grammars.compiled import CompiledGrammar, Lifetime, decompress
from truecast.grammars.limits import LOADED_CACHE_BYTES
from truecast.grammars.matcher import Matcher
from truecast.grammars.metrics import LOAD_SECONDS
from truecast.grammars.vocabulary import Vocabulary


class LoadedGrammars:
    """A thread-safe LRU cache for each lifetime, so that grammars for one request cannot evict those that many use.

    A grammar is loaded by the first thread that needs it. Only the threads that need the same one wait.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        max_bytes: int = LOADED_CACHE_BYTES,
        on_load: Callable[[float], None] = LOAD_SECONDS.observe,
    ) -> None:
        self.backends = Backends(vocabulary)
        self._on_load = on_load
        self._cached = {
            lifetime: cachetools.cached(
                # One that is larger than the cache takes all of it, or it would be loaded again for every choice.
                cachetools.LRUCache(max_bytes, lambda loaded: min(loaded.memory_bytes, max_bytes)),
                key=lambda key, *_: key,
                condition=threading.Condition(),
            )(self._load)
            for lifetime in Lifetime
        }

    def matcher(self, grammar: CompiledGrammar, resume: Sequence[int] = ()) -> Matcher:
        loaded = self.get(grammar.key, grammar.backend, grammar.lifetime, lambda: decompress(grammar.compressed))
        return Matcher(loaded.new_parser(), self.backends.vocabulary, resume)

    def get(self, key: str, backend: Backend, lifetime: Lifetime, read: Callable[[], str]) -> LoadedGrammar:
        """`read` returns what the backend loads, and is called only on a miss."""
        return self._cached[lifetime](key, backend, lifetime, read)

    def _load(self, _key: str, backend: Backend, lifetime: Lifetime, read: Callable[[], str]) -> LoadedGrammar:
        start = time.perf_counter()
        loaded = self.backends.load(backend, read(), lifetime)
        self._on_load(time.perf_counter() - start)
        return loaded
