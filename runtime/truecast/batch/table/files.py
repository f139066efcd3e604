"""The files of a table: each is replaced whole, and none that a person has changed is lost."""

import hashlib
import itertools
import os
import shutil
from pathlib import Path

from truecast.batch.output import is_own_line
from truecast.spec.documents import DocumentError


def answers_file(table: Path) -> Path:
    """The JSON Lines that the table is made from. Raises DocumentError if the table is not this command's."""
    answers = table.with_name(f"{table.name}.jsonl")
    try:
        if table.exists() and table.stat().st_size and not answers.exists():
            with table.open("rb") as file:
                start = file.read(100)
            if is_own_line(start):  # version 0.2.0 wrote JSON Lines under any name
                table.rename(answers)
            elif not _digests_file(table).exists():
                raise DocumentError(f"{table}: this command did not write it; name a new file")
    except OSError as error:
        raise DocumentError(f"cannot use {table}: {error.strerror}") from None
    return answers


class Drafts:
    """The hidden files in which a table is written before it replaces the old one."""

    def __init__(self, table: Path) -> None:
        self._digests = _digests_file(table)
        self._drafts: dict[Path, Path] = {}

    def of(self, path: Path) -> Path:
        path = path.resolve()
        return self._drafts.setdefault(path, path.with_name(f".{path.name}.draft"))

    def publish(self) -> dict[Path, Path]:
        """Put each draft in its place. Return the changed files that were in the way, with their new names."""
        with self._digests.open("a+") as file:
            file.writelines(f"{_digest(draft)}\n" for draft in self._drafts.values())
            file.seek(0)
            written = set(file.read().split())
        moved = {}
        for path, draft in self._drafts.items():
            if path.exists():
                shutil.copymode(path, draft)
                if path.stat().st_size and _digest(path) not in written:
                    names = (path.with_stem(f"{path.stem}-edited-{number}") for number in itertools.count(1))
                    moved[path] = path.rename(next(name for name in names if not name.exists()))
            draft.replace(path)
        return moved


def _digests_file(table: Path) -> Path:
    """The file with the digest of each version that this command has written of the table."""
    return table.with_name(f".{table.name}.written")


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        os.fsync(file.fileno())
        return hashlib.file_digest(file, "sha256").hexdigest()
