"""Reads and parses a request's body within its limits. A pod and the proxies before it thus accept the same bodies."""

import asyncio
import itertools
import re
from collections.abc import AsyncIterable, Callable
from typing import Any

import pydantic_core

from truecast.protocol import http
from truecast.protocol.errors import BodyTooLargeError, RequestError
from truecast.protocol.json_lexer import lexer

TOO_MANY_OBJECTS = f"has more than {http.MAX_JSON_OBJECTS:,} JSON strings, keys, arrays and objects"

_ESCAPE = re.compile(rb"(?i)(?:\\\\)++|\\ud[89ab]..\\ud[c-f]..|(?P<half>\\ud[89a-f][0-9a-f]{2})")
_CONVERSATION = {"messages", "system", "input", "instructions", "prompt", "tools", "functions", "metadata", "user"}
_OBJECTS = lexer(r"[\[{]")


async def read_body(parts: AsyncIterable[bytes], declared_size: int, reserve: Callable[[int], None]) -> bytearray:
    """`reserve` is given the size of each part before that is kept, and may refuse it. Raises RequestError."""
    http.check_body_size(declared_size)
    body = bytearray()
    try:
        async with asyncio.timeout(http.BODY_SECONDS):
            async for part in parts:
                http.check_body_size(len(body) + len(part))
                reserve(len(part))
                body += part
    except TimeoutError:
        raise http.slow_body() from None
    return body


def parse_body(body: bytes | bytearray) -> dict[str, Any]:
    """The body's JSON object. Above INLINE_BODY_BYTES, call it from a thread. Raises RequestError."""
    if len(body) > http.MAX_BODY_SEPARATORS and sum(map(body.count, b",[{")) > http.MAX_BODY_SEPARATORS:
        raise BodyTooLargeError(f"the body has more than {http.MAX_BODY_SEPARATORS:,} commas and opening brackets")
    if len(body) > http.MAX_JSON_OBJECTS and has_too_many_objects(body.decode("latin-1")):
        raise BodyTooLargeError(f"the body {TOO_MANY_OBJECTS}")
    body = body.removeprefix(b"\xef\xbb\xbf")
    try:
        document = pydantic_core.from_json(body, allow_inf_nan=False)
    except ValueError as error:
        document = _with_half_characters_replaced(body, f"the body is not JSON: {error}")
    if not isinstance(document, dict):
        raise RequestError("the body must be a JSON object")
    return document


def has_too_many_objects(text: str) -> bool:
    most = http.MAX_JSON_OBJECTS
    if len(text) <= most or sum(map(text.count, '"[{')) <= most:
        return False
    # A loop in Python lets other threads run between the matches.
    return sum(1 for _ in itertools.islice(_OBJECTS.finditer(text), most + 1)) > most


def _with_half_characters_replaced(body: bytes | bytearray, refusal: str) -> object:
    """JavaScript leaves half of a surrogate pair where it cuts a string, and sends it again with every later turn.

    Only in the conversation and the tools is it replaced. Anywhere else that would change what was asked for.
    """

    def parsed(replacement: bytes) -> Any:
        replaced = _ESCAPE.sub(lambda found: replacement if found["half"] else found[0], body)
        return pydantic_core.from_json(replaced, allow_inf_nan=False)

    try:
        first, second = parsed(rb"\ufffd"), parsed(b"?")
    except ValueError:
        raise RequestError(refusal) from None
    for name in first if isinstance(first, dict) else ():
        if name not in _CONVERSATION and first[name] != second.get(name):
            raise RequestError(f"{name[:64]}: its JSON has half of a surrogate pair, which is no character", name[:64])
    return first
