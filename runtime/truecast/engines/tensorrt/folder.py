"""The folder through which the server and the engine's ranks talk. Grammars go one way, and reports the other.

Files, because a rank may be inside a CUDA callback, where it must not wait for another process.
"""

import dataclasses
import fcntl
import json
import os
from dataclasses import dataclass
from pathlib import Path

from truecast.grammars.compiled import Vocabulary


@dataclass(slots=True)
class RankReport:
    pid: int
    xgrammar_version: str

    scope: str | None = None
    """The scope of the rank's grammar keys, which names its vocabulary. None if the hook does not fit."""

    problem: str | None = None
    """Why the rank is compiling for itself."""

    loads: int = 0
    compiles: int = 0
    latest_load_seconds: list[float] = dataclasses.field(default_factory=list)

    slow_grammars: dict[str, float] = dataclasses.field(default_factory=dict)
    """By key, the time at which an answer's masks were last too slow."""


class HookFolder:
    def __init__(self, path: Path) -> None:
        self._grammars = path / "grammars"
        self._ranks = path / "ranks"
        self._grammars.mkdir(exist_ok=True)
        self._ranks.mkdir(exist_ok=True)

    def write_grammar(self, key: str, compressed: bytes) -> None:
        _write_whole(self._grammars / key, compressed)

    def read_grammar(self, key: str) -> bytes:
        return (self._grammars / key).read_bytes()

    def remove_grammar(self, key: str) -> None:
        (self._grammars / key).unlink(missing_ok=True)

    def write_vocabulary(self, scope: str, vocabulary: Vocabulary) -> None:
        _write_whole(self._ranks / f"{scope}.vocabulary", vocabulary.serialized.encode())

    def read_vocabulary(self, scope: str) -> Vocabulary:
        return Vocabulary((self._ranks / f"{scope}.vocabulary").read_bytes().decode())

    def write_report(self, report: RankReport) -> None:
        _write_whole(self._ranks / f"{report.pid}.json", json.dumps(dataclasses.asdict(report)).encode())

    def read_reports(self) -> list[RankReport]:
        return [RankReport(**json.loads(path.read_bytes())) for path in sorted(self._ranks.glob("*.json"))]

    def mark_alive(self) -> None:
        """Take a lock that only this process's end releases."""
        lock = os.open(self._ranks / f"{os.getpid()}.lock", os.O_CREAT | os.O_RDONLY, 0o600)
        fcntl.flock(lock, fcntl.LOCK_SH)

    def is_alive(self, pid: int) -> bool:
        with (self._ranks / f"{pid}.lock").open() as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False


def _write_whole(path: Path, content: bytes) -> None:
    draft = path.with_name(f"{path.name}.{os.getpid()}.draft")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
