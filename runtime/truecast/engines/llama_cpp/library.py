"""What the whole process shares of llama.cpp: its backends, its devices, its log and its failed assertions."""

import contextlib
import ctypes
import functools
import logging
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import llama_cpp

from truecast.engines.interface import EngineError

_ERROR, _CONTINUED = 4, 5
_LEVELS = {3: logging.WARNING, _ERROR: logging.ERROR}
# The library takes its cache for one context, which it is not. The others tell what was asked for.
_HARMLESS = re.compile("n_ctx_seq|using full-size SWA cache|tensor overrides to CPU")
_GPU_TYPES = (1, 2)  # of ggml_backend_dev_type: with memory of its own, and integrated

logger = logging.getLogger(__name__)


class _Listener:
    """The library calls these from its own threads."""

    def __init__(self) -> None:
        self.on_crash: Callable[[str], None] = lambda _: None
        self.errors: list[str] | None = None
        self._level = 0
        self.log = llama_cpp.llama_log_callback(self._log)
        self.abort = ctypes.CFUNCTYPE(None, ctypes.c_char_p)(self._abort)

    def _log(self, level: int, text: bytes, _: object) -> None:
        self._level = self._level if level == _CONTINUED else level
        if line := text.decode(errors="replace").strip():
            logger.log(logging.DEBUG if _HARMLESS.search(line) else _LEVELS.get(self._level, logging.DEBUG), line)
            if self._level == _ERROR and self.errors is not None:
                self.errors.append(line)

    def _abort(self, text: bytes) -> None:
        place, _, cause = text.decode(errors="replace").partition(": ")
        self.on_crash(f"llama.cpp failed in {Path(place).name}: {cause.strip()}")


_listener = _Listener()


def start(on_crash: Callable[[str], None]) -> None:
    """Call it before any other use. After a failed assertion, the library calls `on_crash` and ends the process."""
    _listener.on_crash = on_crash
    _load_backends()


@contextlib.contextmanager
def collected_errors() -> Iterator[list[str]]:
    """A function that fails returns only NULL, and logs why."""
    _listener.errors = []
    try:
        yield _listener.errors
    finally:
        _listener.errors = None


def load_model(file: Path, params: Any) -> Any:
    """It finds the further parts of a split model itself. Raises EngineError."""
    with collected_errors() as errors:
        model = llama_cpp.llama_model_load_from_file(os.fsencode(file), params)
    if not model:
        raise EngineError(f"llama.cpp cannot load {file.name}: {'; '.join(errors[:2])}")
    return model


def gpus() -> list[int]:
    """The library's handle of each GPU that it can use."""
    _load_backends()
    devices = (_function("dev_get", ctypes.c_void_p)(ctypes.c_size_t(at)) for at in range(_function("dev_count")()))
    return [device for device in devices if _function("dev_type")(ctypes.c_void_p(device)) in _GPU_TYPES]


def count_gpus() -> int:
    return len(gpus())


def free_bytes(gpu: int) -> int:
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    _function("dev_memory", None)(ctypes.c_void_p(gpu), ctypes.byref(free), ctypes.byref(total))
    return free.value


def host_buffer_type() -> int:
    return int(_function("cpu_buffer_type", ctypes.c_void_p)())


def features() -> str:
    """The vector instructions and the GPU architectures that the loaded backends were built for."""
    _load_backends()
    return " ".join(llama_cpp.llama_print_system_info().decode().replace(" = 1 |", "").split())


@functools.cache
def _load_backends() -> None:
    """A portable build has a backend for each generation of CPUs, of which the best that can run here is loaded."""
    llama_cpp.llama_log_set(_listener.log, None)
    llama_cpp.llama_cpp._lib.ggml_set_abort_callback(_listener.abort)
    _function("load_all_from_path", None)(os.fsencode(llama_cpp.llama_cpp._base_path))
    if not _function("reg_count")():  # the library would go on to load one from the working directory
        raise EngineError("llama.cpp has no backend that runs on this CPU")
    llama_cpp.llama_backend_init()


def _function(name: str, returns: Any = ctypes.c_int) -> Any:
    """The Python package binds none of ggml's functions."""
    function = llama_cpp.llama_cpp._lib[f"ggml_backend_{name}"]
    function.restype = returns
    return function
