"""Chooses one model among the GGUF files of a source. Repositories often hold a dozen quantizations of one."""

import os
import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

SUFFIX = ".gguf"
_LISTED_NAMES = 30
_PART = re.compile(r"(.*)-[0-9]{5}-of-([0-9]{5})(\.gguf)", re.IGNORECASE)
_ON_THE_HUB = re.compile(r"(?P<source>(hf://)?\w[-\w.]*/[-\w.]+)/(?P<file>.+)")
_IN_A_FOLDER = re.compile(r"(?=[/.~]|(?!hf:)\w+://.+/)(?P<source>.*)/(?P<file>.+)")
# Files that go with a model and are none: a projector for images, an importance matrix, and macOS's attributes.
_NO_MODEL = re.compile(r"mmproj|^imatrix|^\.", re.IGNORECASE)


class GgufError(Exception):
    """The message continues a sentence that starts with the name of the source or the file."""


def is_gguf(name: str) -> bool:
    return name.lower().endswith(SUFFIX)


def names_gguf(model: str) -> bool:
    """Whether a model that is given without an engine is GGUF. By custom, such a repository's name ends in that."""
    if os.path.isdir(model):  # noqa: PTH112 (Path raises on a long name)
        return any(Path(model).glob(f"*{SUFFIX}")) and not Path(model, "config.json").exists()
    return model.rstrip("/").lower().endswith("gguf")


def source_and_file(model: str, model_file: str | None) -> tuple[str, str | None]:
    """Where spec.model is the file itself, it is split into its folder or its repository, and the rest. It blocks."""
    if not is_gguf(model):
        return model, model_file
    if os.path.isfile(model):  # noqa: PTH113 (Path raises on a long name)
        model = os.path.join(".", model)  # noqa: PTH118 (Path drops the dot)
    if split := _ON_THE_HUB.fullmatch(model) or _IN_A_FOLDER.fullmatch(model):
        return split["source"] or "/", split["file"]
    return model, model_file  # the name of a repository may end like a file's


def parts_of(name: str) -> list[str]:
    """The files of the model that this file belongs to, in order. A large model is split into several."""
    if not (part := _PART.fullmatch(name)) or not int(part[2]):
        return [name]
    return [f"{part[1]}-{number:05}-of-{part[2]}{part[3]}" for number in range(1, int(part[2]) + 1)]


def choose_files(names: Iterable[str], wanted: str | None) -> list[str]:
    """The parts of the model that `wanted` names, or of the only one. Raises GgufError."""
    present = set(filter(is_gguf, names))
    models = sorted({parts_of(name)[0] for name in present if not _NO_MODEL.search(PurePosixPath(name).name)})
    listed = ", ".join(models[:_LISTED_NAMES]) + (", ..." if models[_LISTED_NAMES:] else "")
    if wanted and present.isdisjoint(parts_of(wanted)):
        raise GgufError(f"has no {wanted}" + (f"; it has {listed}" if models else ""))
    if not wanted and not models:
        raise GgufError("has no GGUF file; use another engine, or convert it with llama.cpp's convert_hf_to_gguf.py")
    if not wanted and models[1:]:
        raise GgufError(f"has several models; set spec.modelFile to one of {listed}")
    parts = parts_of(wanted or models[0])
    if missing := next((part for part in parts if part not in present), None):
        raise GgufError(f"has no {missing}, which is a part of the model")
    return parts


def local_files(folder: Path, wanted: str | None) -> list[Path]:
    """Like `choose_files`, for a folder and the folders in it. It blocks."""
    found = [folder / part for part in parts_of(wanted)] if wanted else []
    if not any(path.is_file() for path in found):
        found = [*folder.glob("*"), *folder.glob("*/*")]
    names = (path.relative_to(folder).as_posix() for path in found if is_gguf(path.name) and path.is_file())
    return [folder / name for name in choose_files(names, wanted)]
