"""The three kinds of input: rows of data for a template, requests in OpenAI's batch format, and documents."""

import asyncio
import functools
import hashlib
import itertools
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass, field
from pathlib import Path

from truecast.batch.rows import Row
from truecast.client.requests import Json, merged, messages
from truecast.client.selection import Selection
from truecast.inputs import columns
from truecast.inputs.content import Part
from truecast.inputs.documents import Document, find_documents, holds_rows
from truecast.inputs.reader import DocumentReader, require_library
from truecast.inputs.records import spelling_in
from truecast.inputs.tables import is_table, read_records
from truecast.inputs.templates import TEXT, fill, fill_document, required_names, used_fields
from truecast.inputs.values import as_text, is_blank
from truecast.protocol import http
from truecast.spec.documents import DocumentError

ID_NAMES = ("custom_id", "id")

_PATHS = (http.CHAT_PATH, http.COMPLETIONS_PATH, http.RESPONSES_PATH, http.MESSAGES_PATH)


@dataclass
class Source(ABC):
    path: Path
    settings: Json
    """Fields that every request gets, in place of its own."""

    selection: Selection | None = field(default=None, kw_only=True)

    @abstractmethod
    def rows(self) -> AsyncIterator[Row]:
        """Yield the input's rows without their bodies. Raises DocumentError for a fault of the whole input."""

    @abstractmethod
    def with_request(self, row: Row) -> Row:
        """The row with the body of its request, or with the fault that keeps it from being sent, or both."""

    async def with_content(self, row: Row) -> Row:
        """Read what is too costly to read before the first row is sent. Raises DocumentError."""
        return row

    def version(self) -> object:
        """A value that differs once the input has been changed."""
        try:
            status = self.path.stat()
        except OSError:
            return None
        return status.st_size, status.st_mtime_ns

    def cells(self, row: Row) -> Json:
        """What a table of answers shows of the input."""
        return row.fields

    def empty_fields(self, row: Row) -> list[str]:
        """The fields that the prompt uses and that are blank in this row."""
        return []

    def _body(self, own: Json) -> Json:
        body = merged(own, self.settings)
        return self.selection.prompted(body) if self.selection else body


@dataclass
class Requests(Source):
    async def rows(self) -> AsyncIterator[Row]:
        if is_table(self.path):
            raise DocumentError(
                f"{self.path} is a table, so it needs a template, such as --prompt 'Classify: {{text}}'"
            )
        for number, record in enumerate(read_records(self.path), 1):
            yield Row(record.line, _id_of(record.fields, number), record.fields, record.fault)

    def with_request(self, row: Row) -> Row:
        path, body = _api_path(str(row.fields.get("url", http.CHAT_PATH))), row.fields.get("body")
        if not isinstance(body, dict):
            return row._replace(fault="it has no `body`; for rows of data, give a template with --prompt")
        if path is None or str(row.fields.get("method", "POST")).upper() != "POST":
            return row._replace(fault=f"its method and url must be POST and one of {', '.join(_PATHS)}")
        plain = {name: value for name, value in body.items() if name not in ("stream", "stream_options")}
        try:
            return row._replace(path=path, body=self._body(plain))
        except DocumentError as error:
            return row._replace(fault=str(error))

    def cells(self, row: Row) -> Json:
        return {"custom_id": row.custom_id}


@dataclass
class Data(Source):
    template: str
    system: str | None = None
    sheet: str | None = None

    async def rows(self) -> AsyncIterator[Row]:
        for number, record in enumerate(read_records(self.path, required_names(self.template), self.sheet), 1):
            yield Row(record.line, _id_of({} if record.fault else record.fields, number), record.fields, record.fault)

    def with_request(self, row: Row) -> Row:
        try:
            row = row._replace(body=self._body({"messages": messages(fill(self.template, row.fields), self.system)}))
        except KeyError as missing:
            return row._replace(fault=f"it has no field {missing}; its fields are {', '.join(row.fields)}")
        if (empty := self.empty_fields(row)) and empty == self._content_names(row):
            return row._replace(fault=f"there is nothing in {' or '.join(empty)}, so a model would invent an answer")
        return row

    def empty_fields(self, row: Row) -> list[str]:
        return [name for name in self._content_names(row) if is_blank(row.fields[name])]

    def _content_names(self, row: Row) -> list[str]:
        present = used_fields(self.template, row.fields)
        return [name for name in present if name.casefold() not in ID_NAMES] or present


@dataclass
class Documents(Source):
    reader: DocumentReader
    template: str | None = None
    system: str | None = None
    by_page: bool = False
    own_files: Collection[Path] = ()
    """The command's other files, which may lie in the folder."""

    left_out: list[str] = field(default_factory=list)

    async def rows(self) -> AsyncIterator[Row]:
        documents, lines = filter(self._is_wanted, find_documents(self.path)), itertools.count(1)
        async for each in self.reader.listed(documents, by_page=self.by_page):
            require_library(each)
            fields = {columns.FILE: each.name} | ({columns.PAGE: each.page} if self.by_page else {})
            yield Row(next(lines), each.label, fields, document=each)

    def with_request(self, row: Row) -> Row:
        """A placeholder stands for the content, so the row's digest covers only the options."""
        return self._with_body(row, [f"{{{TEXT}}}"])

    async def with_content(self, row: Row) -> Row:
        assert row.document
        # The file is hashed first, so that the next run notices a change between the two.
        digest = await asyncio.to_thread(fingerprint, row.document.path)
        return self._with_body(row, await self.reader.read(row.document))._replace(fingerprint=digest)

    def version(self) -> object:
        """Always None. A document that has gone fails by itself, and a new one waits for the next run."""

    def _with_body(self, row: Row, parts: list[Part]) -> Row:
        content = fill_document(self.template, row.fields, parts)
        return row._replace(body=self._body({"messages": messages(content, self.system)}))

    def _is_wanted(self, document: Document) -> bool:
        path = document.path
        if any(path.name == each.name and path.resolve() == each.resolve() for each in self.own_files):
            return False
        if has_rows := holds_rows(path):
            self.left_out.append(document.name)
        return not has_rows


def fingerprint(path: Path) -> str:
    """The digest of a file's bytes, or nothing if it cannot be read."""
    try:
        return _file_digest(path, path.stat().st_ctime_ns) if path.is_file() else ""
    except OSError:
        return ""


@functools.lru_cache(maxsize=16)  # for the pages of one file
def _file_digest(path: Path, _version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def _id_of(fields: Json, number: int) -> str:
    given = (as_text(fields.get(spelling_in(fields, name))).strip() for name in ID_NAMES)
    return next(filter(None, given), f"row-{number}")


def _api_path(url: str) -> str | None:
    """Our path for a request's URL. Azure's have another prefix or none, and a query."""
    given = "/" + url.partition("?")[0].strip("/")
    return next((path for path in _PATHS if given.endswith(path.removeprefix("/v1"))), None)
