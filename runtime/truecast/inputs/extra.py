"""The libraries for PDFs, images and workbooks are in an extra, so that the container images stay small."""

from importlib.util import find_spec
from pathlib import Path

from truecast.spec.documents import DocumentError


class MissingLibraryError(DocumentError):
    """Every other file of the kind would fail too."""


def require(module: str, path: Path) -> None:
    if find_spec(module) is None:
        raise MissingLibraryError(f"{path} needs libraries that are not installed; install truecast[documents]")
