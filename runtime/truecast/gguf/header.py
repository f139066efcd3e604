"""Reads the header of a GGUF file from a stream.

The `gguf` package needs the whole file on disk, and takes seconds for a vocabulary.
"""

import math
import os
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import IO, Any, NamedTuple

from truecast.gguf.files import GgufError

EXPERTS = r"\.ffn_(up|down|gate|gate_up)_(ch|)exps"
"""Finds the names of the tensors that hold a layer's experts."""

_MAGIC, _VERSIONS = b"GGUF", (2, 3)
_ALIGNMENT = 32
_LFS_POINTER = b"vers"
_STRING, _ARRAY = 8, 9
_NUMBERS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_DAMAGED = "is damaged or incomplete"
_MAX_VALUE_BYTES = 1 << 28
_MAX_LAYERS = 4096


class Attention(NamedTuple):
    """The dimensions that decide the size of the KV cache."""

    layers: int
    """Of those that have one."""

    heads: int
    kv_heads: int
    head_size: int
    """Where layers differ, `kv_heads` is the most, and this gives the right total."""

    latent_size: int | None
    """With latent attention, the number of values that a layer caches per token in place of keys and values."""

    @property
    def values_per_token(self) -> int:
        return self.layers * (self.latent_size or 2 * self.kv_heads * self.head_size)


@dataclass(frozen=True)
class Header:
    metadata: Mapping[str, Any]
    """An array of strings, such as the vocabulary, is left out."""

    tensor_bytes: Mapping[str, int]

    def of_model(self, key: str, default: Any = None) -> Any:
        """A key that is named after the architecture, such as `llama.block_count`."""
        return self.metadata.get(f"{self.metadata.get('general.architecture')}.{key}", default)

    @property
    def attention(self) -> Attention:
        blocks = min(self.of_model("block_count", 0), _MAX_LAYERS)

        def by_layer(key: str, default: Any) -> Any:
            value = self.of_model(f"attention.{key}", default)
            return value if isinstance(value, tuple) else (value,) * blocks

        heads = max(by_layer("head_count", 0), default=0)
        kv_heads = by_layer("head_count_kv", by_layer("head_count", 0))
        kv_heads = kv_heads[: blocks - self.of_model("attention.shared_kv_layers", 0)]
        usual = self.of_model("embedding_length", 0) // (heads or 1)
        full = [self.of_model(f"attention.{part}_length", usual) for part in ("key", "value")]
        windowed = [self.of_model(f"attention.{part}_length_swa") for part in ("key", "value")]
        is_windowed = by_layer("sliding_window_pattern", False) if all(windowed) else (False,) * blocks
        values = sum(
            count * sum(windowed if flag is True else full) for count, flag in zip(kv_heads, is_windowed, strict=False)
        )
        cached, most = sum(map(bool, kv_heads)), max(kv_heads, default=0)
        return Attention(
            cached // (self.of_model("full_attention_interval") or 1),
            heads,
            most,
            math.ceil(values / (2 * cached * most or 1)),
            full[0] if self.of_model("attention.key_length_mla") else None,
        )


def read_header(file: IO[bytes]) -> Header:
    """It blocks. Raises GgufError."""
    reader = _Reader(file)
    magic = file.read(len(_MAGIC))
    if magic == _LFS_POINTER:
        raise GgufError("is only a pointer of Git LFS; fetch the file with `git lfs pull`")
    if magic != _MAGIC:
        raise GgufError("is not a GGUF file")
    version, tensors, keys = reader.numbers("IQQ")
    if version not in _VERSIONS:
        raise GgufError(f"has version {version} of GGUF, which llama.cpp does not read")
    metadata = {reader.string(): reader.value(*reader.numbers("I")) for _ in range(keys)}
    offsets = sorted(reader.tensor() for _ in range(tensors))
    alignment = metadata.get("general.alignment") or _ALIGNMENT
    data_bytes = reader.size - math.ceil(file.tell() / alignment) * alignment
    if offsets and offsets[-1][0] >= data_bytes:
        raise GgufError(f"{_DAMAGED}: it ends before its last tensor")
    sizes = {name: end - start for (start, name), (end, _) in pairwise([*offsets, (data_bytes, "")])}
    return Header({key: value for key, value in metadata.items() if value is not None}, sizes)


class _Reader:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.size = file.seek(0, os.SEEK_END)
        file.seek(0)

    def numbers(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(f"<{layout}", self._bytes(struct.calcsize(f"<{layout}")))

    def string(self) -> str:
        return self._bytes(*self.numbers("Q")).decode(errors="replace")

    def value(self, kind: int) -> Any:
        if kind == _STRING:
            return self.string()
        if kind != _ARRAY:
            return self._array(kind, 1)[0]
        kind, count = self.numbers("IQ")
        if kind != _STRING:
            return self._array(kind, count)
        for _ in range(count):
            self._bytes(*self.numbers("Q"))
        return None

    def tensor(self) -> tuple[int, str]:
        name, (dimensions,) = self.string(), self.numbers("I")
        self._bytes(8 * dimensions)
        return self.numbers("IQ")[1], name

    def _array(self, kind: int, count: int) -> tuple[Any, ...]:
        if kind not in _NUMBERS or count > _MAX_VALUE_BYTES:
            raise GgufError(f"{_DAMAGED}: its header cannot be read")
        return self.numbers(f"{count}{_NUMBERS[kind]}")

    def _bytes(self, count: int) -> bytes:
        if count > _MAX_VALUE_BYTES or len(read := self._file.read(count)) < count:
            raise GgufError(f"{_DAMAGED}: its header cannot be read")
        return read
