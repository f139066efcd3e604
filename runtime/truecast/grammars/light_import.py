"""Imports XGrammar without torch and Transformers, for a process that only compiles.

XGrammar imports both for helpers that a compiler never calls. They would be most of that process's start and memory.
"""

import importlib
import importlib.util
import sys
from types import ModuleType

_UNUSED = ("torch", "transformers")


class _Placeholder(ModuleType):
    """Each of its names is an empty class, which is enough for an annotation, a base class or a constant."""

    def __getattr__(self, name: str) -> type:
        if name.startswith("__"):
            raise AttributeError(name)
        return type(name, (), {"__init__": lambda *_, **__: None})


def import_xgrammar() -> None:
    if any(name in sys.modules for name in _UNUSED):
        return
    try:
        sys.modules.update(dict.fromkeys(_UNUSED))  # type: ignore[arg-type]
        if importlib.util.find_spec("tvm_ffi"):  # its bindings use torch unless importing that fails
            importlib.import_module("tvm_ffi")
        sys.modules.update({name: _Placeholder(name) for name in _UNUSED})
        importlib.import_module("xgrammar")
    finally:
        for name in _UNUSED:
            del sys.modules[name]
