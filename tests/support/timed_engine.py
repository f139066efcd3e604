"""An engine with no model, which takes the time and the memory that continuous batching on a GPU might."""

import asyncio
import time
from dataclasses import dataclass, field

from tests.support.scripted_engine import ScriptedEngine
from truecast.engines.interface import EngineStats, Finish, Step

STEP_SECONDS = 0.02
PROMPT_TOKENS_A_STEP, PROMPT_TOKENS_A_SECOND = 2048, 10_000
KV_CACHE_TOKENS = 64_000


@dataclass(eq=False)
class _Sequence:
    unread: int
    size: int
    unwritten: int
    begun: asyncio.Event = field(default_factory=asyncio.Event)
    ended: asyncio.Event = field(default_factory=asyncio.Event)


class TimedEngine(ScriptedEngine):
    """Requests start in order while the cache has room. A step reads some prompt tokens, and extends each answer."""

    def __init__(self, config):
        super().__init__(config)
        self.capabilities = self.capabilities._replace(batch_size=256)
        self._word = self._tokenizer.encode(" word", add_special_tokens=False)
        self._waiting, self._batch, self._loop = [], [], None

    def stats(self):
        return EngineStats(kv_cache_usage=self._used / KV_CACHE_TOKENS)

    async def generate(self, request):
        length = request.sampling.max_tokens
        self._waiting.append(sequence := _Sequence(len(request.prompt), len(request.prompt) + length, length))
        if self._loop is None or self._loop.done():
            self._loop = asyncio.create_task(self._step_while_busy())
        try:
            await sequence.begun.wait()
            yield Step(self._word)
            await sequence.ended.wait()  # the rest comes at once, so that the server needs little of the real CPU
            yield Step(self._word * (length - 1), Finish.LENGTH)
        finally:
            (self._batch if sequence in self._batch else self._waiting).remove(sequence)

    @property
    def _used(self):
        return sum(each.size for each in self._batch)

    async def _step_while_busy(self):
        due = time.monotonic()
        while self._waiting or self._batch:
            while self._waiting and self._used + self._waiting[0].size <= KV_CACHE_TOKENS:
                self._batch.append(self._waiting.pop(0))
            read = 0
            for each in self._batch:
                part = min(each.unread, PROMPT_TOKENS_A_STEP - read)
                each.unread, read = each.unread - part, read + part
            due += STEP_SECONDS + read / PROMPT_TOKENS_A_SECOND
            await asyncio.sleep(due - time.monotonic())
            for each in self._batch:
                if not each.unread:
                    each.unwritten -= 1
                    (each.begun if each.unwritten else each.ended).set()
