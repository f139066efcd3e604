"""A batch's file of JSON Lines, which is also the only record of its progress.

Each row gets one line, in one write. A later run keeps the lines that hold an answer, and drops failures and any line
that a kill left unfinished. The ids are kept in a temporary database on disk, so that memory does not grow with them.
"""

import contextlib
import json
import os
import shutil
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import filelock

from truecast.batch.backlog import Backlog, id_key
from truecast.batch.results import Result
from truecast.batch.rows import Row
from truecast.spec.documents import DocumentError

_ID_PREFIX = "batch_req_"
_LINE_START = f'{{"id":"{_ID_PREFIX}'.encode()


class Kept(NamedTuple):
    """An answer from an earlier run."""

    result: Result
    digest: str
    limit_digest: str = ""
    fingerprint: str = ""


class Output:
    def __init__(self, path: Path, file: BinaryIO, database: sqlite3.Connection) -> None:
        self.path = path
        self._file = file
        self._database = database
        self.schema_digests: defaultdict[str, set[str]] = defaultdict(set)
        """For each model name that selects a declared schema, the versions that the answers have."""

        database.execute("CREATE TABLE lines (id BLOB PRIMARY KEY, start INTEGER) WITHOUT ROWID")
        self._has_lines_to_drop = self._index()
        self._has_started = False

    def kept(self, custom_id: str) -> Kept | None:
        """The answer that an earlier run got for this id. Call it before `start`."""
        entry = self._entry(custom_id)
        return entry and Kept(_result(entry), *entry["id"].removeprefix(_ID_PREFIX).split("_"))

    def result(self, row: Row) -> Result:
        """What became of a row that had no fault. Call it once all have been written."""
        return _result(self._entry(row.custom_id))

    def forget(self, custom_id: str) -> None:
        """Drop an earlier answer, so that its row is sent again. Call it before `start`."""
        self._database.execute("DELETE FROM lines WHERE id = ?", (id_key(custom_id),))
        self._has_lines_to_drop = True

    def start(self) -> None:
        """Drop every line but the answers that are kept."""
        self._has_started = True
        if not self._has_lines_to_drop:
            return
        draft = self.path.with_name(f"{self.path.name}.draft")
        with draft.open("wb") as file:
            shutil.copymode(self.path, draft)
            file.writelines(map(self._line_at, self._database.execute("SELECT start FROM lines ORDER BY start")))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.path)
        self._file.close()
        self._file = self.path.open("a+b")
        self._index()

    def write(self, row: Row, result: Result) -> None:
        digests = "_".join(filter(None, (row.digest, row.limit_digest, row.fingerprint)))
        entry = {"id": _ID_PREFIX + digests, "custom_id": row.custom_id, "line": row.line} | result._asdict()
        start = self._file.seek(0, os.SEEK_END)
        self._file.write(json.dumps(entry, separators=(",", ":")).encode() + b"\n")
        self._file.flush()
        if not row.fault:  # it may have another row's id
            self._note(entry, start)

    def close(self) -> None:
        """Close the file. If the run was refused before it started, also remove the empty file that it made."""
        self._file.close()
        if not (self._has_started or self.path.stat().st_size):
            self.path.unlink()

    def _index(self) -> bool:
        """Note where each answer is, and return whether the file has any other line."""
        self._database.execute("DELETE FROM lines")
        self.schema_digests.clear()
        start, has_others = self._file.seek(0), False
        for number, line in enumerate(self._file, 1):
            if line.strip() and not is_own_line(line):
                raise DocumentError(f"{self.path}, line {number}: this command did not write it; name a new file")
            try:
                entry = json.loads(line)
            except ValueError:
                entry = None
            if line.endswith(b"\n") and entry and entry["error"] is None:
                self._note(entry, start)
            else:
                has_others = True
            start += len(line)
        return has_others

    def _note(self, entry: Any, start: int) -> None:
        self._database.execute("INSERT OR IGNORE INTO lines VALUES (?, ?)", (id_key(entry["custom_id"]), start))
        if entry["error"] is None and (digest := entry["response"]["body"].get("schema_digest")):
            self.schema_digests[str(entry["response"]["body"].get("model"))].add(str(digest))

    def _entry(self, custom_id: str) -> Any:
        found = self._database.execute("SELECT start FROM lines WHERE id = ?", (id_key(custom_id),)).fetchone()
        return found and json.loads(self._line_at(found))

    def _line_at(self, found: tuple[int]) -> bytes:
        self._file.seek(found[0])
        return self._file.readline()


def is_own_line(line: bytes) -> bool:
    """Whether this command wrote the line, of which a kill or a power cut may have left only the start."""
    return line.startswith(_LINE_START) or _LINE_START.startswith(line.rstrip(b"\0"))


@contextlib.contextmanager
def open_output(path: Path) -> Iterator[tuple[Output, Backlog]]:
    """Lock and open the file of answers, with an empty backlog. Raises DocumentError."""
    path = path.resolve()
    try:
        with (
            filelock.FileLock(f"{path}.lock", timeout=0),
            contextlib.closing(sqlite3.connect("")) as database,
            path.open("a+b") as file,
            contextlib.closing(Output(path, file, database)) as output,
        ):
            yield output, Backlog(database)
    except filelock.Timeout:
        raise DocumentError(f"another run is writing {path}") from None
    except OSError as error:
        raise DocumentError(f"cannot write {error.filename or path}: {error.strerror}") from None
    except sqlite3.OperationalError as error:
        raise DocumentError(f"cannot keep a copy of the rows in the temporary folder: {error}") from None


def _result(entry: Any) -> Result:
    return Result(entry["response"], entry["error"])
