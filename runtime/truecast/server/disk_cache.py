"""The folder in which pods keep downloads and compiled kernels for later pods, and keeping it within its size.

Each entry has a marker file, on which every process that uses the entry holds a shared lock. The kernel releases that
however the process ends. Pruning removes an entry only if it has a marker, and can lock that alone.
"""

import asyncio
import contextlib
import fcntl
import logging
import os
import shutil
import time
from collections.abc import Iterator
from dataclasses import replace
from enum import StrEnum
from pathlib import Path

from huggingface_hub import CacheNotFound, constants, scan_cache_dir
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from truecast.spec.sizes import GIB

KERNELS_BYTES = 20 * GIB
"""The limit on the kernels of a cache that has no size. Its downloads are never removed."""

PRUNE_SECONDS = 300
_ABANDONED_SECONDS = 3600

logger = logging.getLogger(__name__)


class Kind(StrEnum):
    """The cache's subfolders. An entry's name is a commit, a folder and a file in them, respectively."""

    HUB = "hub"
    BUCKETS = "buckets"
    KERNELS = "kernels"


class DiskCache(Collector):
    """Its methods block. Without a folder they do nothing, and a fault in the folder never stops a model."""

    def __init__(self, folder: Path | None = None, max_bytes: int | None = None) -> None:
        self.folder = folder
        self._max_bytes = max_bytes or KERNELS_BYTES
        self._used_bytes: int | None = None
        self._is_all_pruned = max_bytes is not None

    @contextlib.contextmanager
    def adding(self) -> Iterator[None]:
        """Look entries up, hold them and write them within this. Nobody prunes meanwhile.

        A start prunes only once it holds all that it needs, or else after a failure, which may be a full disk.
        """
        try:
            with contextlib.ExitStack() as locks:
                self._share(locks, "lock")
                yield
        except Exception:
            self.prune()
            raise

    def hold(self, locks: contextlib.ExitStack, kind: Kind, name: str) -> None:
        """Keep an entry, which need not exist yet, until `locks` is closed."""
        is_users_own = kind is Kind.HUB and constants.HF_HUB_OFFLINE  # unless a pod has downloaded it before
        if self.folder and (not is_users_own or (_markers(self.folder) / f"{kind}.{name}").exists()):
            self._share(locks, f"{kind}.{name}")

    def prune(self) -> None:
        """Remove the entries that were used longest ago, until the rest fit."""
        if self.folder is None:
            return
        try:
            # If another process is adding, it prunes when it has started.
            with contextlib.suppress(BlockingIOError), _locked(_markers(self.folder) / "lock", alone=True):
                self._prune(self.folder)
            self._used_bytes = self._measure(self.folder)
        except OSError as error:
            logger.warning("cannot prune the disk cache", extra={"cause": str(error)})

    async def keep_pruning(self) -> None:
        """Other pods stop using entries. Pruning also records that the others are still in use."""
        while True:
            await asyncio.to_thread(self.prune)
            await asyncio.sleep(PRUNE_SECONDS)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        if self._used_bytes is not None:
            yield GaugeMetricFamily(
                "truecast_disk_cache_bytes",
                "What the cache of downloads and kernels holds. If no size is set for it, only kernels count.",
                self._used_bytes,
            )
            yield GaugeMetricFamily(
                "truecast_disk_cache_limit_bytes", "The size to which the disk cache is pruned.", self._max_bytes
            )

    def _share(self, locks: contextlib.ExitStack, name: str) -> None:
        if self.folder is None:
            return
        try:
            locks.enter_context(_locked(marker := _markers(self.folder) / name, alone=False))
            marker.touch()
        except OSError as error:  # a claim that is filled in advance may be read-only
            logger.warning("cannot lock the disk cache", extra={"cause": str(error)})

    def _measure(self, folder: Path) -> int:
        return _size(folder if self._is_all_pruned else folder / Kind.KERNELS)

    def _prune(self, folder: Path) -> None:
        unused = []
        for kind in Kind if self._is_all_pruned else [Kind.KERNELS]:
            for marker in _markers(folder).glob(f"{kind}.*"):
                try:
                    with _locked(marker, alone=True):
                        unused.append((marker.stat().st_mtime, kind, marker))
                except BlockingIOError:
                    marker.touch()
        for _, kind, marker in sorted(unused):
            if self._measure(folder) <= self._max_bytes:
                return
            name = marker.name.removeprefix(f"{kind}.")
            logger.info("removing an entry of the disk cache", extra={"kind": kind, "entry": name})
            (_remove_commit if kind is Kind.HUB else _remove_files)(folder / kind, name)
            marker.unlink()


def _markers(folder: Path) -> Path:
    return folder / "in-use"


@contextlib.contextmanager
def _locked(path: Path, *, alone: bool) -> Iterator[None]:
    """A shared lock is waited for. If one cannot be had alone, it raises BlockingIOError."""
    path.parent.mkdir(exist_ok=True)
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if alone else fcntl.LOCK_SH)
        yield
    finally:
        os.close(descriptor)


def _size(folder: Path) -> int:
    total = 0
    for parent, _, files in os.walk(folder):
        for name in files:
            with contextlib.suppress(FileNotFoundError):  # a download has renamed it
                total += Path(parent, name).lstat().st_size
    return total


def _remove_commit(folder: Path, commit: str) -> None:
    """The library keeps the files that another commit has too. Copies of a repository have the same commits."""
    with contextlib.suppress(CacheNotFound):
        cache = scan_cache_dir(folder)
        for repository in cache.repos:
            if any(each.commit_hash == commit for each in repository.revisions):
                replace(cache, repos=frozenset([repository])).delete_revisions(commit).execute()
    for part in folder.glob("*/blobs/*.incomplete"):
        if time.time() - part.stat().st_mtime > _ABANDONED_SECONDS:
            part.unlink()


def _remove_files(folder: Path, name: str) -> None:
    """With what was only partly written, and the links that lead to it."""
    entry = folder / name
    if entry.is_dir():  # first, or an interruption would leave a folder that looks complete
        entry.rename(entry.with_suffix(f".removed-{time.time_ns()}"))
    for path in list(folder.glob("*")):
        if path.is_symlink():
            if path.readlink().name == name:
                path.unlink()
        elif path.name.partition(".")[0] == name:
            (shutil.rmtree if path.is_dir() else Path.unlink)(path)
