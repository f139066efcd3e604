"""Reads the sheets of an Excel workbook one row at a time."""

import contextlib
import datetime
import itertools
import re
import warnings
from collections.abc import Collection, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.utils.escape import unescape

from truecast.inputs.columns import MAIN_SHEET
from truecast.inputs.records import MAX_TITLE_ROWS, Record, column_names, filled, find_header, named
from truecast.inputs.values import SpelledNumber, as_text
from truecast.spec.documents import DocumentError

_LITERALS = re.compile(r'"[^"]*"|\[[^]]*]|[\\_*].')

# It warns of the parts that it would lose if it saved the file.
warnings.filterwarnings("ignore", module="openpyxl")


def read_workbook(path: Path, columns: Collection[str], sheet: str | None) -> Iterator[Record]:
    """Read the named sheet, or else the visible one that has the columns. Raises DocumentError."""
    with _open(path) as sheets:
        if sheet is not None and sheet not in sheets:
            raise DocumentError(f"it has no sheet {sheet}, but {', '.join(sheets)}")
        candidates = [sheet] if sheet else [name for name, each in sheets.items() if each.sheet_state == "visible"]
        starts = {name: list(itertools.islice(_rows(sheets[name]), MAX_TITLE_ROWS)) for name in candidates}
        fitting = _headers(starts, columns)
        if MAIN_SHEET in fitting:  # `batch` wrote it, and its lists' sheets repeat some columns
            fitting = {MAIN_SHEET: fitting[MAIN_SHEET]}
        if columns and len(fitting) > 1:
            raise DocumentError(f"the sheets {', '.join(fitting)} all have its columns; choose one with --sheet")
        for name, header in list((fitting or _headers(starts, ())).items())[:1]:
            names = column_names(starts[name][header])
            for line, cells in itertools.islice(enumerate(_rows(sheets[name]), 1), header + 1, None):
                if filled(cells):
                    yield Record(line, named(cells, names))


def sheet_texts(path: Path) -> list[str]:
    """Each visible sheet, with tabs between its cells. Raises DocumentError."""
    with _open(path) as sheets:
        visible = (_rows(each) for each in sheets.values() if each.sheet_state == "visible")
        return ["\n".join("\t".join(map(as_text, cells)) for cells in rows if filled(cells)) for rows in visible]


def _headers(starts: dict[str, list[list[Any]]], columns: Collection[str]) -> dict[str, int]:
    return {name: at for name, rows in starts.items() if (at := find_header(rows, columns)) is not None}


@contextlib.contextmanager
def _open(path: Path) -> Iterator[dict[str, Any]]:
    with path.open("rb") as file:
        try:
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
            yield {sheet.title: sheet for sheet in book.worksheets}
        except DocumentError:
            raise
        except Exception as error:  # a damaged archive fails in many ways
            raise DocumentError(f"it is not a whole .xlsx file without a password ({error})") from None


def _rows(sheet: Any) -> Iterator[list[Any]]:
    sheet.reset_dimensions()  # some programs state too few rows, and the others would be left out
    return ([_value(cell) for cell in row] for row in sheet.iter_rows())


def _value(cell: Any) -> Any:
    match value := cell.value:
        case None:
            return ""
        case bool():
            return value
        case str():
            return unescape(value).replace("\r\n", "\n")
        case int() | float():
            return _as_shown(value, cell.number_format)
        case datetime.datetime() if value.time() == datetime.time():
            return value.date().isoformat()
        case _:
            return str(value)


def _as_shown(number: float, number_format: str) -> Any:
    """Add the zeros and the percent sign that the cell shows. No digit is rounded away."""
    pattern = _LITERALS.sub("", number_format.partition(";")[0]).partition("E")[0]
    exact = Decimal(number if isinstance(number, int) else f"{number:.15g}").scaleb(2 * ("%" in pattern))
    whole, _, fraction = f"{abs(exact):f}".partition(".")
    before, _, after = (part.count("0") for part in pattern.partition("."))
    fraction = fraction.ljust(after, "0")
    text = f"{'-' if exact < 0 else ''}{whole.zfill(before)}{'.' if fraction else ''}{fraction}"
    if "%" in pattern or before > len(whole):
        return f"{text}%" if "%" in pattern else text
    return SpelledNumber(text) if fraction else int(text)
