"""Turns a request's prompts into tokens. Long ones get threads of their own, so that they delay no other request."""

import asyncio
import ctypes
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

from truecast.generation import limits
from truecast.generation.constraint.spec import OutputSpec
from truecast.generation.images import ImageReader
from truecast.generation.prompt.parts import with_images_from_the_user
from truecast.generation.prompt.writer import PromptSettings, PromptWriter
from truecast.generation.request import RawPrompt, Request
from truecast.generation.scheduler.scheduler import Reservation
from truecast.generation.tokenizer import Tokenizer, TooManyTokensError
from truecast.protocol.errors import ContextLengthError, RequestError
from truecast.spec.serving import Serving

_TURN_CHARACTERS = 128  # the overhead of a message, in addition to its text
_TOOL_CHARACTERS = 256  # the same for a tool or a call
_TRIM_CHARACTERS = 4 * limits.LONG_PROMPT_CHARACTERS  # a shorter prompt leaves little memory to give back


class Encoded(NamedTuple):
    prompts: list[list[int]]
    output: OutputSpec
    """What may follow the prompts, now that it is known whether they open the thinking."""

    images: Any = None


class PromptEncoder:
    def __init__(
        self, serving: Serving, tokenizer: Tokenizer, writer: PromptWriter | None, images: ImageReader
    ) -> None:
        self._serving = serving
        self._tokenizer = tokenizer
        self._writer = writer
        self._images = images
        self._long_prompts = ThreadPoolExecutor(limits.LONG_PROMPT_THREADS, "long-prompts")

    def close(self) -> None:
        self._long_prompts.shutdown(wait=False, cancel_futures=True)
        self._images.close()

    async def encode(self, request: Request, output: OutputSpec, context: int, reservation: Reservation) -> Encoded:
        """Each prompt leaves room for an answer in `context` tokens. Raises RequestError."""
        if not request.image_urls:
            return await self._encode_text(request, output, context)
        self._images.check(len(request.image_urls))
        if request.prompt_options.keeps_last_tokens:
            raise RequestError("truncate_prompt_tokens: it could cut an image in two", "truncate_prompt_tokens")
        await reservation.hold_images(len(request.image_urls))
        (text,), output, _ = await self._encode_text(request, output, context)
        prompt, images = await self._images.add_to(
            text, request.image_urls, reservation.image_turn(), reservation.take_memory
        )
        return Encoded([_fitting(prompt, context)], output, images)

    async def _encode_text(self, request: Request, output: OutputSpec, context: int) -> Encoded:
        characters, encode = _characters(request, output), partial(self._encode_prompts, request, output, context)
        if characters <= limits.INLINE_PROMPT_CHARACTERS:
            return encode()
        if characters <= limits.LONG_PROMPT_CHARACTERS:
            return await asyncio.to_thread(encode)
        try:
            return await asyncio.wrap_future(self._long_prompts.submit(encode))
        finally:
            if characters > _TRIM_CHARACTERS:
                self._long_prompts.submit(_return_freed_memory)

    def _encode_prompts(self, request: Request, output: OutputSpec, context: int) -> Encoded:
        options, wanted, prompts = request.prompt_options, request.options.schema_in_prompt, []
        shows_format = self._serving.schema_in_prompt if wanted is None else wanted
        try:
            for prompt in request.prompts:
                has_start_token = isinstance(prompt, str) and options.adds_start_token
                if isinstance(prompt, tuple):
                    assert self._writer is not None
                    messages = with_images_from_the_user(prompt) if request.image_urls else prompt
                    settings = PromptSettings(request.tool_settings.tools, request.thinking, shows_format, options)
                    prompt, output = self._writer.write(messages, output, settings)
                prompts.append(_fitting(self._tokens(prompt, request, context, has_start_token), context))
        except ContextLengthError as error:
            if isinstance(request.prompts[0], tuple) and output.format and shows_format:
                raise error.noting("That includes the constraint (see serving.schemaInPrompt).") from None
            raise
        return Encoded(prompts, output)

    def _tokens(self, prompt: RawPrompt, request: Request, context: int, has_start_token: bool) -> list[int]:
        kept = request.prompt_options.keeps_last_tokens
        kept = max(context - (request.sampling.max_tokens or 1), 1) if kept == -1 else kept
        tokens = prompt if isinstance(prompt, list) else []
        if isinstance(prompt, str):
            limit = max(context, limits.MAX_COUNTED_TOKENS) if kept else context
            try:
                tokens = self._tokenizer.encode(
                    prompt, limit=limit, with_start_token=has_start_token, cache_salt=request.cache_salt
                )
            except TooManyTokensError:
                raise ContextLengthError.of(None, context) from None
        if not tokens:
            raise RequestError("the prompt is empty", "prompt")
        # Text prompts are checked too, since some tokenizers have more tokens than their model. On a GPU, such a token
        # would crash the engine.
        if max(tokens) >= self._tokenizer.vocabulary_size or (tokens is prompt and min(tokens) < 0):
            raise RequestError("the prompt has a token that is not in the model's vocabulary", "prompt")
        return tokens[-kept:] if kept else tokens


def _fitting(tokens: list[int], context: int) -> list[int]:
    if len(tokens) >= context:
        raise ContextLengthError.of(len(tokens), context)
    return tokens


def _characters(request: Request, output: OutputSpec) -> int:
    """About how much text has to be rendered and encoded."""
    variables = request.prompt_options.variables
    size = output.size + (limits.LONG_PROMPT_CHARACTERS // 2 if variables else 0)  # their size has only a bound
    for tool in request.tool_settings.tools:
        size += _TOOL_CHARACTERS + tool.size
    for prompt in request.prompts:
        if not isinstance(prompt, tuple):
            size += _TURN_CHARACTERS + len(prompt)
            continue
        for message in prompt:
            size += _TURN_CHARACTERS + len(message.content) + len(message.reasoning or "")
            size += len(message.tool_call_id or "") + len(message.name)
            size += sum(
                _TOOL_CHARACTERS + len(call.id) + len(call.name) + len(call.arguments) for call in message.calls
            )
    return size


def _return_freed_memory() -> None:
    """glibc keeps what a thread has freed, unless it is told to give it back to the system."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
