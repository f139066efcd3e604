"""Reads a text file or a workbook as pages of text."""

import functools
from collections.abc import Iterator
from pathlib import Path

from truecast.inputs.tables import WORKBOOKS
from truecast.spec.documents import DocumentError, encoding_of

MAX_BYTES = 64 << 20
PAGE_CHARACTERS = 4000
"""The length of a page, in a text that has no form feeds."""

_NOT_TEXT = "it is not a PDF, an image or text in UTF-8; save it as one of those"


def count_pages(path: Path) -> int:
    return len(_pages(path, path.stat().st_mtime_ns))


def read_pages(path: Path, page: int | None) -> list[str]:
    return [_text(path).replace("\f", "\n\n") if page is None else _pages(path, path.stat().st_mtime_ns)[page - 1]]


@functools.lru_cache(maxsize=4)
def _pages(path: Path, _version: int) -> list[str]:
    text = _text(path)
    return text.split("\f") if "\f" in text else list(_cut(text))


def _cut(text: str) -> Iterator[str]:
    """Cut it between paragraphs, or else between lines or words."""
    start = 0
    while len(text) - start > PAGE_CHARACTERS:
        limit = start + PAGE_CHARACTERS
        gaps = (text.rfind(gap, start + PAGE_CHARACTERS // 2, limit) + 1 for gap in ("\n\n", "\n", " "))
        end = next(filter(None, gaps), limit)
        yield text[start:end]
        start = end
    yield text[start:]


def _text(path: Path) -> str:
    if path.stat().st_size > MAX_BYTES:
        raise DocumentError(f"it is larger than {MAX_BYTES >> 20} MiB")
    if path.suffix.lower() in WORKBOOKS:
        from truecast.inputs.workbooks import sheet_texts

        return "\f".join(sheet_texts(path))
    with path.open("rb") as file:
        encoding = encoding_of(file.read(4))
    try:
        text = path.read_text(encoding)
    except UnicodeDecodeError:
        raise DocumentError(_NOT_TEXT) from None
    if "\0" in text:
        raise DocumentError(_NOT_TEXT)
    return text.rstrip()
