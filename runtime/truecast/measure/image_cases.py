"""Cases whose documents have images. Those wait on disk, since thousands of scans would not fit in memory."""

import json
import os
import tempfile
import weakref
from collections.abc import Callable
from functools import cached_property
from typing import IO, Any

from truecast.inputs.content import Content
from truecast.measure.cases import Case
from truecast.measure.records import read_record
from truecast.spec.documents import DocumentError

_PICTURE = "(an image)"


class ImageCase(Case):
    """Its `prompt`, which is all that a result keeps, has only the text."""

    load: Callable[[], Content]

    @property
    def content(self) -> Content:
        return self.load()


class ImageStore:
    """A temporary file that lasts as long as any of its cases."""

    def case(self, fields: dict[str, Any], content: list[dict[str, Any]], place: str) -> ImageCase:
        """Raises DocumentError."""
        try:
            start = self._file.seek(0, os.SEEK_END)
            size = self._file.write(json.dumps(content).encode())
            self._file.flush()
        except OSError as error:
            raise DocumentError(f"cannot keep the images in the temporary folder: {error.strerror}") from None
        text = "\n".join(part.get("text", _PICTURE) for part in content)
        own = {"prompt": text, "load": lambda: json.loads(os.pread(self._file.fileno(), size, start))}
        return read_record(ImageCase, fields | own, place)

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file
