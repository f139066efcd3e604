"""Makes GGUF files with llama.cpp's own converter. As a program, it converts the test model."""

import contextlib
import io
import logging
import runpy
import struct
import sys
from pathlib import Path
from unittest import mock

from tests.support.model import model_folder

TOOLS = Path(__file__).parents[2] / ".tools"
SOURCE = TOOLS / "llama-cpp/source/vendor/llama.cpp"
TEST_MODEL = TOOLS / "gguf/smollm2-135m-q8_0.gguf"


def convert(folder, file, kind="f32", *options):
    """It runs in this process, since importing torch takes longer than converting a tiny model."""
    arguments = ["convert", str(folder), "--outfile", str(file), "--outtype", kind, *options]
    with (
        mock.patch.object(sys, "argv", arguments),
        mock.patch.object(sys, "path", [str(SOURCE), *sys.path]),
        mock.patch.object(logging, "basicConfig"),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        runpy.run_path(str(SOURCE / "convert_hf_to_gguf.py"), run_name="__main__")
    return file


def with_metadata(source, target, added):
    """A copy with further keys, whose values are numbers, texts or lists of whole numbers."""

    def text(value):
        return struct.pack("<Q", len(value.encode())) + value.encode()

    def entry(key, value):
        if isinstance(value, list):
            return text(key) + struct.pack(f"<IIQ{len(value)}i", 9, 5, len(value), *value)
        if isinstance(value, str):
            return text(key) + struct.pack("<I", 8) + text(value)
        return text(key) + (struct.pack("<II", 4, value) if isinstance(value, int) else struct.pack("<If", 6, value))

    entries = b"".join(entry(*each) for each in added.items())
    entries += entry("padding", " " * (-len(entries + entry("padding", "")) % 32))  # the tensors stay aligned
    data = source.read_bytes()
    (keys,) = struct.unpack_from("<Q", data, 16)
    target.write_bytes(data[:16] + struct.pack("<Q", keys + len(added) + 1) + entries + data[24:])
    return target


if __name__ == "__main__":
    wanted = Path(sys.argv[1])
    convert(model_folder(), wanted.with_suffix(".partial"), "q8_0").rename(wanted)
