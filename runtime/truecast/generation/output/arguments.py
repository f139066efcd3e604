"""Reads a call's arguments that are JSON or literals, and writes them as JSON while they arrive.

Each parser raises EOFError if the text ends too early. None of them validates what it writes.
"""

import json
import re

from truecast.constraints.markup import PYTHON_WORDS, Keywords
from truecast.generation.output.buffer import Buffer, Parser, Write, compiled
from truecast.protocol.json_lexer import lexer, reopening

JSON_WORDS = {python: word for word, python in PYTHON_WORDS.items()}
quoted = json.JSONEncoder(ensure_ascii=False).encode

_BRACES = lexer("[{}]")
_PLAIN_TEXT = re.compile(r"""[^"'\\]+""")
_WORD_ENDS = tuple(",)]}")
_WHITESPACE = " \t\r\n"


def escaped(text: str) -> str:
    """The text as a part of a JSON string."""
    return quoted(text)[1:-1]


def read_keywords(source: Buffer, keywords: Keywords, write: Write) -> Parser[None]:
    write("{")
    return read_literals(source, keywords, write, ["("])


def read_json(source: Buffer, write: Write) -> Parser[None]:
    """Read one object. It counts braces, since a string may hold the text that closes the call."""
    depth, context = 0, ""
    while True:
        yield from source.peek()
        text = context + source.text
        for found in _BRACES.finditer(text):
            if not found["string"]:
                depth += 1 if found[0] == "{" else -1
                if not depth:
                    write(source.read(found.end() - len(context)))
                    return
        context = reopening(text)
        write(source.read())


def read_literals(source: Buffer, keywords: Keywords | None, write: Write, opened: list[str]) -> Parser[None]:
    """Read until the `opened` brackets are closed, or one whole array or object if there are none."""
    raw_quote, expects_key = keywords and keywords.raw_quote, bool(opened)
    with_bare_keys = "({" if raw_quote else "("
    while True:
        character = yield from source.peek()
        if character in _WHITESPACE:
            source.read(1)
            continue
        if character in (keywords.closing if keywords and expects_key else ")]}"):
            opened.pop()
            write(source.read(1).replace(")", "}"))
            if not opened:
                return
        elif raw_quote and (yield from source.take(raw_quote)):
            yield from _read_raw_string(source, raw_quote, write)
        elif character in "\"'":
            yield from _read_escaped_string(source, write)
        elif keywords and expects_key:
            write(quoted((yield from _bare_key(source, keywords))) + ": ")
        elif character in "[{":
            opened.append(source.read(1))
            write(character)
        elif character in ",:=":
            write(source.read(1).replace("=", ":") + " ")
        else:
            word, after = yield from source.text_until(*_WORD_ENDS)
            source.text, word = after + source.text, word.rstrip(_WHITESPACE)
            write(JSON_WORDS.get(word, word))
        expects_key = character in "{," and not expects_key and opened[-1] in with_bare_keys


def _bare_key(source: Buffer, keywords: Keywords) -> Parser[str]:
    """Read a key without quotes, and the assignment after it."""
    key, _ = yield from source.text_until(keywords.assignment)
    while found := (yield from source.match(compiled(rf"({keywords.later_part})\s*{keywords.assignment}"))):
        key += keywords.assignment + found[1]
        source.read(found.end())
    return key.rstrip(_WHITESPACE)


def _read_raw_string(source: Buffer, end: str, write: Write) -> Parser[None]:
    write('"')
    if not (yield from source.until([end], lambda text: write(escaped(text)))):
        raise EOFError
    write('"')


def _read_escaped_string(source: Buffer, write: Write) -> Parser[None]:
    quote = source.read(1)
    write('"')
    while (character := (yield from source.peek())) != quote:
        if plain := _PLAIN_TEXT.match(source.text):
            write(source.read(plain.end()))
        elif source.read(1) == "\\":
            yield from source.peek()
            write(("\\" + source.read(1)).replace("\\'", "'"))
        else:
            write(character.replace('"', '\\"'))
    source.read(1)
    write('"')
