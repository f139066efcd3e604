"""Reads CSV and TSV as spreadsheets and programs save them."""

import csv
import itertools
import re
from collections.abc import Collection, Iterable, Iterator
from typing import TextIO

from truecast.inputs.records import MAX_TITLE_ROWS, Record, column_names, find_header, named
from truecast.protocol.http import MAX_BODY_BYTES
from truecast.spec.documents import DocumentError

_QUOTING = 'put a cell that has a " in quotes, and write each of its own as ""'
_PROSE = re.compile(r"[,;] |[0-9],[0-9]{2,3}\b")


def read_delimited(file: TextIO, columns: Collection[str]) -> Iterator[Record]:
    """Raises DocumentError."""
    csv.field_size_limit(2 * MAX_BODY_BYTES)
    start = list(itertools.islice(file, MAX_TITLE_ROWS))
    skipped, delimiter = _layout(start, columns)
    lines: list[str] = []
    rest = _noting(itertools.chain(start[skipped:], file), lines)
    names: list[str] = []
    line, most = skipped + 1, 0
    try:
        for cells in csv.reader(rest, delimiter=delimiter, strict=True, skipinitialspace=True):
            if names and any(map(str.strip, cells)):
                yield Record(line, named(cells, names), _fault_of(cells, lines, len(names), most, delimiter))
            elif not names:
                names, most = column_names(cells), len(cells)
            line += len(lines)
            lines.clear()
    except csv.Error as error:
        raise DocumentError(f"line {line}: {error}; {_QUOTING}") from None


def _layout(start: list[str], columns: Collection[str]) -> tuple[int, str]:
    """How many lines are above the header, and the delimiter."""
    declared = next((at + 1 for at, text in enumerate(start) if re.fullmatch("sep=.\n", text)), 0)
    delimiters = [start[declared - 1][4] if declared else _likeliest_delimiter(text) for text in start]
    rows = [next(csv.reader([text], delimiter=delimiters[at], skipinitialspace=True)) for at, text in enumerate(start)]
    header = declared + (find_header(rows[declared:], columns) or find_header(rows[declared:], ()) or 0)
    return header, delimiters[header] if header < len(start) else ","


def _likeliest_delimiter(line: str) -> str:
    """The commonest of the delimiters that spreadsheets write in one locale or another."""
    return max(",;\t", key=line.count)


def _noting(lines: Iterable[str], noted: list[str]) -> Iterator[str]:
    for line in lines:
        noted.append(line)
        yield line


def _fault_of(cells: list[str], lines: list[str], width: int, most: int, delimiter: str) -> str | None:
    """Why the cells are not one good row. `width` counts the named columns, and `most` all of the header's."""
    has_width = len(cells) >= width and not any(cells[most:])
    if len(lines) > 1 and (not has_width or _are_rows(lines, width, delimiter)):
        cause = f"a cell that starts with a quote has taken in the next {len(lines) - 1} line(s), which look like rows"
        return f"{cause}; {_QUOTING}, or save the table as .xlsx"
    if not has_width:
        return f"its number of cells is {len(cells)}, and not {width}; put a cell that has a {delimiter!r} in quotes"
    return None


def _are_rows(lines: list[str], width: int, delimiter: str) -> bool:
    """Whether the lines of one record read better as a row each. Two stray quotes make valid CSV of such rows."""
    rows = [line.rstrip("\n").split(delimiter) for line in lines if line.strip()]
    if width == 1 or any(len(cells) < width for cells in rows):
        return False
    if delimiter == "\t":  # text seldom has one
        return True
    # Look at the end of each line that the quoted cell does not reach. One of them certainly has a row's own cell.
    if lines[0].lstrip().startswith('"'):
        (own, seam), *others = ((cells[-1], delimiter.join(cells[-2:])) for cells in reversed(rows))
    else:
        (own, seam), *others = ((cells[0], delimiter.join(cells[:2])) for cells in rows)
    is_prose = f"{delimiter} " not in seam and all(_PROSE.search(each) for _, each in others)
    return not is_prose and all(_kind(cell) == _kind(own) for cell, _ in others)


def _kind(cell: str) -> tuple[bool, bool, bool]:
    return cell.strip().isdigit(), any(map(str.isdigit, cell)), any(map(str.isalpha, cell))
