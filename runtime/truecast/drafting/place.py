"""Where an answer stands in its JSON, if it is in any. Guesses depend on that, and nothing else does."""

import re
from typing import Any

PROSE, BETWEEN, KEY, STRING, NUMBER = range(5)
SPAN_BYTES = 96
_MAX_DEPTH = 32

Place = tuple[int, bytes, bytes, Any]
"""The mode, the latest key, the text since the mode began, and the innermost open bracket.

A bracket is its byte, the key before it, the bracket around it, the bytes of the innermost three, and the line break
and indent before its latest member. These are plain tuples because one is made for every token.
"""

START: Place = (PROSE, b"", b"", None)

_QUOTE, _BACKSLASH, _COLON, _BRACE, _NEWLINE = b'"\\:{\n'
_MAY_END = {
    PROSE: re.compile(rb"[{\[]").search,
    BETWEEN: re.compile(rb'["{}\[\]0-9]').search,
    KEY: re.compile(rb'"').search,
    STRING: re.compile(rb'"').search,
    NUMBER: re.compile(rb"[^0-9.]").search,
}


def after(place: Place, text: bytes) -> Place:
    mode, key, span, brackets = place
    if not _MAY_END[mode](text):
        return mode, key, (span + text)[-SPAN_BYTES:], brackets
    for byte in text:
        if mode in (KEY, STRING):
            if byte == _QUOTE and not (span and span[-1] == _BACKSLASH):
                mode, key, span = BETWEEN, span if mode == KEY else key, b""
        elif byte in b"{[":
            outer = brackets if _depth(brackets) < _MAX_DEPTH else None
            nesting, indent = (outer[3][-2:], outer[4]) if outer else (b"", b"")
            mode, span, brackets = BETWEEN, b"", (byte, key, outer, nesting + _BYTES[byte], indent)
        elif mode == PROSE:
            pass
        elif byte in b"}]":
            _, key, brackets, _, _ = brackets
            mode, span = BETWEEN if brackets else PROSE, b""
        elif byte == _QUOTE:
            if _NEWLINE in span:
                brackets = (*brackets[:4], span[span.rfind(_NEWLINE) :])
            mode, span = KEY if brackets[0] == _BRACE and _COLON not in span.rpartition(b",")[2] else STRING, b""
            continue
        elif (mode == NUMBER) != (byte in b"0123456789."):
            mode, span = BETWEEN if mode == NUMBER else NUMBER, b""
        span += _BYTES[byte]
    return mode, key, span[-SPAN_BYTES:], brackets


def _depth(brackets: Any) -> int:
    return 1 + _depth(brackets[2]) if brackets else 0


_BYTES = [bytes([byte]) for byte in range(256)]
