"""The format of Redis entries. An entry holds a compiled grammar, the reason for a refusal, or a guide.

Each entry is signed together with its cache key. A compiled grammar is parsed by native code, so the signature is
checked before any content is parsed.
"""

import contextlib
import hmac
import logging
import os
import secrets
import struct
import tempfile
from dataclasses import dataclass
from pathlib import Path

import zstandard

from truecast.grammars.compiled import CompiledGrammar
from truecast.grammars.limits import MAX_ENTRY_BYTES

_FORMAT = b"truecast/1\n"
_SIGNATURE_BYTES = 32
_HEADER = struct.Struct("!11pI")  # the backend, which is empty for a refusal, and the length of the text

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Refusal:
    message: str


Outcome = CompiledGrammar | Refusal


class RejectedEntryError(Exception):
    """An entry is not usable. The only argument is the reason, which is used as a metric label."""


def encode_entry(secret: bytes, key: str, outcome: Outcome) -> bytes:
    if isinstance(outcome, Refusal):
        backend, text, grammar = "", outcome.message, b""
    else:
        backend, text, grammar = outcome.backend, outcome.text, outcome.compressed
    packed = zstandard.compress(text.encode())
    return signed(secret, key, _HEADER.pack(backend.encode(), len(packed)) + packed + grammar)


def decode_entry(secret: bytes, key: str, entry: bytes) -> Outcome:
    body = verified(secret, key, entry)
    backend, length = _HEADER.unpack_from(body)
    end = _HEADER.size + length
    text = zstandard.decompress(body[_HEADER.size : end]).decode()
    return CompiledGrammar(key, backend.decode(), text, body[end:]) if backend else Refusal(text)


def signed(secret: bytes, key: str, body: bytes) -> bytes:
    return _FORMAT + _sign(secret, key, body) + body


def verified(secret: bytes, key: str, entry: bytes) -> bytes:
    """Return the body of a signed entry. Raises RejectedEntryError."""
    if len(entry) > MAX_ENTRY_BYTES:
        raise RejectedEntryError("oversized")
    if not entry.startswith(_FORMAT):
        raise RejectedEntryError("format")
    rest = entry.removeprefix(_FORMAT)
    signature, body = rest[:_SIGNATURE_BYTES], rest[_SIGNATURE_BYTES:]
    if not hmac.compare_digest(signature, _sign(secret, key, body)):
        raise RejectedEntryError("signature")
    return body


def _sign(secret: bytes, key: str, body: bytes) -> bytes:
    return hmac.digest(secret, _FORMAT + key.encode() + b"\n" + body, "sha256")


def local_signing_key() -> bytes:
    """Return the signing key in this user's state folder, creating it on first use."""
    fresh = secrets.token_hex(32).encode()
    try:
        path = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "truecast", "cache-key")
        _create_once(path, fresh)
        key = path.read_bytes().strip()
    except (OSError, RuntimeError):
        key = b""
    if not key:
        logger.warning("TRUECAST_CACHE_KEY is not set and no key file can be used, so this server shares no grammars")
        return fresh
    logger.warning(
        "TRUECAST_CACHE_KEY is not set, so grammars are shared on this machine only", extra={"file": str(path)}
    )
    return key


def _create_once(path: Path, content: bytes) -> None:
    """Create the file atomically unless it exists, so that servers that start together read the same key."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, buffering=0) as temporary, contextlib.suppress(FileExistsError):
        temporary.write(content)
        path.hardlink_to(temporary.name)
