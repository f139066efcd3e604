"""The names in a table of answers, which `batch` writes and `eval` reads once a person has corrected it."""

import re
from collections.abc import Sequence
from pathlib import Path

FILE = "file"
"""A document's path within its folder."""

PAGE = "page"
ROW_ID = "row_id"
"""What ties a list's items to their row, where the input has no id of its own."""

ITEM = "item"
"""An item's place in its list, from 1. In a list within a list, it is such as 2/1."""

ANSWER = "answer"
"""An answer that is not an object."""

REVIEW = "needs_review"
MAIN_SHEET = "answers"

_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20])")
_SIGNED_NUMBER = re.compile(r"[+-][0-9][0-9.,]*")


def field_name(keys: Sequence[str]) -> str:
    """The column of a field, such as address.city, or the sheet of a list."""
    return ".".join(keys) if keys else ANSWER


def input_name(column: str) -> str:
    """The name of an input's column that a field has taken."""
    return f"input.{column}"


def sheet_name(keys: Sequence[str]) -> str:
    """A list's name as that of a sheet or a file. Of Excel's 31 characters, it leaves three for a number."""
    return re.sub(r"[^\w .-]", "_", field_name(keys))[-28:].strip() or "_"


def list_file(table: Path, sheet: str) -> Path:
    """The file that stands for a sheet of a CSV table: the list `lines` of out.csv is in out.lines.csv."""
    return table.with_name(f"{table.stem}.{sheet}{table.suffix}")


def guarded(text: str) -> str:
    """The CSV cell for a text, with an apostrophe in front if a spreadsheet would run it as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text) else text


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
