"""Reads documents away from the event loop.

PDFs and images are decoded in worker processes. So they use several cores, and a file that crashes or hangs its decoder
fails alone.
"""

import asyncio
import collections
import contextlib
import importlib
import itertools
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from truecast.inputs.content import Part, within_one_request
from truecast.inputs.documents import IMAGES, PDFS, Document
from truecast.inputs.extra import require
from truecast.inputs.tables import WORKBOOKS
from truecast.inputs.values import is_blank
from truecast.isolation.errors import IsolationError
from truecast.isolation.pool import WorkerPool
from truecast.spec.documents import DocumentError

WORKERS = min(os.cpu_count() or 1, 8)
READ_AHEAD = 4 * WORKERS
"""How many documents are read before they are needed, so that no request waits for its own."""

READING_SECONDS = 120
READING_BYTES = 2 << 30

_Result = TypeVar("_Result")


class _Kind(NamedTuple):
    module: str
    """It has `count_pages` and `read_pages`."""

    library: str | None = None
    suffixes: tuple[str, ...] = ()
    signature: bytes | None = None
    """A pattern for a file's first bytes."""


_TEXT = _Kind("truecast.inputs.texts")
_KINDS = (
    _Kind("truecast.inputs.pdfs", "pypdfium2", PDFS, rb"%PDF-"),
    _Kind("truecast.inputs.images", "PIL", IMAGES, rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|(?s:RIFF....WEBP)"),
    _Kind(_TEXT.module, "openpyxl", WORKBOOKS),
)


class BlankPageError(DocumentError):
    """One page of several is empty, which is normal in a scan."""


def require_library(document: Document) -> None:
    """Raises MissingLibraryError."""
    if library := _kind_by_name(document.path).library:
        require(library, document.path)


class DocumentReader(contextlib.AsyncExitStack):
    """An async context manager."""

    def __init__(self) -> None:
        super().__init__()
        self._pool: WorkerPool | None = None
        self._start = asyncio.Lock()
        self._turns = asyncio.Semaphore(WORKERS)
        self._ahead: set[asyncio.Task[list[Part]]] = set()

    async def __aexit__(self, *details: Any) -> bool | None:
        for task in self._ahead:
            task.cancel()
        await asyncio.gather(*self._ahead, return_exceptions=True)
        return await super().__aexit__(*details)

    async def pages(self, document: Document) -> list[Document]:
        """A document for each of its pages. One that cannot be opened stays whole, and says why when it is read."""
        try:
            count = await self._run(_count, document)
        except DocumentError:
            return [document]
        return [document._replace(page=index + 1) for index in range(count)]

    async def read(self, document: Document) -> list[Part]:
        """Its texts and pictures, in order. Raises DocumentError, with a message that does not name the document."""
        return await self._run(_read, document)

    async def listed(self, documents: Iterable[Document], *, by_page: bool) -> AsyncIterator[Document]:
        """The documents, or each of their pages."""
        waiting = iter(documents)
        while some := list(itertools.islice(waiting, READ_AHEAD)):
            for each in itertools.chain(*await asyncio.gather(*map(self.pages, some))) if by_page else some:
                yield each

    async def read_ahead(
        self, documents: Iterable[Document], *, by_page: bool = False
    ) -> AsyncIterator[tuple[Document, Awaitable[list[Part]]]]:
        """Yield each document or page with its `read`, which the caller must await. The next are read meanwhile."""
        started: collections.deque[tuple[Document, asyncio.Task[list[Part]]]] = collections.deque()
        listed = self.listed(documents, by_page=by_page)
        while True:
            while len(started) <= READ_AHEAD and (document := await anext(listed, None)):
                started.append((document, task := asyncio.create_task(self.read(document))))
                self._ahead.add(task)
            if not started:
                return
            yield started[0]
            self._ahead.remove(started.popleft()[1])

    async def _run(self, job: Callable[[str, Document], _Result], document: Document) -> _Result:
        kind = await asyncio.to_thread(_kind_of, document.path)
        if kind.library:
            require(kind.library, document.path)
        if kind.module == _TEXT.module:
            return await asyncio.to_thread(_with_plain_errors, job, kind.module, document)
        async with self._start:
            self._pool = self._pool or await self.enter_async_context(_new_pool(kind.module))
        try:
            async with self._turns:
                return await self._pool.run(_with_plain_errors, job, kind.module, document)
        except IsolationError as error:
            raise DocumentError(f"reading it {error}") from None


def _new_pool(module: str) -> WorkerPool:
    return WorkerPool(
        "documents",
        size=WORKERS,
        seconds=READING_SECONDS,
        memory_bytes=READING_BYTES,
        initializer=importlib.import_module,
        initargs=(module,),
    )


def _kind_by_name(path: Path) -> _Kind:
    return next((kind for kind in _KINDS if path.suffix.lower() in kind.suffixes), _TEXT)


def _kind_of(path: Path) -> _Kind:
    """Its first bytes outrank its name, which a download or a scanner may get wrong. Raises DocumentError."""
    try:
        if not path.is_file():  # a pipe would block for ever
            raise DocumentError("it is not an ordinary file" if path.exists() else "there is no such file")
        with path.open("rb") as file:
            start = file.read(16)
    except OSError as error:
        raise DocumentError(f"cannot read it: {error.strerror}") from None
    return next((kind for kind in _KINDS if kind.signature and re.match(kind.signature, start)), _kind_by_name(path))


def _count(module: str, document: Document) -> int:
    return int(importlib.import_module(module).count_pages(document.path)) or 1


def _read(module: str, document: Document) -> list[Part]:
    pages = within_one_request(importlib.import_module(module).read_pages(document.path, document.page))
    parts = [part for page in pages if not is_blank(page) for part in ("\n\n", page)][1:]
    if not parts:  # a model would invent its content
        raise (BlankPageError if document.page and _count(module, document) > 1 else DocumentError)("it is empty")
    return parts


def _with_plain_errors(job: Callable[[str, Document], _Result], module: str, document: Document) -> _Result:
    try:
        return job(module, document)
    except (DocumentError, MemoryError):
        raise
    except Exception as error:  # decoders fail in many ways on a damaged file
        raise DocumentError(f"cannot read it: {getattr(error, 'strerror', None) or error}") from None
