"""The signing key of servers that were given none: one user's servers on one machine share it, and nobody else."""

import contextlib
import logging
import os
import secrets
import tempfile
from pathlib import Path

logger = logging.getLogger(__name__)


def local_signing_key() -> bytes:
    fresh = secrets.token_hex(32).encode()
    try:
        path = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "truecast", "cache-key")
        _create_once(path, fresh)
        key = path.read_bytes().strip()
    except (OSError, RuntimeError):
        key = b""
    if not key:
        logger.warning("TRUECAST_CACHE_KEY is not set and no key can be kept, so this server shares no grammar")
        return fresh
    logger.warning(
        "TRUECAST_CACHE_KEY is not set, so grammars are shared on this machine only", extra={"file": str(path)}
    )
    return key


def _create_once(path: Path, content: bytes) -> None:
    """Of servers that start together, one wins, and none sees half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, buffering=0) as draft, contextlib.suppress(FileExistsError):
        draft.write(content)
        path.hardlink_to(draft.name)
