"""Keeps what an engine has compiled for the later pods of its revision.

The engine compiles in the pod's own home folder. A pod that has started puts that into the disk cache as one archive,
so no pod reads what another is writing. The archive holds code, and other models can write to the cache. So it is
signed with a key that only this model's pods have.
"""

import contextlib
import hashlib
import hmac
import logging
import os
import secrets
import shutil
import tarfile
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from truecast.server.disk_cache import DiskCache, Kind

_CHUNK_BYTES = 1 << 20
_SIGNATURE_BYTES = hashlib.sha256().digest_size

logger = logging.getLogger(__name__)


class Kernels:
    """Its methods block, and raise nothing: without the archive, the engine compiles again."""

    def __init__(self, cache: DiskCache, key: str | None, revision: str, folders: Sequence[str]) -> None:
        """`folders` are those under HOME to which the engine writes."""
        self._cache = cache
        self._archive = cache.folder / Kind.KERNELS / revision if cache.folder and key and folders else None
        self._key = f"{key} {revision}".encode()
        self._folders = folders
        self._restored: set[str] = set()
        self._locks = contextlib.ExitStack()
        self.close = self._locks.close

    def restore(self) -> None:
        if self._archive is None:
            return
        try:
            # What is checked and unpacked is a copy, which nobody else can change in between.
            with self._cache.adding(), tempfile.TemporaryFile() as copy:
                self._cache.hold(self._locks, Kind.KERNELS, self._archive.name)
                if self._archive.exists():
                    with self._archive.open("rb") as stored:
                        signature = stored.read(_SIGNATURE_BYTES)
                        shutil.copyfileobj(stored, copy, _CHUNK_BYTES)
                    copy.seek(0)
                    if not hmac.compare_digest(signature, self._signature(copy)):
                        raise OSError("they are damaged, or this model has not written them")
                    copy.seek(0)
                    self._unpack(copy)
                    logger.info("restored the compiled kernels", extra={"files": len(self._restored)})
        except OSError as error:
            logger.warning("cannot restore the compiled kernels", extra={"cause": str(error)})

    def save(self) -> None:
        """If the engine has compiled anything that the archive lacks, as it does on another kind of GPU."""
        if self._archive is None:
            return
        partial = self._archive.with_suffix(f".{secrets.token_hex(8)}")
        try:
            if (files := self._files()) <= self._restored:
                return
            with self._cache.adding(), tempfile.TemporaryFile() as copy:
                self._pack(files, copy)
                copy.seek(0)
                signature = self._signature(copy)
                copy.seek(0)
                partial.parent.mkdir(exist_ok=True)
                with partial.open("xb") as stored:
                    stored.write(signature)
                    shutil.copyfileobj(copy, stored, _CHUNK_BYTES)
                partial.replace(self._archive)
            logger.info("saved the compiled kernels", extra={"files": len(files)})
        except OSError as error:
            logger.warning("cannot save the compiled kernels", extra={"cause": str(error)})
            with contextlib.suppress(OSError):
                partial.unlink()

    def discard(self) -> None:
        """After a start that has failed with restored kernels, so that they cannot fail every later start too."""
        if self._archive and self._restored:
            with contextlib.suppress(OSError):
                self._archive.unlink()
            for folder in self._folders:  # they outlive a restart of the container
                shutil.rmtree(self._home / folder, ignore_errors=True)

    @property
    def _home(self) -> Path:
        return Path.home()

    def _signature(self, file: IO[bytes]) -> bytes:
        signer = hmac.new(self._key, digestmod=hashlib.sha256)
        while chunk := file.read(_CHUNK_BYTES):
            signer.update(chunk)
        return signer.digest()

    def _files(self) -> set[str]:
        paths = (path for folder in self._folders for path in (self._home / folder).rglob("*"))
        return {str(path.relative_to(self._home)) for path in paths if path.is_file() and not path.is_symlink()}

    def _pack(self, files: set[str], target: IO[bytes]) -> None:
        with tarfile.open(fileobj=target, mode="w", dereference=True) as archive:
            for name in sorted(files):
                with contextlib.suppress(FileNotFoundError):  # a temporary file of a compiler
                    archive.add(self._home / name, name)

    def _unpack(self, source: IO[bytes]) -> None:
        """Build tools compare the times of the files, so those are restored too."""
        with tarfile.open(fileobj=source) as archive:
            for member in archive:
                if member.isfile() and (content := archive.extractfile(member)):
                    self._restored.add(member.name)
                    (path := self._home / member.name).parent.mkdir(parents=True, exist_ok=True)
                    with path.open("wb") as file:
                        shutil.copyfileobj(content, file, _CHUNK_BYTES)
                    os.utime(path, (int(member.mtime), int(member.mtime)))
