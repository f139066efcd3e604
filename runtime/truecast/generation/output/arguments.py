"""Reads a call's arguments in the model's markup, and writes them as JSON while they arrive.

Each parser raises EOFError if the text ends too early. None of them validates what it writes.
"""

import ast
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

import regex

from truecast.constraints.arguments import OTHER_KEYS
from truecast.constraints.markup import PYTHON_WORDS, Keywords, Markup, Tags
from truecast.constraints.source import refuse_constant
from truecast.generation.output.buffer import Buffer, Parser, Write
from truecast.generation.output.one_line import OneLine
from truecast.protocol.json_lexer import lexer, reopening

Types = Mapping[str, Sequence[str]]

_JSON_WORDS = {python: word for word, python in PYTHON_WORDS.items()}
_BRACES = lexer("[{}]")
_PLAIN_TEXT = re.compile(r"""[^"'\\]+""")
_WORD_ENDS = tuple(",:=)]}")
_FORMS = {
    "null": r"(?:null|None)\Z",
    "boolean": r"(?:true|false|True|False)\Z",
    "integer": r"-?(?:0|[1-9][0-9]{0,999})\Z",
    "number": r"-?(?:0|[1-9][0-9]{0,999})(?:\.[0-9]{1,999})?(?:[eE][-+]?[0-9]{1,9})?\Z",
    "array": r"\[",
    "object": r"\{",
}
_MAX_PYTHON_LENGTH = 8192
_WHITESPACE = " \t\r\n"
_ANY_TYPE = ("string", *_FORMS)
_quoted = json.JSONEncoder(ensure_ascii=False).encode


def read_arguments(source: Buffer, markup: Markup | None, types: Types, write: Write) -> Parser[None]:
    if markup is None:
        return _read_json(source, write)
    if isinstance(markup, Tags):
        return _read_tagged(source, markup, types, write)
    return _read_keywords(source, markup, write)


def _read_json(source: Buffer, write: Write) -> Parser[None]:
    """It finds the end of the object, so that a call's closing text inside a string does not end the call."""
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


def _read_keywords(source: Buffer, markup: Keywords, write: Write) -> Parser[None]:
    write("{")
    yield from _read_literals(source, markup.raw_quote, write, depth=1)


def _read_literals(source: Buffer, raw_quote: str | None, write: Write, depth: int = 0) -> Parser[None]:
    """Read until `depth` open brackets are closed, or one whole array or object if there are none."""
    while True:
        character = yield from source.peek()
        if character in _WHITESPACE:
            source.read(1)
        elif character in "[{":
            depth += 1
            write(source.read(1))
        elif character in ")]}":
            depth -= 1
            write(source.read(1).replace(")", "}"))
            if depth <= 0:
                return
        elif character in ",:=":
            write(source.read(1).replace("=", ":") + " ")
        elif raw_quote and (yield from source.take(raw_quote)):
            yield from _read_raw_string(source, raw_quote, write)
        elif character in "\"'":
            yield from _read_escaped_string(source, write)
        else:
            word, after = yield from source.text_until(*_WORD_ENDS)
            source.text, word = after + source.text, word.rstrip(_WHITESPACE)
            write(_quoted(word) if after in ":=" else _JSON_WORDS.get(word, word))


def _read_raw_string(source: Buffer, end: str, write: Write) -> Parser[None]:
    write('"')
    if not (yield from source.until([end], lambda text: write(_quoted(text)[1:-1]))):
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


def _read_tagged(source: Buffer, tags: Tags, types: Types, write: Write) -> Parser[None]:
    write("{")
    before_key, comma = tags.first_key, ""
    while (yield from source.take(before_key)):
        key, before_value = yield from source.text_until(tags.before_string, tags.before_other)
        write(f"{comma}{_quoted(key)}: ")
        allowed = types.get(key) or types.get(OTHER_KEYS) or _ANY_TYPE
        if tags.before_string != tags.before_other:
            allowed = ["string"] if before_value == tags.before_string else []
        yield from _read_tagged_value(source, tags.after_value, allowed, write)
        before_key, comma = tags.next_key, ", "
    if source.has_ended:  # a call has markup after its arguments
        raise EOFError
    write("}")


def _read_tagged_value(source: Buffer, end: str, allowed: Sequence[str], write: Write) -> Parser[None]:
    if "string" in allowed:
        others = "|".join(_FORMS[each] for each in allowed if each != "string") or "(?!)"
        if not (yield from source.match(regex.compile(others.replace(r"\Z", re.escape(end))))):
            yield from _read_raw_string(source, end, write)
        else:
            text, _ = yield from source.text_until(end)
            write(_as_json(text) or _quoted(text))
        return
    if (yield from source.peek()) in "[{":
        yield from _read_literals(source, None, write)
    word, _ = yield from source.text_until(end)
    write(_JSON_WORDS.get(word, word))


def _as_json(text: str) -> str | None:
    """The JSON for a value that may also be a string, or None if only its beginning looks like something else."""
    if not text.startswith(("[", "{")):
        return _JSON_WORDS.get(text, text)
    with suppress(ValueError, RecursionError):
        json.loads(text, parse_constant=refuse_constant)
        return OneLine()(text)
    if len(text) <= _MAX_PYTHON_LENGTH:
        with suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            return json.dumps(ast.literal_eval(text), ensure_ascii=False, allow_nan=False)
    return None
