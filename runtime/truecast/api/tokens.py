"""The exchanges of the routes that turn text into tokens and back, and generate nothing."""

import asyncio
from typing import Annotated

import orjson
from opentelemetry.trace import Span
from pydantic import Field

from truecast.api.chat import ChatBody, Messages
from truecast.api.connection import Connection
from truecast.api.fields.base import Tolerant, parse
from truecast.api.handler import Exchange
from truecast.api.messages.request import MessagesBody
from truecast.api.reply import Json
from truecast.generation.limits import MAX_COUNTED_TOKENS
from truecast.generation.request import Conversation, PromptOptions, RawPrompt
from truecast.generation.scheduler.scheduler import Reservation
from truecast.protocol.api_keys import ApiKey
from truecast.protocol.errors import RequestError


class _TokenizeBody(ChatBody):
    messages: Messages = []
    prompt: str | None = None
    add_special_tokens: bool = True
    return_token_strs: bool = False

    def prompts(self) -> tuple[Conversation | RawPrompt]:  # type: ignore[override]
        if (self.prompt is None) == (not self.messages):
            raise RequestError("send either prompt or messages", "prompt")
        return super().prompts() if self.prompt is None else (self.prompt,)

    def prompt_options(self) -> PromptOptions:
        return super().prompt_options() if self.messages else PromptOptions(adds_start_token=self.add_special_tokens)


class _DetokenizeBody(Tolerant):
    model: str = ""
    tokens: list[Annotated[int, Field(ge=0)]] = Field(max_length=MAX_COUNTED_TOKENS, fail_fast=True)


class _Tokens(Exchange):
    """They have a counter of their own, so that they do not count towards the objectives for answers."""

    _reply: Json

    def record(self, outcome: str, error: RequestError | None, span: Span) -> Json:
        self.state.metrics.tokenizer_requests.labels(outcome).inc()
        return {}

    def ending(self, error: RequestError | None) -> bytes:
        return orjson.dumps(self._reply)


class CountingTokens(_Tokens):
    operation = "count_tokens"

    def parse(self, body: bytearray, api_key: ApiKey | None) -> None:
        self._request = self.state.models.request(parse(body, MessagesBody, self.state.ignored_fields.count), api_key)

    async def respond(self, connection: Connection, reservation: Reservation, span: Span) -> None:
        self._reply = {"input_tokens": len(await self.state.loaded().planner.count(self._request, reservation))}


class Tokenizing(_Tokens):
    operation = "tokenize"

    def parse(self, body: bytearray, api_key: ApiKey | None) -> None:
        fields = parse(body, _TokenizeBody, self.state.ignored_fields.count)
        self._request, self._returns_texts = self.state.models.request(fields, api_key), fields.return_token_strs

    async def respond(self, connection: Connection, reservation: Reservation, span: Span) -> None:
        planner, texts = self.state.loaded().planner, None
        tokens = [] if self._request.prompts == ("",) else await planner.count(self._request, reservation)
        if self._returns_texts:
            texts = await asyncio.to_thread(lambda: [planner.tokenizer.decode([token]) for token in tokens])
        self._reply = {"count": len(tokens), "max_model_len": planner.context_length}
        self._reply |= {"tokens": tokens, "token_strs": texts}


class Detokenizing(_Tokens):
    operation = "detokenize"

    def parse(self, body: bytearray, api_key: ApiKey | None) -> None:
        fields = parse(body, _DetokenizeBody, self.state.ignored_fields.count)
        self.state.models.schema_named_in(fields.model)
        if max(fields.tokens, default=0) >= self.state.loaded().planner.tokenizer.vocabulary_size:
            raise RequestError("tokens: one of them is not in the model's vocabulary", "tokens")
        self._tokens = fields.tokens

    async def respond(self, connection: Connection, reservation: Reservation, span: Span) -> None:
        self._reply = {"prompt": await asyncio.to_thread(self.state.loaded().planner.tokenizer.decode, self._tokens)}
