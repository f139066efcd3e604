"""Turns the JSON that a model writes into its plain form, as the text arrives.

Undeclared members are dropped, a number loses its quotation marks, an integer its exponent and its `.0`, and `\\u0026`
becomes `&`.
"""

import json
import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal

from truecast.constraints.markup import PYTHON_WORDS
from truecast.constraints.schema.nodes import child_pointer
from truecast.constraints.shapes import Notation, Shape, Shapes
from truecast.generation.output.misspellings import meant_key

# A string ends at its quote, or before an escape that is not complete yet.
_STRING = r'"(?:[^"\\]++|\\[^u]|\\u[^"]{4})*+'
_LEXEME = re.compile(
    rf'(?P<string>{_STRING}(?P<closed>")?)|(?P<gap>[ \t\r\n,]++)|[\[\]{{}}:]|(?P<word>[^ \t\r\n,\[\]{{}}:"]++)'
)
_ESCAPE = re.compile(r"\\(?:u00([2-6][0-9a-fA-F]|7[0-9a-eA-E])|.)", re.DOTALL)
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")
_WORDS = {each: word for word, in_python in PYTHON_WORDS.items() for each in (word, in_python)}
_LONGEST_DECIMAL = 21  # digits; JavaScript also switches to an exponent here


@dataclass(slots=True)
class _Container:
    shape: Shape
    is_object: bool
    step: str | int = 0
    """The key or the index of the entry that is being read."""

    gap: str | None = None
    """Between an object's members, the text that waits until it is known whether the next one stays."""

    first_gap: str | None = None
    keys: dict[str, str | None] = field(default_factory=dict)
    """The keys that the plain form has so far, each with the pointer of the misspelt key that it replaces, if any."""

    @property
    def is_in_corrected(self) -> bool:
        return isinstance(self.step, str) and self.keys.get(self.step) is not None


class PlainJson:
    def __init__(self, shapes: Shapes, corrects: Callable[[str], bool] = lambda _: False) -> None:
        """`corrects` says, by its pointer, whether a misspelt key is corrected. If not, it is dropped."""
        self.dropped: dict[str, None] = {}
        self.corrected: dict[str, str] = {}
        """The pointers of keys as they were written, and as they are now. An outer key comes before those in it."""

        self.misspelt: list[str] = []
        self.superseded: set[str] = set()
        """The corrected keys for which the model later wrote the right key too, with a value other than null."""

        self.certain_length: int | None = None
        """How much text there was before the first misspelt key. The rest depends on `corrects`."""

        self._shapes = shapes
        self._corrects = corrects
        self._containers: list[_Container] = []
        self._next = shapes.at(0)
        self._parts: list[str] = []
        self._length = 0
        self._unread = ""
        self._is_in_string = False
        self._dropping_at: int | None = None
        self._repeated: str | None = None

    def feed(self, text: str, *, is_last: bool = False) -> str:
        text, self._unread = self._unread + text, ""
        for found in _LEXEME.finditer(text):
            container = self._containers[-1] if self._containers else None
            if found["string"] and not found["closed"]:
                self._open_string(found[0], text[found.end() :], container, is_last)
                break
            if found["word"] and found.end() == len(text) and not is_last:
                self._unread = found[0]
            elif container and container.gap is not None:
                self._between_members(found, container)
            else:
                self._in_value(found, container)
        if is_last and self._containers and self._containers[-1].keys:
            self._write(self._containers[-1].gap or "")
        plain = "".join(self._parts)
        self._length += len(plain)
        self._parts.clear()
        return plain

    def _write(self, text: str) -> None:
        if self._dropping_at is None:
            self._parts.append(text)

    def _open_string(self, text: str, escape: str, container: _Container | None, is_last: bool) -> None:
        if self._next.unquotes and (not container or container.gap is None):
            self._write(text[1:] + escape if is_last else "")
            self._unread = text + escape
        elif not container or container.gap is None:
            self._write(_unescaped(text[self._is_in_string :]) + (escape if is_last else ""))
            self._unread, self._is_in_string = '"' + escape, True
        elif not is_last:
            self._unread = text + escape
        elif not container.shape.drops_other_keys or any(key.startswith(text[1:]) for key in container.shape.members):
            self._begin_member(container, text + escape)

    def _between_members(self, found: re.Match[str], container: _Container) -> None:
        assert container.gap is not None
        if found["gap"]:
            container.gap += found[0]
        elif found["string"]:
            self._read_key(found[0], container)
        else:
            self._write(container.gap + found[0])
            self._containers.pop()
            self._end_value()

    def _in_value(self, found: re.Match[str], container: _Container | None) -> None:
        lexeme = found[0]
        if found["gap"] or lexeme == ":":
            self._write(lexeme)
            if container and "," in lexeme and isinstance(container.step, int):
                container.step += 1
                self._next = self._shapes.at(container.shape.item(container.step))
            return
        if self._repeated and lexeme != "null":
            self.superseded.add(self._repeated)
        self._repeated = None
        if lexeme in ("{", "["):
            self._write(lexeme)
            self._containers.append(_Container(self._next, lexeme == "{", gap="" if lexeme == "{" else None))
            self._next = self._shapes.at(self._next.item(0))
            return
        if found["string"] and self._next.unquotes and (word := _as_word(lexeme[1:-1])):
            self._write(_in_notation(word, self._next.notation))
        elif found["string"]:
            self._write(_unescaped(lexeme[self._is_in_string :]))
            self._is_in_string = False
        elif found["word"]:
            self._write(_in_notation(lexeme, self._next.notation))
        else:
            self._write(lexeme)
            del self._containers[-1:]
        self._end_value()

    def _end_value(self) -> None:
        if self._containers and self._containers[-1].is_object:
            self._containers[-1].gap = ""
        if self._dropping_at == len(self._containers):
            self._dropping_at = None

    def _read_key(self, lexeme: str, container: _Container) -> None:
        shape, key = container.shape, _decoded(lexeme)
        container.step, replaces = key, None
        if container.first_gap is None:
            container.first_gap = container.gap
        if shape.drops_other_keys and key not in shape.members:
            replaces = self._pointer()
            if (meant := self._correction(key, replaces, container)) is None:
                self.dropped[replaces] = None
                return self._drop_member(container)
            container.step = key = meant
            lexeme, self.corrected[replaces] = json.dumps(key, ensure_ascii=False), self._pointer()
        elif container.keys.get(key):
            self._repeated = container.keys[key]
            return self._drop_member(container)
        self._begin_member(container, _unescaped(lexeme))
        container.keys[key], self._next = replaces, self._shapes.at(shape.member(key))
        return None

    def _correction(self, key: str, pointer: str, container: _Container) -> str | None:
        meant = meant_key(key, container.shape.members)
        if meant is None or meant in container.keys:
            return None
        # The grammar will make the model write any other key again, unless this is within a misspelt key's value.
        if meant not in container.shape.omissible and not any(each.is_in_corrected for each in self._containers[:-1]):
            return None
        self.misspelt.append(pointer)
        if self.certain_length is None:
            self.certain_length = self._length + sum(map(len, self._parts))
        return meant if self._corrects(pointer) else None

    def _begin_member(self, container: _Container, key: str) -> None:
        gap = container.gap if container.keys or container.first_gap is None else container.first_gap
        self._write((gap or "") + key)
        container.gap = None

    def _drop_member(self, container: _Container) -> None:
        container.gap, self._next, self._dropping_at = None, self._shapes.at(None), len(self._containers)

    def _pointer(self) -> str:
        return "".join(child_pointer("", each.step) for each in self._containers)


def _decoded(string: str) -> str:
    with suppress(ValueError):  # arguments in a markup that the grammar does not hold may be any text
        return str(json.loads(string)) if "\\" in string else string[1:-1]
    return string


def _unescaped(text: str) -> str:
    if "\\u00" not in text:
        return text
    return _ESCAPE.sub(lambda found: json.dumps(chr(int(found[1], 16)))[1:-1] if found[1] else found[0], text)


def _as_word(text: str) -> str | None:
    """None for any other string, which only a misspelt key can have brought here."""
    return text if _NUMBER.fullmatch(text) else _WORDS.get(text)


def _in_notation(word: str, notation: Notation) -> str:
    if notation == "as written" or word.isdigit() or not word[-1].isdigit():
        return word
    with suppress(ArithmeticError):
        number = Decimal(word)
        # One that overflows a double stays as it is, for the validator to refuse.
        if notation == "integer" and math.isfinite(number) and number == int(number):
            return str(int(number))
        if abs(number.adjusted()) < _LONGEST_DECIMAL:
            return format(number, "f")
    return word
