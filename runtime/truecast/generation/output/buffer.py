"""Text that arrives in pieces, for parsers that are generators. A parser yields whenever it needs more text."""

import re
from collections.abc import Callable, Generator, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeVar

import regex

_Result = TypeVar("_Result")
Parser = Generator[None, None, _Result]
Write = Callable[[str], None]


class Scan(NamedTuple):
    before: str
    """Text that is surely not part of a delimiter."""

    delimiter: str | None = None
    after: str = ""


class Scanner:
    def __init__(self, delimiters: Sequence[str]) -> None:
        self._delimiters = tuple(delimiters)
        self._whole = re.compile("|".join(map(re.escape, delimiters)) or "(?!)")
        self._initials = re.compile("|".join({re.escape(delimiter[0]) for delimiter in delimiters}) or "(?!)")
        self._longest = max(map(len, delimiters), default=0)
        self._held = ""

    def feed(self, text: str) -> Scan:
        text, self._held = self._held + text, ""
        if match := self._whole.search(text):
            return Scan(text[: match.start()], match[0], text[match.end() :])
        for initial in self._initials.finditer(text, max(len(text) - self._longest, 0)):
            tail = text[initial.start() :]
            if any(delimiter.startswith(tail) for delimiter in self._delimiters):
                self._held = tail
                return Scan(text[: initial.start()])
        return Scan(text)

    def flush(self) -> str:
        """Return the text that was held back because it could be the start of a delimiter."""
        held, self._held = self._held, ""
        return held


class Buffer:
    def __init__(self, text: str = "", *, has_ended: bool = False) -> None:
        self.text = text
        """What has arrived and has not been read."""
        self.has_ended = has_ended

    def peek(self) -> Parser[str]:
        """Return the next character. Raises EOFError."""
        while not self.text:
            if self.has_ended:
                raise EOFError
            yield
        return self.text[0]

    def read(self, count: int | None = None) -> str:
        """Read this many of the characters that have arrived, or all of them."""
        taken = self.text[:count]
        self.text = self.text[len(taken) :]
        return taken

    def take(self, *texts: str) -> Parser[str | None]:
        """Read one of the texts if it comes next."""
        while not (found := next(filter(self.text.startswith, texts), None)):
            if self.has_ended or not any(text.startswith(self.text) for text in texts):
                return None
            yield
        return self.read(len(found))

    def match(self, pattern: regex.Pattern[str]) -> Parser[regex.Match[str] | None]:
        """Wait until it is certain whether the pattern matches what comes next. Nothing is read."""
        while (found := pattern.match(self.text, partial=not self.has_ended)) and found.partial:
            yield
        return found

    def until(self, delimiters: Sequence[str], write: Write) -> Parser[str | None]:
        """Pass the text before the first delimiter to `write`. Read and return that delimiter, or None at the end."""
        scanner = Scanner(delimiters)
        while True:
            before, delimiter, self.text = scanner.feed(self.text)
            write(before + scanner.flush() if self.has_ended else before)
            if delimiter or self.has_ended:
                return delimiter
            yield

    def text_until(self, *delimiters: str) -> Parser[tuple[str, str]]:
        """Read and return the text before the first delimiter, and that delimiter. Raises EOFError."""
        pieces: list[str] = []
        if (delimiter := (yield from self.until(delimiters, pieces.append))) is None:
            raise EOFError
        return "".join(pieces), delimiter


@lru_cache(maxsize=256)
def compiled(pattern: str) -> regex.Pattern[str]:
    """A pattern for `Buffer.match`."""
    return regex.compile(pattern)


def drop_leading(prefix: str, text: str) -> tuple[str, str]:
    """Drop as much of `prefix` as the text starts with. Return what the next piece may lose, and the rest of this."""
    while prefix and text:
        prefix, text = (prefix[1:], text[1:]) if text[0] == prefix[0] else ("", text)
    return prefix, text
