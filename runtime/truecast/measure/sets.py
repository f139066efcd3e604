"""The three forms of an evaluation set: a file of cases, a table, and a folder of documents."""

import itertools
from collections.abc import Awaitable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from truecast.inputs import columns
from truecast.inputs.content import Content, Part
from truecast.inputs.documents import IMAGES, LABELS, PDFS, Document, find_documents, holds_rows
from truecast.inputs.reader import DocumentReader
from truecast.inputs.records import Record
from truecast.inputs.tables import is_table, read_records
from truecast.inputs.templates import fill, fill_document, required_names, used_fields
from truecast.inputs.values import is_blank
from truecast.measure.cases import Case, read_cases
from truecast.measure.image_cases import ImageStore
from truecast.measure.labels import LabelTable, input_column
from truecast.measure.records import read_record
from truecast.measure.schema import Schema
from truecast.spec.documents import DocumentError, read_document

_PROMPT_COLUMNS = ("prompt", "text")


class _Labelled(NamedTuple):
    """A case whose document has not been read yet."""

    place: str
    name: str | None
    expected: Any
    prompt: str | Document


@dataclass
class EvalSet:
    """Where the cases are, and how their prompts are made."""

    path: Path
    schema: Schema
    labels: Path | None = None
    """A table with the labels of the documents in `path`."""

    template: str | None = None
    system: str | None = None
    sheet: str | None = None
    unlabelled: list[str] = field(default_factory=list)
    """The rows and documents that were left out."""

    _images: ImageStore = field(default_factory=ImageStore, init=False)

    async def read(self, limit: int | None) -> list[tuple[str, Case]]:
        """Each case with its location, for error messages. Documents beyond the limit are not read.

        Raises DocumentError.
        """
        are_documents = self.path.is_dir() or self.path.suffix.lower() in PDFS + IMAGES
        if not (self.labels or are_documents or is_table(self.path)):
            if self.template or self.sheet:
                raise DocumentError(f"--prompt and --sheet are for tables and documents; {self.path} has its prompts")
            return [(place, self._with_system(case)) for place, case in read_cases(self.path)]
        labelled = list(
            itertools.islice(self._documents() if are_documents and not self.labels else self._rows(), limit)
        )
        if not labelled:
            raise DocumentError(
                f"{self.labels or self.path} has no labels; give a table a column for each field of the schema, and "
                "give documents --labels TABLE, or a file NAME.json beside each"
            )
        located = []
        async with DocumentReader() as reader:
            documents = reader.read_ahead(each.prompt for each in labelled if isinstance(each.prompt, Document))
            for each in labelled:
                is_text = isinstance(each.prompt, str)
                content = str(each.prompt) if is_text else await self._content(each.place, *await anext(documents))
                located.append((each.place, self._case(each, content)))
        return located

    def _documents(self) -> Iterator[_Labelled]:
        for document in find_documents(self.path):
            if holds_rows(document.path) or (labels := document.path.with_suffix(LABELS)) == document.path:
                continue
            if labels.exists():
                yield _Labelled(str(labels), document.name, read_document(labels), document)
            else:
                self.unlabelled.append(document.name)

    def _rows(self) -> Iterator[_Labelled]:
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
                prompt = self._prompt(table, row)
            except DocumentError as error:
                raise DocumentError(f"{place}: {error}") from None
            name = table.input_text(row, "id") or table.input_text(row, columns.FILE)
            yield _Labelled(place, name or None, expected, prompt)

    def _prompt(self, table: LabelTable, row: Record) -> str | Document:
        inputs = {name: table.input_text(row, name) for name in row.fields}
        named = next((name for name in _PROMPT_COLUMNS if input_column(row, name) in inputs), None)
        if (file := table.input_text(row, columns.FILE)) and (self.labels or not named):
            folder, page = self.path if self.path.is_dir() else self.path.parent, table.input_text(row, columns.PAGE)
            return Document(folder / file, file, int(page) if page.isdecimal() else None)
        if not (self.template or named):
            raise DocumentError("it has no column prompt, text or file; name its document with --prompt '{COLUMN}'")
        template = self.template or f"{{{named}}}"
        try:
            prompt = fill(template, inputs)
        except KeyError as missing:
            raise DocumentError(f"it has no column {missing}; its columns are {', '.join(inputs)}") from None
        if all(is_blank(inputs[name]) for name in used_fields(template, inputs)):
            raise DocumentError("its prompt uses no cell that is filled in, so a model would invent an answer")
        return prompt

    async def _content(self, place: str, document: Document, parts: Awaitable[list[Part]]) -> Content:
        try:
            return fill_document(self.template, {columns.FILE: document.name, columns.PAGE: document.page}, await parts)
        except DocumentError as error:
            raise DocumentError(f"{place}: {document.path}: {error}") from None

    def _case(self, labelled: _Labelled, content: Content) -> Case:
        fields = {"expected": labelled.expected, "system": self.system, "id": labelled.name}
        if isinstance(content, str):
            return read_record(Case, fields | {"prompt": content}, labelled.place)
        return self._images.case(fields, content, labelled.place)

    def _with_system(self, case: Case) -> Case:
        return case if case.system or not self.system else case.model_copy(update={"system": self.system})
