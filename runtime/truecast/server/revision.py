"""Follows what the operator tells the running pods of a revision."""

import asyncio
import contextlib
from collections.abc import Mapping
from pathlib import Path

from pydantic import ValidationError

from truecast.server.reloading import POLL_SECONDS
from truecast.spec.documents import DocumentError, read_text
from truecast.spec.release import RevisionFile


class RevisionFollower:
    def __init__(self, path: Path | None) -> None:
        """Outside a cluster there is no file. In one, the metrics are private until the file says otherwise."""
        self._path = path
        self.file = RevisionFile(private_metrics=path is not None)

    def reload(self) -> RevisionFile:
        """It blocks. A file that cannot be read changes nothing."""
        if self._path:
            with contextlib.suppress(DocumentError, ValidationError):
                self.file = RevisionFile.model_validate_json(read_text(self._path))
        return self.file

    async def follow(self) -> None:
        while self._path:
            await asyncio.sleep(POLL_SECONDS)
            await asyncio.to_thread(self.reload)

    def mismatch(self, loaded: Mapping[str, str]) -> str | None:
        """Pods that start together can load different weights. The revision is pinned to those of one of them."""
        others = [source for source, version in loaded.items() if self.file.weights.get(source, version) != version]
        return f"another pod of this revision loaded a different version of {others[0]}" if others else None
