"""The form in which servers share a Guide, and the key under which they do."""

import hashlib
import json
import time
from functools import cache
from importlib.metadata import version
from pathlib import Path

import zstandard
from pydantic import TypeAdapter

import truecast.constraints
from truecast.generation.constraint.guide import Guide, build_guide
from truecast.generation.constraint.spec import OutputSpec

_GUIDE = TypeAdapter(Guide)


def build_timed(output: OutputSpec) -> tuple[Guide, float]:
    """Return the guide, and the CPU seconds that sharing it would save another server."""
    start = time.process_time()
    return build_guide(output), time.process_time() - start


def guide_key(output: OutputSpec) -> str:
    return hashlib.sha256(f"source {compiler_digest()}\n{output!a}".encode()).hexdigest()


@cache
def compiler_digest() -> str:
    """A hash of the code that decides a grammar. Builds between releases have the same version number."""
    digest = hashlib.sha256(f"{version('regex')} {version('jsonschema-rs')}".encode())
    for folder in (Path(truecast.constraints.__file__).parent, Path(__file__).parent):
        for path in sorted(folder.rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()


def encode_guide(guide: Guide) -> bytes:
    document = json.dumps(_GUIDE.dump_python(guide), ensure_ascii=False, default=_as_json)
    return zstandard.compress(document.encode(errors="surrogatepass"))


def decode_guide(encoded: bytes) -> Guide:
    fields = json.loads(zstandard.decompress(encoded))
    return _GUIDE.validate_python(fields | {name: fields[name].encode("latin-1") for name in ("rules", "answer_rules")})


def _as_json(value: bytes | frozenset[str]) -> str | list[str]:
    return value.decode("latin-1") if isinstance(value, bytes) else sorted(value)
