"""The engine's time for reading prompts, which a request needs from its start until its first token."""

import asyncio
from collections.abc import Callable


class Prefill:
    """Keeps prompts that can wait from piling up in the engine, where a new request would wait until they are read.

    Both ways to start return the function to call at the request's first token, or at its end if it has none.
    """

    def __init__(self, max_spare_tokens: int) -> None:
        self._max_spare_tokens = max_spare_tokens
        self._spare_tokens = self._urgent_prompts = 0
        self._turn = asyncio.Lock()
        self._changed = asyncio.Event()

    def start_now(self) -> Callable[[], None]:
        self._urgent_prompts += 1
        return lambda: self._finish(1, 0)

    async def start_when_spare(self, tokens: int) -> Callable[[], None]:
        async with self._turn:
            while self._urgent_prompts or (self._spare_tokens and self._spare_tokens + tokens > self._max_spare_tokens):
                self._changed.clear()
                await self._changed.wait()
            self._spare_tokens += tokens
        return lambda: self._finish(0, tokens)

    def _finish(self, urgent_prompts: int, spare_tokens: int) -> None:
        self._urgent_prompts -= urgent_prompts
        self._spare_tokens -= spare_tokens
        self._changed.set()
