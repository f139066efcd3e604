"""Writes the sheets as an Excel workbook, one row at a time. Text is never taken for a formula, a number or a date."""

import functools
import itertools
import re
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

from truecast.batch.table.files import Drafts
from truecast.batch.table.sheets import Sheet
from truecast.inputs.values import as_text
from truecast.spec.documents import DocumentError

# Excel's limits
MAX_ROWS = 1_048_576
MAX_COLUMNS = 16_384
MAX_CHARACTERS = 32_767
MAX_DIGITS = 15

COLUMN_WIDTH = 18
REVIEW_WIDTH = 60

_PLAIN_NUMBER = re.compile(r"-?([0-9]+)(?:\.([0-9]+))?")
_CUT = "too long for a cell"


def write(path: Path, drafts: Drafts, sheets: Sequence[Sheet], rows: Iterable[tuple[Sheet, list[Any]]]) -> None:
    """Raises DocumentError."""
    try:
        _write_book(drafts.of(path), sheets, rows)
    except FileCreateError as error:
        raise DocumentError(f"cannot write {path}: {error}") from None


def _write_book(path: Path, sheets: Sequence[Sheet], rows: Iterable[tuple[Sheet, list[Any]]]) -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        path.open("wb") as file,
        xlsxwriter.Workbook(file, {"constant_memory": True, "tmpdir": folder, "use_zip64": True}) as book,
    ):
        style = functools.cache(lambda **properties: book.add_format(properties))
        writers = {sheet: _SheetWriter(book.add_worksheet(sheet.name), sheet.header, style) for sheet in sheets}
        for sheet, cells in rows:
            writers[sheet].add(cells)
        for writer in writers.values():
            writer.finish()


class _SheetWriter:
    def __init__(self, sheet: Any, header: list[str], style: Any) -> None:
        self._sheet, self._header, self._style = sheet, header, style
        self._row = 0
        sheet.set_column(0, len(header) - 1, COLUMN_WIDTH)
        sheet.set_column(len(header) - 1, len(header) - 1, REVIEW_WIDTH)
        sheet.freeze_panes(1, 0)
        for column, name in enumerate(header):
            self._write_text(column, name, style(bold=True))

    def add(self, cells: list[Any]) -> None:
        self._row += 1
        if self._row >= MAX_ROWS or len(cells) > MAX_COLUMNS:
            raise DocumentError(f"the sheet {self._sheet.name} is larger than Excel allows; write a .csv file")
        *values, review = cells
        is_cut = [self._write(column, value) for column, value in enumerate(values)]
        if names := ", ".join(itertools.compress(self._header, is_cut)):
            review = f"{_CUT}: {names}; {review}".removesuffix("; ")
        self._write(len(values), review)

    def finish(self) -> None:
        self._sheet.autofilter(0, 0, self._row, len(self._header) - 1)

    def _write(self, column: int, value: Any) -> bool:
        """Return whether it had to be cut."""
        text = as_text(value)
        number = None if isinstance(value, str) else _PLAIN_NUMBER.fullmatch(text)
        if isinstance(value, bool):
            self._sheet.write_boolean(self._row, column, value)
        elif number and len(number[1] + (number[2] or "")) <= MAX_DIGITS:
            shown = f"0.{'0' * len(number[2])}" if number[2] else "0"
            self._sheet.write_number(self._row, column, value, self._style(num_format=shown))
        elif text:
            return self._write_text(column, text, self._style(num_format="@"))
        return False

    def _write_text(self, column: int, text: str, style: Any) -> bool:
        units = text.encode(errors="backslashreplace").decode().encode("utf-16-le")  # which is how Excel counts
        text = units[: 2 * MAX_CHARACTERS].decode("utf-16-le", "ignore")
        if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would copy this into the file as XML
            self._sheet.write_rich_string(self._row, column, text[0], text[1], text[2:], style)
        else:
            self._sheet.write_string(self._row, column, text, style)
        return len(units) > 2 * MAX_CHARACTERS
