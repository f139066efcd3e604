"""Reads a call's arguments in the model's markup, and writes them as JSON while they arrive.

Each parser raises EOFError if the text ends too early. None of them validates what it writes.
"""

import json
import re
from collections.abc import Callable, Mapping
from functools import lru_cache

import regex

from truecast.constraints.arguments import OTHER_KEYS, ArgumentType
from truecast.constraints.markup import PYTHON_WORDS, Keywords, Markup, Tags, loosened
from truecast.constraints.source import refuse_constant, unique_members
from truecast.generation.family.syntax import pattern_of
from truecast.generation.output.buffer import Buffer, Parser, Write
from truecast.generation.output.one_line import OneLine
from truecast.protocol.json_lexer import lexer, reopening

Types = Mapping[str, ArgumentType]
OnDoubt = Callable[[str, str, str], None]
"""It gets a key, the JSON that is about to be written for its value, and the JSON of the same text as a string."""

_JSON_WORDS = {python: word for word, python in PYTHON_WORDS.items()}
_BRACES = lexer("[{}]")
_PYTHON_PARTS = lexer(rf"'(?P<single>(?:[^'\\]++|\\.)*+)'?|{'|'.join(_JSON_WORDS)}")
_PLAIN_TEXT = re.compile(r"""[^"'\\]+""")
_WORD_ENDS = tuple(",)]}")
_FORMS = {
    "null": r"(?:null|None)\Z",
    "boolean": r"(?:true|false|True|False)\Z",
    "integer": r"-?(?:0|[1-9][0-9]{0,999})\Z",
    "number": r"-?(?:0|[1-9][0-9]{0,999})(?:\.[0-9]{1,999})?(?:[eE][-+]?[0-9]{1,9})?\Z",
    "array": r"\[",
    "object": r"\{",
}
_WHITESPACE = " \t\r\n"
_UNKNOWN_TYPE = ArgumentType(("string", *_FORMS), is_doubtful=True)
_quoted = json.JSONEncoder(ensure_ascii=False).encode


def read_arguments(source: Buffer, markup: Markup | None, types: Types, write: Write, doubt: OnDoubt) -> Parser[None]:
    if markup is None:
        return _read_json(source, write)
    if isinstance(markup, Tags):
        return _read_tagged(source, markup, types, write, doubt)
    write("{")
    return _read_literals(source, markup, write, ["("])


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


def _read_literals(source: Buffer, keywords: Keywords | None, write: Write, opened: list[str]) -> Parser[None]:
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
            write(_quoted((yield from _bare_key(source, keywords))) + ": ")
        elif character in "[{":
            opened.append(source.read(1))
            write(character)
        elif character in ",:=":
            write(source.read(1).replace("=", ":") + " ")
        else:
            word, after = yield from source.text_until(*_WORD_ENDS)
            source.text, word = after + source.text, word.rstrip(_WHITESPACE)
            write(_JSON_WORDS.get(word, word))
        expects_key = character in "{," and not expects_key and opened[-1] in with_bare_keys


def _bare_key(source: Buffer, keywords: Keywords) -> Parser[str]:
    """Read a key without quotes, and the assignment after it."""
    key, _ = yield from source.text_until(keywords.assignment)
    while found := (yield from source.match(_compiled(rf"({keywords.later_part})\s*{keywords.assignment}"))):
        key += keywords.assignment + found[1]
        source.read(found.end())
    return key.rstrip(_WHITESPACE)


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


def _read_tagged(source: Buffer, tags: Tags, types: Types, write: Write, doubt: OnDoubt) -> Parser[None]:
    write("{")
    before_key, comma, ends = tags.first_key, "", [tags.after_value, tags.closing_tag]
    unwritten, in_a_string = types.keys() - {OTHER_KEYS}, set[str]()
    while found := (yield from source.match(_compiled(pattern_of([loosened(before_key)])))):
        source.read(found.end())
        key, before_value = yield from _tagged_key(source, tags, types)
        if key in in_a_string and key not in unwritten:  # the grammar had not seen it, and asked for it again
            yield from source.text_until(*ends)
            continue
        unwritten.discard(key)
        write(f"{comma}{_quoted(key)}: ")
        if padding := tags.opening(before_value)[1]:
            yield from source.take(padding)
        kinds, is_doubtful = types.get(key) or types.get(OTHER_KEYS) or _UNKNOWN_TYPE
        if tags.before_string != tags.before_other:
            kinds = ("string",) if before_value == tags.before_string else ()
        elif not kinds:  # the reply will not have the key
            kinds = _UNKNOWN_TYPE.kinds
        if "string" not in kinds:
            yield from _read_other_value(source, ends, write)
        elif (yield from source.match(_forms_of(kinds, *ends))):
            text, _ = yield from source.text_until(*ends)
            if (other := _as_json(text)) and is_doubtful:
                doubt(key, other, _quoted(text))
            write(other or _quoted(text))
        elif following := (yield from _read_tagged_string(source, tags, unwritten, write)):
            in_a_string.add(following)
        before_key, comma = tags.next_key, ", "
    if source.has_ended:  # a call has markup after its arguments
        raise EOFError
    write("}")


def _read_tagged_string(source: Buffer, tags: Tags, unwritten: set[str], write: Write) -> Parser[str | None]:
    """If the model forgets the closing tag and goes on to one of the unwritten keys, stop there and return that key."""
    ends, after_key = [tags.after_value, tags.closing_tag, tags.next_key], tags.before_string.rstrip()
    write('"')
    while (end := (yield from source.until(ends, lambda text: write(_quoted(text)[1:-1])))) == tags.next_key:
        head = yield from source.take(*(key + after_key for key in unwritten))
        if head:
            source.text = tags.next_key + head + source.text
            write('"')
            return head.removesuffix(after_key)
        write(_quoted(end)[1:-1])
    if end is None:
        raise EOFError
    write('"')
    return None


def _tagged_key(source: Buffer, tags: Tags, types: Types) -> Parser[tuple[str, str]]:
    """Read a key and the markup after it. Return the key, and which of the two texts before a value that was."""
    string, other = (pattern_of([tags.opening(each)[0]]) for each in (tags.before_string, tags.before_other))
    end = tags.opening(tags.before_string)[0][0]
    known = yield from source.take(*sorted((key + end for key in types if end in key), key=len, reverse=True))
    source.text = end + source.text if known else source.text
    if not (found := (yield from source.match(_compiled(rf"(?s)(.*?)(?:({string})|{other})")))):
        raise EOFError
    source.read(found.end())
    return (known or "")[:-1] + found[1], tags.before_string if found[2] else tags.before_other


def _read_other_value(source: Buffer, ends: list[str], write: Write) -> Parser[None]:
    if (yield from source.peek()) in "[{":
        yield from _read_literals(source, None, write, [])
    word, _ = yield from source.text_until(*ends)
    write(_JSON_WORDS.get(word, word))


def _forms_of(kinds: tuple[str, ...], *ends: str) -> regex.Pattern[str]:
    """A pattern for how the values that are not strings begin."""
    forms = "|".join(_FORMS[each] for each in kinds if each != "string") or "(?!)"
    return _compiled(forms.replace(r"\Z", pattern_of(ends)))


def _as_json(text: str) -> str | None:
    """The JSON for a value that may also be a string, or None if it only begins like something else.

    Python's quotes and words are the only things that it rewrites, so that no character of a string is lost.
    """
    written = _PYTHON_PARTS.sub(_in_json, text)
    try:
        json.loads(written, parse_constant=refuse_constant, object_pairs_hook=unique_members)
    except (ValueError, RecursionError):
        return None
    return OneLine()(written) if text == text.rstrip() else None


def _in_json(found: re.Match[str]) -> str:
    if found["single"] is None:
        return _JSON_WORDS.get(found[0], found[0])
    return '"' + re.sub(r'\\.|"', lambda each: {"\\'": "'", '"': '\\"'}.get(each[0], each[0]), found["single"]) + '"'


@lru_cache(maxsize=256)
def _compiled(pattern: str) -> regex.Pattern[str]:
    return regex.compile(pattern)
