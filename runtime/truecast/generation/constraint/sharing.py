"""The form in which servers share a Guide, and the key under which they do."""

import hashlib
import json
import time
from collections.abc import Callable
from dataclasses import astuple, fields
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import zstandard

import truecast.constraints
from truecast.constraints.shapes import Shapes
from truecast.generation.constraint.guide import Guide, build_guide
from truecast.generation.constraint.spec import OutputSpec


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
    document = json.dumps(astuple(guide), ensure_ascii=False, default=_encoded)
    return zstandard.compress(document.encode(errors="surrogatepass"))


def _encoded(value: bytes | frozenset[str]) -> str | list[str]:
    return value.decode("latin-1") if isinstance(value, bytes) else sorted(value)


def decode_guide(encoded: bytes) -> Guide:
    values = zip(fields(Guide), json.loads(zstandard.decompress(encoded)), strict=True)
    return Guide(*(_DECODERS.get(field.name, lambda value: value)(value) for field, value in values))


# For the fields of a Guide whose types JSON does not have.
_DECODERS: dict[str, Callable[[Any], Any]] = {
    "rules": lambda text: text.encode("latin-1"),
    "answer_rules": lambda text: text.encode("latin-1"),
    "checked": tuple,
    "ignored": tuple,
    "rule_fields": frozenset,
    "shapes": lambda shapes: {name: Shapes.from_lists(each) for name, each in shapes.items()},
}
