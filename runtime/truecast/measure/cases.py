"""Reading an evaluation set, written as JSON Lines, indented JSON objects, a JSON array or YAML."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import Field

from truecast.constraints.source import refuse_constant
from truecast.inputs.content import Content
from truecast.measure.records import Record, read_record
from truecast.spec.documents import DocumentError, parse_document, parse_documents, read_text

# Concatenating files leaves byte-order marks between their lines.
_BETWEEN_VALUES = re.compile(r"[\s\ufeff]*")


class Case(Record):
    prompt: str = Field(min_length=1)
    expected: dict[str, Any] = Field(default_factory=dict)
    """The right values of some or all of the answer's fields."""

    system: str | None = None
    id: str | int | None = None

    @property
    def content(self) -> Content:
        """The content of the user's message."""
        return self.prompt


def read_cases(path: Path) -> list[tuple[str, Case]]:
    """Each case with its location in the file, for error messages."""
    text = read_text(path)
    try:
        documents = list(_json_values(text) if text.lstrip().startswith(("{", "[")) else _yaml_values(text))
    except DocumentError as error:
        raise DocumentError(f"{path}, {error}") from None
    located = [(f"{path}, {place}", item) for where, document in documents for place, item in _items(where, document)]
    if not located:
        raise DocumentError(f'{path} holds no case; write a line {{"prompt": ..., "expected": ...}} for each')
    return [(place, read_record(Case, item, place)) for place, item in located]


def _json_values(text: str) -> Iterator[tuple[str, Any]]:
    decoder, end, line = json.JSONDecoder(parse_constant=refuse_constant), 0, 1
    while (start := _next_value(text, end)) < len(text):
        line += text.count("\n", end, start)
        try:
            value, end = decoder.raw_decode(text, start)
            _check_strictly(text, start, end)
        except json.JSONDecodeError as error:
            within = "" if error.lineno == line else f", in the value that starts on line {line}"
            raise DocumentError(f"line {error.lineno}, column {error.colno}: {error.msg}{within}") from None
        except DocumentError:
            raise
        except (ValueError, RecursionError) as error:
            raise DocumentError(f"line {line}: {error}") from None
        yield f"line {line}", value
        line += text.count("\n", start, end)


def _check_strictly(text: str, start: int, end: int) -> None:
    """Reject what Python's JSON decoder accepts but a strict parser does not, such as a duplicate key."""
    try:
        parse_document(text[start:end])
    except DocumentError:
        parse_document("\n" * text.count("\n", 0, start) + text[start:end])  # fails again, with the file's line numbers
        raise


def _next_value(text: str, position: int) -> int:
    gap = _BETWEEN_VALUES.match(text, position)
    return gap.end() if gap else position


def _yaml_values(text: str) -> Iterator[tuple[str, Any]]:
    return ((f"document {number}", document) for number, document in enumerate(parse_documents(text), 1))


def _items(place: str, document: Any) -> list[tuple[str, Any]]:
    if isinstance(document, list):
        return [(f"{place}, item {number}", item) for number, item in enumerate(document, 1)]
    return [(place, document)]
