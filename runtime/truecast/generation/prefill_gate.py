"""Decides when the prompt of a flex request may go to the engine."""

import asyncio

from truecast.engines.interface import EngineRequest


class PrefillGate:
    """Keeps flex prompts from piling up in the engine, where a new request would have to wait until they are read."""

    def __init__(self, flex_tokens: int) -> None:
        self._limit = flex_tokens
        self._flex_tokens = 0
        self._others = 0
        self._turn = asyncio.Lock()
        self._changed = asyncio.Event()

    async def enter(self, request: EngineRequest) -> None:
        """The caller must call `leave` at the request's first token, or at its end if it has none."""
        if not request.priority:
            self._others += 1
            return
        async with self._turn:
            while self._others or (self._flex_tokens and self._flex_tokens + len(request.prompt) > self._limit):
                self._changed.clear()
                await self._changed.wait()
            self._flex_tokens += len(request.prompt)

    def leave(self, request: EngineRequest) -> None:
        if request.priority:
            self._flex_tokens -= len(request.prompt)
        else:
            self._others -= 1
        self._changed.set()
