"""Reads a call's arguments that are between tags, and writes them as JSON while they arrive.

A string has no quotes there, so the schema tells the type of a value. Models also forget closing tags.
"""

import json
import math
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from truecast.constraints.arguments import OTHER_KEYS, ArgumentType
from truecast.constraints.markup import Tags, loosened
from truecast.constraints.source import refuse_constant, unique_members
from truecast.generation.family.syntax import pattern_of
from truecast.generation.output.arguments import JSON_WORDS, escaped, quoted, read_literals
from truecast.generation.output.buffer import Buffer, Parser, Write, compiled
from truecast.generation.output.one_line import OneLine
from truecast.protocol.json_lexer import lexer

Types = Mapping[str, ArgumentType]
OnDoubt = Callable[[str, str, str], None]
"""It gets a key, the JSON that is about to be written for its value, and the JSON of the same text as a string."""

_PYTHON_PARTS = lexer(rf"'(?P<single>(?:[^'\\]++|\\.)*+)'?|{'|'.join(JSON_WORDS)}")
# How each type but a string begins. \Z stands for the closing tag.
_FORMS = {
    "null": r"(?:null|None)\Z",
    "boolean": r"(?:true|false|True|False)\Z",
    "integer": r"-?(?:0|[1-9][0-9]{0,999})\Z",
    "number": r"-?(?:0|[1-9][0-9]{0,999})(?:\.[0-9]{1,999})?(?:[eE][-+]?[0-9]{1,9})?\Z",
    "array": r"\[",
    "object": r"\{",
}
_UNKNOWN_TYPE = ArgumentType(("string", *_FORMS), is_doubtful=True)


class CallEnd(NamedTuple):
    """How to tell that a call has ended within a string that the model did not close."""

    cue: str
    """The first tag after a call's arguments."""

    comes_next: Callable[[], Parser[bool]]
    """Whether the unread text, which begins with the cue, ends the call. It reads nothing."""


class TaggedArguments:
    def __init__(
        self, source: Buffer, tags: Tags, types: Types, call_end: CallEnd | None, write: Write, doubt: OnDoubt
    ) -> None:
        self._source = source
        self._tags = tags
        self._types = types
        self._call_end = call_end
        self._write = write
        self._doubt = doubt
        self._ends = (tags.after_value, tags.closing_tag)
        self._unwritten = types.keys() - {OTHER_KEYS}
        self._unseen: set[str] = set()
        """The keys after a string that was not closed. The grammar took them for more of it, and may ask again."""

        self._is_closed = False

    def read(self) -> Parser[None]:
        """Raises EOFError if the text ends too early."""
        source, before_key, comma = self._source, self._tags.first_key, ""
        self._write("{")
        while found := (yield from source.match(compiled(pattern_of([loosened(before_key)])))):
            source.read(found.end())
            key, before_value = yield from self._read_key()
            if key in self._unseen and key not in self._unwritten:
                yield from source.text_until(*self._ends)
                continue
            self._unwritten.discard(key)
            self._write(f"{comma}{quoted(key)}: ")
            yield from self._read_value(key, before_value)
            before_key, comma = self._tags.next_key, ", "
        if source.has_ended and not self._is_closed:  # a call has markup after its arguments
            raise EOFError
        self._write("}")

    def _read_key(self) -> Parser[tuple[str, str]]:
        """Read a key and the markup after it. Return the key, and which of the two texts before a value that was."""
        source, tags = self._source, self._tags
        string, other = (tags.opening(each)[0] for each in (tags.before_string, tags.before_other))
        markup, key = compiled(rf"({pattern_of([string])})|{pattern_of([other])}"), ""
        # A key that the schema names may hold the character that ends any other.
        named = sorted((each + string[0] for each in self._types if string[0] in each), key=len, reverse=True)
        if taken := (yield from source.take(*named)):
            key, source.text = taken[:-1], taken[-1] + source.text
        while not (found := (yield from source.match(markup))):
            key += source.read(1)
            text, end = yield from source.text_until(string[0], other[0])
            key, source.text = key + text, end + source.text
        source.read(found.end())
        return key, tags.before_string if found[1] else tags.before_other

    def _read_value(self, key: str, before_value: str) -> Parser[None]:
        source, tags = self._source, self._tags
        if padding := tags.opening(before_value)[1]:
            yield from source.take(padding)
        kinds, is_doubtful = self._types.get(key) or self._types.get(OTHER_KEYS) or _UNKNOWN_TYPE
        if tags.shows_strings:
            kinds = ("string",) if before_value == tags.before_string else ()
        elif not kinds:  # the key is undeclared, and will be dropped
            kinds = _UNKNOWN_TYPE.kinds
        forms = "|".join(_FORMS[each] for each in kinds if each != "string").replace(r"\Z", pattern_of(self._ends))
        if "string" not in kinds:
            yield from self._read_other_value()
        elif forms and (yield from source.match(compiled(forms))):
            text, _ = yield from source.text_until(*self._ends)
            if (other := _as_json(text)) and is_doubtful:
                self._doubt(key, other, quoted(text))
            self._write(other or quoted(text))
        else:
            yield from self._read_string()

    def _read_other_value(self) -> Parser[None]:
        if (yield from self._source.peek()) in "[{":
            yield from read_literals(self._source, None, self._write, [])
        word, _ = yield from self._source.text_until(*self._ends)
        self._write(JSON_WORDS.get(word, word))

    def _read_string(self) -> Parser[None]:
        """Without its closing tag, it ends before a key that the call still lacks, or with the call."""
        source, write = self._source, self._write
        delimiters = [*self._ends, self._tags.next_key, *([self._call_end.cue] if self._call_end else [])]
        write('"')
        while (found := (yield from source.until(delimiters, lambda text: write(escaped(text))))) not in self._ends:
            if found is None:
                raise EOFError
            source.text = found + source.text
            if (yield from self._ends_string(found)):
                break
            write(escaped(source.read(len(found))))
        write('"')

    def _ends_string(self, cue: str) -> Parser[bool]:
        tags = self._tags
        if self._call_end and cue != tags.next_key:
            self._is_closed = yield from self._call_end.comes_next()
            return self._is_closed
        markups = {tags.before_string.rstrip(), tags.before_other.rstrip()}
        keys = {cue + key + markup: key for key in self._unwritten for markup in markups}
        if head := (yield from self._source.take(*keys)):
            self._source.text = head + self._source.text
            self._unseen.add(keys[head])
        return bool(head)


def _as_json(text: str) -> str | None:
    """The JSON for a value that may also be a string, or None if it only begins like something else.

    Python's quotes and words are the only things that it rewrites, so that no character of a string is lost.
    """
    written = _PYTHON_PARTS.sub(_in_json, text)
    try:
        json.loads(written, parse_float=_finite, parse_constant=refuse_constant, object_pairs_hook=unique_members)
    except (ValueError, RecursionError):
        return None
    return OneLine()(written) if text == text.rstrip() else None


def _finite(number: str) -> None:
    """A commit such as 12e4567 only looks like a number."""
    if math.isinf(float(number)):
        raise ValueError(number)


def _in_json(found: re.Match[str]) -> str:
    if found["single"] is None:
        return JSON_WORDS.get(found[0], found[0])
    return '"' + re.sub(r'\\.|"', lambda each: {"\\'": "'", '"': '\\"'}.get(each[0], each[0]), found["single"]) + '"'
