"""API keys from a file or a mounted Secret, which may change while the server runs."""

import asyncio
import hashlib
import hmac
import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from truecast.protocol.errors import UnauthorizedError

POLL_SECONDS = 1
KEY_HEADERS = ("authorization", "x-api-key")

logger = logging.getLogger(__name__)


class Credentials(NamedTuple):
    """The values of KEY_HEADERS. Anthropic's clients use the second."""

    authorization: str = ""
    api_key: str = ""

    @classmethod
    def from_headers(cls, headers: Mapping[str, str]) -> "Credentials":
        return cls(*(headers.get(name, "") for name in KEY_HEADERS))


class ApiKey(NamedTuple):
    name: str
    """The name of its file, which in a Secret is that of its entry."""

    secret: str


class ApiKeys:
    """The set of valid API keys. Every request is refused until a key has been read."""

    def __init__(self, path: Path) -> None:
        """`path` is a file with one key a line, or a folder of such files."""
        self._path = path
        self._names: dict[bytes, str] = {}
        """By the digest of each key."""

    def __len__(self) -> int:
        return len(self._names)

    @property
    def names(self) -> set[str]:
        return set(self._names.values())

    def authorize(self, credentials: Credentials) -> ApiKey:
        """Return the valid key among the credentials. Raises UnauthorizedError."""
        scheme, _, bearer = credentials.authorization.partition(" ")
        for key in (bearer.strip() if scheme.lower() == "bearer" else "", credentials.api_key.strip()):
            # All digests have the same length and all are compared, so the timing reveals nothing about any key.
            offered = _digest(key)
            if names := [name for known, name in self._names.items() if hmac.compare_digest(offered, known)]:
                return ApiKey(names[0], key)
        cause = "the API key is not valid" if any(credentials) else "an API key is needed"
        raise UnauthorizedError(f"{cause}; send one in the header `Authorization: Bearer KEY` or `x-api-key: KEY`")

    def reload(self) -> None:
        """Read the keys again. On failure it raises OSError or UnicodeError, and keeps the previous keys."""
        lines = {
            file.name: file.read_text("utf-8-sig").splitlines() for file in sorted(_files(self._path), reverse=True)
        }
        names = {_digest(line.strip()): name for name in lines for line in lines[name] if line.strip()}
        if names != self._names:
            self._names = names
            logger.info("read the API keys", extra={"keys": len(names)})

    async def follow(self, on_read: Callable[[], None] = lambda: None) -> None:
        failing = False
        while True:
            try:
                await asyncio.to_thread(self.reload)
                on_read()
                failing = False
            except (OSError, UnicodeError) as error:
                if not failing:
                    logger.warning(
                        "cannot read the API keys; keeping the previous ones", extra={"cause": type(error).__name__}
                    )
                failing = True
            await asyncio.sleep(POLL_SECONDS)


def _files(path: Path) -> list[Path]:
    # The kubelet keeps its own entries in a Secret's folder, under names that start with two dots.
    return [each for each in path.iterdir() if not each.name.startswith("..")] if path.is_dir() else [path]


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="replace")).digest()
