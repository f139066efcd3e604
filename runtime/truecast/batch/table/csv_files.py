"""Writes each sheet as a CSV file that a spreadsheet opens as it is."""

import contextlib
import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from truecast.batch.table.files import Drafts
from truecast.batch.table.sheets import Sheet
from truecast.inputs.columns import guarded, list_file
from truecast.inputs.values import as_text


def write(path: Path, drafts: Drafts, sheets: Sequence[Sheet], rows: Iterable[tuple[Sheet, list[Any]]]) -> None:
    with contextlib.ExitStack() as stack:
        writers = {}
        for sheet in sheets:
            draft = drafts.of(path if sheet is sheets[0] else list_file(path, sheet.name))
            # Without a byte-order mark, Excel does not read UTF-8.
            file = stack.enter_context(draft.open("w", encoding="utf-8-sig", errors="backslashreplace", newline=""))
            writers[sheet] = csv.writer(file, delimiter="," if path.suffix.lower() == ".csv" else "\t")
            writers[sheet].writerow(map(guarded, sheet.header))
        for sheet, cells in rows:
            writers[sheet].writerow([guarded(cell) if isinstance(cell, str) else as_text(cell) for cell in cells])
