"""Finds a Pydantic class that a command names as module:Class or file.py:Class, and reads its JSON Schema."""

import json
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from truecast.constraints.source import Source
from truecast.spec.documents import DocumentError

_REFERENCE = re.compile(r"(?P<module>.+\.py|\w[\w.]*):(?P<name>[^\W\d][\w.]*)")


class Description(NamedTuple):
    schema: Source
    class_only: list[str]
    """The checks that the class makes and its JSON Schema does not state."""


def names_a_class(reference: str) -> bool:
    return reference.endswith(".py") or (bool(_REFERENCE.fullmatch(reference)) and not Path(reference).exists())


def class_command(reference: str) -> list[str]:
    """The command that runs `class_process` on the class. Raises DocumentError."""
    if not _REFERENCE.fullmatch(reference) or reference.endswith(".py"):
        raise DocumentError(f"name one of its Pydantic models, as {reference}:CLASS")
    module, _, name = reference.rpartition(":")
    folder, module = _importable(Path(module).resolve()) if module.endswith(".py") else (Path.cwd(), module)
    return [sys.executable, "-P", "-m", "truecast.client.class_process", str(folder), f"{module}:{name}"]


def describe_class(reference: str) -> Description:
    """Raises DocumentError."""
    result = subprocess.run(class_command(reference), input="", capture_output=True, text=True, errors="replace")
    if result.returncode or not result.stdout:
        cause = result.stderr.strip().rpartition("\n")[2] or "the module exits when it is imported"
        raise DocumentError(f"{reference}: cannot load a Pydantic model: {cause}")
    schema, class_only = json.loads(result.stdout)
    return Description(Source.json_schema(schema), class_only)


def class_schema(reference: str) -> Source:
    return describe_class(reference).schema


def _importable(file: Path) -> tuple[Path, str]:
    """The folder that holds the file's outermost package, and the file's module name."""
    folder = next(each for each in file.parents if not (each / "__init__.py").exists())
    return folder, ".".join(file.relative_to(folder).with_suffix("").parts)
