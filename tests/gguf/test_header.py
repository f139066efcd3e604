"""Headers that no converter writes. Those of real files are read in tests/engines/llama_cpp."""

import io
import struct

import pytest

from truecast.gguf.files import GgufError
from truecast.gguf.header import Header, read_header


def text(value):
    return struct.pack("<Q", len(value)) + value


WHOLE = b"GGUF" + struct.pack("<IQQ", 3, 2, 2)
WHOLE += text(b"tokens") + struct.pack("<IIQ", 9, 8, 2) + text(b"a") + text(b"b")
WHOLE += text(b"heads") + struct.pack("<IIQii", 9, 5, 2, 0, 8)
WHOLE += b"".join(text(name) + struct.pack("<IQIQ", 1, 8, 0, offset) for name, offset in ((b"last", 32), (b"first", 0)))
WHOLE += bytes(-len(WHOLE) % 32 + 96)


def test_numbers_and_the_sizes_of_tensors_are_read():
    assert read_header(io.BytesIO(WHOLE)) == Header({"heads": (0, 8)}, {"first": 32, "last": 64})


def test_a_file_that_is_cut_or_changed_anywhere_gives_no_other_error():
    for at in range(len(WHOLE) - 64):
        with pytest.raises(GgufError):
            read_header(io.BytesIO(WHOLE[:at]))
        try:
            read_header(io.BytesIO(WHOLE[:at] + b"\xff" + WHOLE[at + 1 :]))
        except GgufError as error:
            assert str(error).startswith(("is ", "has "))


def test_a_clone_without_git_lfs_is_named():
    with pytest.raises(GgufError, match="git lfs pull"):
        read_header(io.BytesIO(b"version https://git-lfs.github.com/spec/v1\n"))


@pytest.mark.parametrize(
    ("keys", "values"),
    [
        ({}, 4 * 2 * 8 * 64),
        ({"attention.head_count_kv": (0, 2, 0, 2)}, 2 * 2 * 2 * 64),
        ({"attention.head_count_kv": 2, "full_attention_interval": 4, "attention.key_length": 128}, 2 * (128 + 64)),
        ({"attention.head_count_kv": 1, "attention.key_length": 576, "attention.key_length_mla": 192}, 4 * 576),
        ({"attention.head_count": 0}, 0),
        (
            {"attention.sliding_window_pattern": (True, False) * 2, "attention.shared_kv_layers": 2}
            | {"attention.key_length_swa": 32, "attention.value_length_swa": 32},
            2 * 8 * (32 + 64),
        ),
    ],
    ids=["plain", "hybrid", "interval", "latent", "recurrent", "windowed"],
)
def test_the_cache_is_counted_for_the_layers_that_have_one(keys, values):
    keys = {"block_count": 4, "embedding_length": 512, "attention.head_count": 8} | keys
    metadata = {"general.architecture": "a"} | {f"a.{key}": value for key, value in keys.items()}
    assert Header(metadata, {}).attention.values_per_token == values
