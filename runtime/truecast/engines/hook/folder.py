"""The folder in which the server passes grammars to the engine's processes, and they pass reports back.

Files are used because a process may be inside a CUDA callback, where it must not wait for another process.
"""

import dataclasses
import fcntl
import json
import os
from dataclasses import dataclass
from pathlib import Path

from truecast.grammars.compiled import decompress
from truecast.grammars.vocabulary import Vocabulary


@dataclass(slots=True)
class ProcessReport:
    pid: int
    xgrammar_version: str

    scope: str | None = None
    """The process's GrammarKeys.scope, which identifies its vocabulary. None if the hook could not attach."""

    problem: str | None = None
    """Why the process cannot load the server's grammars."""

    loads: int = 0
    compiles: int = 0
    latest_load_seconds: list[float] = dataclasses.field(default_factory=list)

    mask_faults: dict[str, str] = dataclasses.field(default_factory=dict)
    """The latest requests whose masks failed, each with the name of its MaskFault."""

    fault: str | None = None
    """Why the engine has stopped."""

    fault_time: float = 0
    """When vLLM logged that, on the monotonic clock, which all processes of a machine share."""

    context_length: int | None = None
    """The context length that the engine chose. Only the process that admits requests reports it."""


class HookFolder:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._grammars = path / "grammars"
        self._reports = path / "reports"
        self._marker = path / "marker"
        self._locks: dict[int, int] = {}

    def create(self) -> bool:
        """Make the folder, or what is missing of it. Returns whether anything was.

        The marker is the oldest file, so a program that deletes old temporary files gets to it first.
        """
        if all(map(Path.exists, (self._grammars, self._reports, self._marker))):
            return False
        for folder in (self._path, self._grammars, self._reports):
            folder.mkdir(mode=0o700, exist_ok=True)
        self._marker.touch()
        return True

    def write_grammar(self, key: str, compressed: bytes) -> None:
        _write_atomically(self._grammars / key, compressed)

    def read_grammar(self, key: str) -> str:
        return decompress((self._grammars / key).read_bytes())

    def remove_grammar(self, key: str) -> None:
        (self._grammars / key).unlink(missing_ok=True)

    def write_vocabulary(self, scope: str, vocabulary: Vocabulary) -> None:
        _write_atomically(self._reports / f"{scope}.vocabulary", vocabulary.serialize())

    def read_vocabulary(self, scope: str) -> Vocabulary:
        return Vocabulary.deserialize((self._reports / f"{scope}.vocabulary").read_bytes())

    def write_report(self, report: ProcessReport) -> None:
        _write_atomically(self._reports / f"{report.pid}.json", json.dumps(dataclasses.asdict(report)).encode())

    def read_reports(self) -> list[ProcessReport]:
        return [ProcessReport(**json.loads(path.read_bytes())) for path in sorted(self._reports.glob("*.json"))]

    def mark_alive(self) -> None:
        """Take a file lock that is released only when this process exits. `is_alive` tests it."""
        lock = os.open(self._reports / f"{os.getpid()}.lock", os.O_CREAT | os.O_RDONLY, 0o600)
        fcntl.flock(lock, fcntl.LOCK_SH)

    def is_alive(self, pid: int) -> bool:
        if pid not in self._locks:  # it stays open, so that it can be tested after its file is deleted
            self._locks[pid] = os.open(self._reports / f"{pid}.lock", os.O_RDONLY)
        try:
            fcntl.flock(self._locks[pid], fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        return False

    def close(self) -> None:
        while self._locks:
            os.close(self._locks.popitem()[1])


def _write_atomically(path: Path, content: bytes) -> None:
    temporary = path.with_name(f"{path.name}.{os.getpid()}.draft")
    try:
        temporary.write_bytes(content)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
