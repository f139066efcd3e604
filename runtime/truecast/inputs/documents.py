"""Finds the documents in a folder."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from truecast.inputs.tables import is_table
from truecast.spec.documents import DocumentError

PDFS = (".pdf",)
IMAGES = (".png", ".jpg", ".jpeg", ".jfif", ".webp", ".gif", ".tif", ".tiff", ".bmp")
TEXTS = (".txt", ".text", ".md", ".html", ".htm", ".xml", ".eml")
LABELS = ".json"
"""The labels of a.pdf are in a.json."""

_SUFFIXES = PDFS + IMAGES + TEXTS
_BATCH_FILES = (".jsonl", ".lock", ".draft")
_CLUTTER = ("thumbs.db", "desktop.ini", "__macosx", "__pycache__")


class Document(NamedTuple):
    path: Path
    name: str
    """Its path within the folder."""

    page: int | None = None
    """From 1, or None for all of it."""

    @property
    def label(self) -> str:
        return self.name if self.page is None else f"{self.name}#page={self.page}"


def names_documents(path: Path) -> bool:
    """Whether it is a folder, or has the name of a document."""
    return path.suffix.lower() in _SUFFIXES or path.is_dir()


def holds_rows(path: Path) -> bool:
    """Whether a file in a folder of documents is their labels or their answers, and not one of them."""
    if path.suffix == LABELS:
        return any(path.with_suffix(each).exists() for suffix in _SUFFIXES for each in (suffix, suffix.upper()))
    return is_table(path) or path.suffix.lower() in _BATCH_FILES


def find_documents(path: Path) -> Iterator[Document]:
    """A file itself, or the files in a folder and below it, by name. Hidden ones are left out. Raises DocumentError."""
    if not path.is_dir():
        yield Document(path, path.name)
        return
    yield from (Document(each, each.relative_to(path).as_posix()) for each in _files(path, frozenset()))


def _files(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in above:  # a link that leads in a circle
        return
    try:
        with os.scandir(folder) as entries:
            listed = sorted((entry.name, entry.is_dir()) for entry in entries)
    except OSError as error:
        raise DocumentError(f"cannot read {folder}: {error.strerror}") from None
    for name, is_folder in listed:
        if not name.startswith((".", "~$")) and name.lower() not in _CLUTTER:
            yield from _files(folder / name, above | {real}) if is_folder else [folder / name]
