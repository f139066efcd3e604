"""Makes the table in two passes over the answers: one finds the columns, and one writes the rows."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from truecast.batch.results import Result
from truecast.batch.run import Job
from truecast.batch.sources import ID_NAMES, Documents
from truecast.batch.table import csv_files
from truecast.batch.table.files import Drafts
from truecast.batch.table.review import Reason, reasons_for
from truecast.batch.table.shape import Shape, declared_shape
from truecast.batch.table.sheets import Entry, Layout
from truecast.client.requests import Json
from truecast.client.thresholds import Thresholds
from truecast.constraints.errors import ConstraintError
from truecast.constraints.schema.nodes import is_within
from truecast.constraints.schema.resolve import resolve
from truecast.constraints.source import Source
from truecast.inputs import columns
from truecast.inputs.extra import require
from truecast.inputs.tables import DELIMITED, is_table
from truecast.inputs.values import as_text, parse_json
from truecast.spec.documents import DocumentError


class Written(NamedTuple):
    to_review: int
    moved: dict[Path, Path]


def is_table_output(path: Path) -> bool:
    """Raises DocumentError for a table that cannot be written."""
    if path.suffix.lower() == ".xlsx":
        require("xlsxwriter", path)
    elif is_table(path) and path.suffix.lower() not in DELIMITED:
        raise DocumentError(f"cannot write {path}; name a .csv, .xlsx or .jsonl file")
    return is_table(path)


def _check_fields(thresholds: Thresholds, shape: Shape) -> None:
    """A misspelt field would get the default threshold without a word. Raises DocumentError."""
    known = dict(shape.pointers())
    cells = [pointer for pointer, each in known.items() if each.is_one_cell]
    for name in thresholds:
        if name not in known and not any(is_within(name, cell) for cell in cells):
            raise DocumentError(f"there is a threshold for {name}, but the schema's fields are {', '.join(cells)}")


@dataclass
class Table:
    path: Path
    schema: Json | bool | None
    """The JSON Schema of all answers, if it is known."""

    thresholds: Thresholds | None

    def __post_init__(self) -> None:
        """Raises DocumentError."""
        self._shape = Shape()
        if self.schema is not None:
            with contextlib.suppress(ConstraintError):  # another server may take it
                self._shape = declared_shape(resolve(Source.json_schema(self.schema).text)[0])
        if self.thresholds and self._shape.members:
            _check_fields(self.thresholds, self._shape)

    def write(self, job: Job) -> Written:
        """Raises DocumentError and OSError."""
        layout, drafts, to_review = self._layout(job), Drafts(self.path), 0

        def entries() -> Iterator[Entry]:
            nonlocal to_review
            for row, result in job.results():
                answer = self._answer_in(result)
                reasons = list(reasons_for(result, answer, self.thresholds))
                reasons += [Reason("empty input", name) for name in ([] if row.fault else job.source.empty_fields(row))]
                to_review += bool(reasons)
                yield Entry({columns.ROW_ID: row.custom_id} | job.source.cells(row), answer, reasons)

        rows = (row for entry in entries() for row in layout.rows(entry))
        if self.path.suffix.lower() in DELIMITED:
            csv_files.write(self.path, drafts, layout.sheets, rows)
        else:
            from truecast.batch.table import workbook

            workbook.write(self.path, drafts, layout.sheets, rows)
        return Written(to_review, drafts.publish())

    def _layout(self, job: Job) -> Layout:
        inputs: Json = {}
        lacking_id: set[str] = set()
        for row, result in job.results():
            self._shape.observe(self._answer_in(result))
            inputs |= dict.fromkeys(cells := job.source.cells(row))
            ids = (name for name in inputs if name.casefold() in ID_NAMES)
            lacking_id.update(name for name in ids if not row.fault and as_text(cells.get(name)) != row.custom_id)
        if isinstance(job.source, Documents):
            key = list(inputs)
        else:
            key = [name for name in inputs if name.casefold() in ID_NAMES and name not in lacking_id][:1]
        if not key and any(field.items for _, field in self._shape.columns()):
            key = [columns.ROW_ID]
            inputs = dict.fromkeys(key) | inputs
        return Layout(self._shape, list(inputs), key)

    def _answer_in(self, result: Result) -> Any:
        if self.schema is None and not (result.text or "").lstrip().startswith(("{", "[")):
            return result.text or None
        try:
            return parse_json(result.whole_text or "")
        except (ValueError, RecursionError):
            return result.text if self.schema is None else None
