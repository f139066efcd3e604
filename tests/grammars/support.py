"""Helpers for the tests of the grammar cache."""

import asyncio
import functools

from tests.support.waiting import eventually
from truecast.grammars.compiler import Compiler
from truecast.grammars.loading import LoadedGrammars
from truecast.grammars.vocabulary import Vocabulary

BYTES = [bytes([byte]) for byte in range(256)]
END = 256


def vocabulary(tokens=BYTES, stop=END):
    return Vocabulary((*tokens, b"<end>", b"<other>"), (stop,))


VOCABULARY = vocabulary()

_compiler = functools.cache(Compiler)


def compile_here(vocabulary, text, backend="xgrammar"):
    return _compiler(vocabulary).compile(text, backend)


def accepts(grammar, text):
    matcher = LoadedGrammars(VOCABULARY).matcher(grammar)
    matcher.accept([*text.encode(), END])
    return matcher.is_terminated


class Server:
    """A store and its metrics. It also wraps the real compiler pool, so that tests can count and block compiles."""

    def __init__(self, registry, compilers):
        self.registry = registry
        self.store = None
        self.compiles = 0
        self.admitted = []
        self.may_compile = asyncio.Event()
        self.may_compile.set()
        self.replacement_job = None
        self._compilers = compilers

    async def run(self, *job):
        self.compiles += 1
        await self.may_compile.wait()
        return await self._compilers.run(*(self.replacement_job or job))

    async def admit_load(self, grammar):
        self.admitted.append(grammar)

    def metric(self, name, **labels):
        return self.registry.get_sample_value(f"truecast_{name}", labels)

    def lookups(self):
        counts = {s: self.metric("grammar_lookups_total", source=s) for s in ("memory", "redis", "compiled")}
        return {source: count for source, count in counts.items() if count}


async def published(redis, grammar, prefix="truecast:"):
    """Wait for the write in the background, and return the entry's name."""
    name = f"{prefix}grammar:{grammar.key}"
    await eventually(lambda: redis.client.exists(name) and not redis.client.keys(f"{prefix}lease:*"))
    return name
