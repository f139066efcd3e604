"""The libraries for PDFs, images and workbooks are in an extra, so that the container images stay small."""

import functools
from importlib.util import find_spec
from pathlib import Path

from truecast.spec.documents import DocumentError


class MissingLibraryError(DocumentError):
    """A kind of file cannot be read or written without the extra."""


@functools.cache  # a search of the import path takes longer than reading a short PDF
def _is_installed(module: str) -> bool:
    return find_spec(module) is not None


def require(module: str, path: Path) -> None:
    if not _is_installed(module):
        raise MissingLibraryError(f"{path} needs libraries that are not installed; install truecast[documents]")
