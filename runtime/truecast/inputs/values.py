"""The values in a table or an answer, and their text. A number keeps its spelling, since 1.10 may be a version."""

import json
import re
from typing import Any, Self

from truecast.constraints.source import refuse_constant, unique_members

# Nothing visible, or what a spreadsheet shows where a formula has no result.
_BLANK = re.compile(r"[\s\0\u200b-\u200f\u2060\ufeff]*|#(N/A|NAME\?|NULL!|NUM!|REF!|VALUE!|DIV/0!)")


class SpelledNumber(float):
    spelling: str

    def __new__(cls, spelling: str) -> Self:
        number = super().__new__(cls, spelling)
        number.spelling = spelling
        return number

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self.spelling,)


_DECODER = json.JSONDecoder(parse_float=SpelledNumber, parse_constant=refuse_constant, object_pairs_hook=unique_members)


def parse_json(text: str) -> Any:
    """Raises ValueError or RecursionError."""
    return _DECODER.decode(text)


def as_text(value: Any) -> str:
    """A string as it is, nothing for null, and JSON for the rest."""
    return value if isinstance(value, str) else "" if value is None else _as_json(value)


def _as_json(value: Any) -> str:
    if isinstance(value, SpelledNumber):
        return value.spelling
    if isinstance(value, list):
        return f"[{', '.join(map(_as_json, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_as_json(key)}: {_as_json(inner)}" for key, inner in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)


def is_blank(value: Any) -> bool:
    return value in (None, [], {}) or (isinstance(value, str) and _BLANK.fullmatch(value) is not None)
