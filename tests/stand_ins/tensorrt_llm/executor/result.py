import asyncio
from dataclasses import dataclass, field


class RequestError(RuntimeError):
    """One request failed, and the engine goes on."""


@dataclass(slots=True)
class CompletionOutput:
    token_ids: list[int] = field(default_factory=list)
    token_ids_diff: list[int] = field(default_factory=list)
    finish_reason: str | None = None
    logprobs: list[dict] = field(default_factory=list)


class RequestOutput:
    """Iterating yields the object itself. Leaving the loop does not abort the request."""

    def __init__(self, request_id, proxy):
        self.request_id = request_id
        self.outputs = [CompletionOutput()]
        self.finished = False
        self.cached_tokens = 0
        self.aqueue = asyncio.Queue()
        self._proxy = proxy

    def abort(self):
        self._proxy.abort(self.request_id)

    def __aiter__(self):
        return self

    async def __anext__(self):
        if self.finished:
            raise StopAsyncIteration
        response = await self.aqueue.get()
        if response.error:
            raise RequestError(response.error)
        (output,) = self.outputs
        output.token_ids += response.tokens
        output.token_ids_diff = response.tokens
        output.logprobs += response.logprobs
        output.finish_reason = response.finish_reason
        self.cached_tokens = response.cached_tokens
        self.finished = response.finish_reason is not None
        return self
