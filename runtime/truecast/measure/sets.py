"""The three forms of an evaluation set: a file of cases, a table, and a folder of documents."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from truecast.inputs import columns
from truecast.inputs.content import Content
from truecast.inputs.documents import IMAGES, PDFS, Document, find_documents, holds_rows
from truecast.inputs.reader import DocumentReader
from truecast.inputs.records import Record
from truecast.inputs.tables import is_table, read_records
from truecast.inputs.templates import fill, fill_document, required_names
from truecast.measure.cases import Case, read_cases
from truecast.measure.labels import LabelTable, input_column
from truecast.measure.records import read_record
from truecast.measure.schema import Schema
from truecast.spec.documents import DocumentError, parse_document, read_text

_PROMPT_COLUMNS = ("prompt", "text")
_PICTURE = "(an image)"


class _CaseWithImages(Case):
    """A result keeps only its text."""

    parts: list[dict[str, Any]]

    @property
    def content(self) -> Content:
        return self.parts


@dataclass
class EvalSet:
    """Its methods raise DocumentError."""

    path: Path
    schema: Schema
    labels: Path | None = None
    """A table with the labels of the documents in `path`."""

    template: str | None = None
    system: str | None = None
    sheet: str | None = None
    unlabelled: list[str] = field(default_factory=list)
    """The rows and documents that were left out."""

    async def read(self, limit: int | None) -> list[tuple[str, Case]]:
        """Each case with its location, for error messages. Documents beyond the limit are not read."""
        are_documents = self.path.is_dir() or self.path.suffix.lower() in PDFS + IMAGES
        if not (self.labels or are_documents or is_table(self.path)):
            if self.template or self.sheet:
                raise DocumentError(f"--prompt and --sheet are for tables and documents; {self.path} has its prompts")
            return [(place, self._with_system(case)) for place, case in read_cases(self.path)]
        located: list[tuple[str, Case]] = []
        async with DocumentReader() as reader:
            async for each in self._documents(reader) if are_documents and not self.labels else self._rows(reader):
                located.append(each)
                if len(located) == limit:
                    break
        if not located:
            raise DocumentError(
                f"{self.labels or self.path} has no labels; give a table a column for each field of the schema, and "
                "give documents --labels TABLE, or a file NAME.json beside each"
            )
        return located

    async def _documents(self, reader: DocumentReader) -> AsyncIterator[tuple[str, Case]]:
        for document in find_documents(self.path):
            if holds_rows(document.path) or (labels := document.path.with_suffix(".json")) == document.path:
                continue
            if not labels.exists():
                self.unlabelled.append(document.name)
                continue
            text = read_text(labels)
            try:
                expected = parse_document(text)
            except DocumentError as error:
                raise DocumentError(f"{labels}, {error}") from None
            yield self._case(str(labels), document.name, await self._content(document, reader), expected)

    async def _rows(self, reader: DocumentReader) -> AsyncIterator[tuple[str, Case]]:
        table = LabelTable(self.labels or self.path, self.schema)
        wanted = [columns.FILE] if self.labels else required_names(self.template or "")
        for row in read_records(table.path, wanted, self.sheet):
            place = f"{table.path}, line {row.line}"
            if row.fault:
                raise DocumentError(f"{place}: {row.fault}")
            if not (expected := table.expected(row)):
                self.unlabelled.append(f"line {row.line}")
                continue
            try:
                content = await self._row_content(table, row, reader)
            except DocumentError as error:
                raise DocumentError(f"{place}: {error}") from None
            name = table.input_text(row, "id") or table.input_text(row, columns.FILE)
            yield self._case(place, name or None, content, expected)

    async def _row_content(self, table: LabelTable, row: Record, reader: DocumentReader) -> Content:
        inputs = {name: table.input_text(row, name) for name in row.fields}
        named = next((name for name in _PROMPT_COLUMNS if input_column(row, name) in inputs), None)
        if (file := table.input_text(row, columns.FILE)) and (self.labels or not named):
            folder, page = self.path if self.path.is_dir() else self.path.parent, table.input_text(row, columns.PAGE)
            return await self._content(Document(folder / file, file, int(page) if page.isdecimal() else None), reader)
        if not (self.template or named):
            raise DocumentError("it has no column prompt, text or file; name its document with --prompt '{COLUMN}'")
        try:
            return fill(self.template or f"{{{named}}}", inputs)
        except KeyError as missing:
            raise DocumentError(f"it has no column {missing}; its columns are {', '.join(inputs)}") from None

    async def _content(self, document: Document, reader: DocumentReader) -> Content:
        try:
            parts = await reader.read(document)
        except DocumentError as error:
            raise DocumentError(f"{document.path}: {error}") from None
        return fill_document(self.template, {columns.FILE: document.name, columns.PAGE: document.page}, parts)

    def _case(self, place: str, name: str | None, content: Content, expected: Any) -> tuple[str, Case]:
        fields = {"expected": expected, "system": self.system, "id": name}
        if isinstance(content, str):
            return place, read_record(Case, fields | {"prompt": content}, place)
        text = "\n".join(part.get("text", _PICTURE) for part in content)
        return place, read_record(_CaseWithImages, fields | {"prompt": text, "parts": content}, place)

    def _with_system(self, case: Case) -> Case:
        return case if case.system or not self.system else case.model_copy(update={"system": self.system})
