"""Reads the rows of a CSV, TSV, Excel or JSON Lines file, one at a time."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TextIO

from truecast.inputs.delimited import read_delimited
from truecast.inputs.extra import require
from truecast.inputs.records import Record
from truecast.inputs.values import parse_json
from truecast.spec.documents import DocumentError, encoding_of

DELIMITED = (".csv", ".tsv", ".tab")
WORKBOOKS = (".xlsx", ".xlsm")
OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")


def is_table(path: Path) -> bool:
    """Whether it has a header and cells."""
    return path.suffix.lower() in DELIMITED + WORKBOOKS + OTHER_WORKBOOKS


def read_records(path: Path, columns: Collection[str] = (), sheet: str | None = None) -> Iterator[Record]:
    """Any file that is not a table is read as JSON Lines. `columns` tells the header from a title, and picks the sheet.

    Raises DocumentError for a fault of the whole file. A fault of one row is in its record.
    """
    suffix = path.suffix.lower()
    if suffix in OTHER_WORKBOOKS:
        raise DocumentError(f"cannot read {path}; save it as .xlsx or .csv")
    if suffix in WORKBOOKS:
        require("openpyxl", path)
    try:
        if suffix in WORKBOOKS:
            from truecast.inputs.workbooks import read_workbook

            yield from read_workbook(path, columns, sheet)
            return
        with path.open("rb") as start:
            encoding = encoding_of(start.read(4))
        with path.open(encoding=encoding) as file:
            yield from read_delimited(file, columns) if suffix in DELIMITED else _json_lines(file)
    except OSError as error:
        raise DocumentError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise DocumentError(f"{path}: the text is not UTF-8; save it as CSV or JSON Lines in UTF-8") from None
    except DocumentError as error:
        raise DocumentError(f"{path}: {error}") from None


def _json_lines(file: TextIO) -> Iterator[Record]:
    for number, line in enumerate(file, 1):
        if text := line.lstrip("\ufeff").strip():  # concatenating files leaves byte-order marks between their lines
            try:
                fields = parse_json(text)
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", error)
                yield Record(number, {}, f"it is not one line of JSON ({cause}), nor in a .csv or .tsv file")
            else:
                yield Record(number, fields) if type(fields) is dict else Record(number, {}, "it is not a JSON object")
