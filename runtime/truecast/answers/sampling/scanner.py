"""Finding a delimiter in text that arrives in pieces."""

import re
from collections.abc import Sequence
from typing import NamedTuple


class Scan(NamedTuple):
    before: str
    """Text that is surely not part of a delimiter."""

    delimiter: str | None = None
    after: str = ""


class Scanner:
    def __init__(self, delimiters: Sequence[str]) -> None:
        self._delimiters = tuple(delimiters)
        self._whole = re.compile("|".join(map(re.escape, delimiters)))
        self._initials = re.compile("|".join({re.escape(delimiter[0]) for delimiter in delimiters}))
        self._held = ""

    def feed(self, text: str) -> Scan:
        text, self._held = self._held + text, ""
        if match := self._whole.search(text):
            return Scan(text[: match.start()], match[0], text[match.end() :])
        for initial in self._initials.finditer(text):
            tail = text[initial.start() :]
            if any(delimiter.startswith(tail) for delimiter in self._delimiters):
                self._held = tail
                return Scan(text[: initial.start()])
        return Scan(text)

    def flush(self) -> str:
        """What was held back as the possible start of a delimiter."""
        held, self._held = self._held, ""
        return held
