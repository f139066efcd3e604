"""Stops TensorRT-LLM from running a checkpoint's code. It always passes trust_remote_code=True to Transformers.

The checkpoint's folder may be read-only or shared, so the engine is given a new folder with only the data files.
"""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from truecast.engines.interface import EngineError
from truecast.engines.tensorrt.hook import refuse_code
from truecast.engines.tensorrt.names import NO_CODE_VARIABLE

_DATA = frozenset({".json", ".safetensors", ".txt", ".model", ".jinja", ".tiktoken"})
_PICKLED_WEIGHTS = frozenset({".bin", ".pt", ".pth"})


def link_data(checkpoint: Path, target: Path) -> bool:
    """Fill a new folder with links to the checkpoint's data files, and copies of its configs without `auto_map`.

    Returns whether any config referred to code. Raises EngineError and OSError.
    """
    files = list(_files(checkpoint))
    suffixes = {file.suffix for file in files}
    if suffixes & _PICKLED_WEIGHTS and ".safetensors" not in suffixes:
        raise EngineError(
            f"{checkpoint} has only pickled weights, which can hold code: "
            "convert them to safetensors, or set spec.trustRemoteCode if you trust them"
        )
    target.mkdir()
    named_code = False
    for file in files:
        if file.suffix in _DATA:
            destination = target / file.relative_to(checkpoint)
            destination.parent.mkdir(parents=True, exist_ok=True)
            if file.match("*config*.json"):  # only configs, since auto_map could be a token in a vocabulary file
                named_code |= _copy_config(file, destination)
            else:
                destination.symlink_to(file.absolute())
    return named_code


@contextlib.contextmanager
def code_refused() -> Iterator[None]:
    """Make Transformers refuse to import a model's code, in this process and in ranks that start inside the block.

    A config can take a part of the model from another repository, whose files `link_data` does not filter.
    """
    from transformers import dynamic_module_utils

    original = dynamic_module_utils.get_cached_module_file
    refuse_code(dynamic_module_utils)
    os.environ[NO_CODE_VARIABLE] = "1"
    try:
        yield
    finally:
        os.environ.pop(NO_CODE_VARIABLE, None)
        dynamic_module_utils.get_cached_module_file = original


def _files(checkpoint: Path) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(checkpoint):
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        yield from (Path(folder, name) for name in names)


def _copy_config(source: Path, target: Path) -> bool:
    """Copy a config without its `auto_map` members, at any depth. Returns whether there were any."""
    left_out = False

    def without_auto_map(members: dict[str, Any]) -> dict[str, Any]:
        nonlocal left_out
        left_out |= bool(members.pop("auto_map", None))
        return members

    content = source.read_bytes()
    with contextlib.suppress(ValueError):  # a file that is not JSON refers to no code, so it is copied as is
        content = json.dumps(json.loads(content, object_hook=without_auto_map)).encode()
    target.write_bytes(content)
    return left_out
