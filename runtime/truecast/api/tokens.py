"""The routes that turn text into tokens and back, and generate nothing."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field
from starlette.types import Receive, Scope, Send

from truecast.api.chat import ChatBody, Messages
from truecast.api.connection import Connection
from truecast.api.fields.base import Fields, Tolerant, parse
from truecast.api.fields.common import RequestBody
from truecast.api.messages.request import MessagesBody
from truecast.api.reply import Json, error_response, json_response
from truecast.api.state import ServerState
from truecast.generation.limits import MAX_COUNTED_TOKENS
from truecast.generation.request import Conversation, PromptOptions, RawPrompt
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


@dataclass(frozen=True)
class TokenEndpoint:
    """An ASGI application. Its requests count towards the same limits as others do while they are read."""

    state: ServerState
    answer: Callable[[ServerState, bytearray, ApiKey | None], Awaitable[Json]]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        connection = Connection(scope["headers"], receive, send)
        try:
            api_key = self.state.authorize(connection.credentials)
            self.state.loaded()
            with contextlib.closing(self.state.admission.pending.enter()) as pending:
                response = json_response(await self.answer(self.state, await connection.body(pending.reserve), api_key))
        except RequestError as error:
            response = error_response(error, scope["path"])
        await response(scope, receive, send)


async def count_tokens(state: ServerState, raw: bytearray, api_key: ApiKey | None) -> Json:
    body = await _parsed(state, raw, MessagesBody)
    return {"input_tokens": len(await _tokens(state, body, api_key))}


async def tokenize(state: ServerState, raw: bytearray, api_key: ApiKey | None) -> Json:
    body, planner = await _parsed(state, raw, _TokenizeBody), state.loaded().planner
    tokens = [] if body.prompt == "" and not body.messages else await _tokens(state, body, api_key)
    texts = None
    if body.return_token_strs:
        texts = await asyncio.to_thread(lambda: [planner.tokenizer.decode([token]) for token in tokens])
    return {"count": len(tokens), "max_model_len": planner.context_length, "tokens": tokens, "token_strs": texts}


async def detokenize(state: ServerState, raw: bytearray, _: ApiKey | None) -> Json:
    body, tokenizer = await _parsed(state, raw, _DetokenizeBody), state.loaded().planner.tokenizer
    state.models.schema_named_in(body.model)
    if max(body.tokens, default=0) >= tokenizer.vocabulary_size:
        raise RequestError("tokens: one of them is not in the model's vocabulary", "tokens")
    return {"prompt": await asyncio.to_thread(tokenizer.decode, body.tokens)}


async def _parsed(state: ServerState, raw: bytearray, model: type[Fields]) -> Fields:
    return await asyncio.to_thread(parse, raw, model, state.ignored_fields.count)


async def _tokens(state: ServerState, body: RequestBody, api_key: ApiKey | None) -> list[int]:
    request, _ = await asyncio.to_thread(state.models.generation_request, body, api_key)
    (tokens,) = await state.loaded().planner.count(request)
    return tokens
