"""Reads documents away from the event loop.

PDFs and images are decoded in worker processes. So they use several cores, and a file that crashes or hangs its decoder
fails alone.
"""

import asyncio
import contextlib
import importlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from truecast.inputs.content import Part, within_one_request
from truecast.inputs.documents import IMAGES, PDFS, Document
from truecast.inputs.extra import require
from truecast.inputs.tables import WORKBOOKS
from truecast.inputs.values import is_blank
from truecast.isolation.errors import IsolationError
from truecast.isolation.pool import WorkerPool
from truecast.spec.documents import DocumentError

WORKERS = min(os.cpu_count() or 1, 8)
READING_SECONDS = 120
READING_BYTES = 2 << 30

_TEXTS = "truecast.inputs.texts"
_MODULES = dict.fromkeys(PDFS, "truecast.inputs.pdfs") | dict.fromkeys(IMAGES, "truecast.inputs.images")
_LIBRARIES = dict.fromkeys(PDFS, "pypdfium2") | dict.fromkeys(IMAGES, "PIL") | dict.fromkeys(WORKBOOKS, "openpyxl")

_Result = TypeVar("_Result")


class BlankPageError(DocumentError):
    """One page of several is empty, which is normal in a scan."""


def require_library(document: Document) -> None:
    """Raises MissingLibraryError."""
    if library := _LIBRARIES.get(document.path.suffix.lower()):
        require(library, document.path)


class DocumentReader(contextlib.AsyncExitStack):
    """An async context manager."""

    def __init__(self) -> None:
        super().__init__()
        self._pool: WorkerPool | None = None
        self._start = asyncio.Lock()
        self._turns = asyncio.Semaphore(WORKERS)

    async def pages(self, document: Document) -> list[Document]:
        """One that cannot be opened stays whole, and says why when it is read."""
        try:
            count = await self._run(_count, document)
        except DocumentError:
            return [document]
        return [document._replace(page=index + 1) for index in range(count)]

    async def read(self, document: Document) -> list[Part]:
        """Its texts and pictures, in order. Raises DocumentError, with a message that does not name the document."""
        return await self._run(_read, document)

    async def _run(self, job: Callable[[Document], _Result], document: Document) -> _Result:
        require_library(document)
        if (module := _module_name(document.path)) == _TEXTS:
            return await asyncio.to_thread(_with_plain_errors, job, document)
        async with self._start:
            self._pool = self._pool or await self.enter_async_context(_new_pool(module))
        try:
            async with self._turns:
                return await self._pool.run(_with_plain_errors, job, document)
        except IsolationError as error:
            raise DocumentError(f"reading it {error}") from None


def _new_pool(module: str) -> WorkerPool:
    return WorkerPool(
        "documents",
        size=WORKERS,
        seconds=READING_SECONDS,
        memory_bytes=READING_BYTES,
        initializer=_import,
        initargs=(module,),
    )


def _import(module: str) -> Any:
    return importlib.import_module(module)


def _module_name(path: Path) -> str:
    """Each of these modules has `count_pages` and `read_pages`."""
    return _MODULES.get(path.suffix.lower(), _TEXTS)


def _count(document: Document) -> int:
    return int(_import(_module_name(document.path)).count_pages(document.path)) or 1


def _read(document: Document) -> list[Part]:
    pages = within_one_request(_import(_module_name(document.path)).read_pages(document.path, document.page))
    parts = [part for page in pages if not is_blank(page) for part in ("\n\n", page)][1:]
    if not parts:  # a model would invent its content
        raise (BlankPageError if document.page and _count(document) > 1 else DocumentError)("it is empty")
    return parts


def _with_plain_errors(job: Callable[[Document], _Result], document: Document) -> _Result:
    if not document.path.is_file():  # a pipe would block for ever
        raise DocumentError("it is not an ordinary file" if document.path.exists() else "there is no such file")
    try:
        return job(document)
    except (DocumentError, MemoryError):
        raise
    except Exception as error:  # decoders fail in many ways on a damaged file
        raise DocumentError(f"cannot read it: {getattr(error, 'strerror', None) or error}") from None
