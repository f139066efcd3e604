"""Patches TensorRT-LLM's matcher factory as a rank imports it.

The engine starts each rank as a fresh interpreter, which a patch made in the server would not reach. So
truecast_hook.pth calls `install` as Python starts, in those processes only that have FOLDER_VARIABLE set.
"""

import functools
import os
import sys
from collections.abc import Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

FOLDER_VARIABLE = "TRUECAST_HOOK_FOLDER"
PATCHED_MODULE = "tensorrt_llm._torch.pyexecutor.grammar_matcher"


def install() -> None:
    if _Finder not in map(type, sys.meta_path):  # Python may run a .pth file twice
        sys.meta_path.insert(0, _Finder())


class _Finder(MetaPathFinder):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != PATCHED_MODULE:
            return None
        spec = PathFinder.find_spec(name, path, target)
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _PatchingLoader(name, spec.loader.path)
        return spec


class _PatchingLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        if factory_class := getattr(module, "XGrammarMatcherFactory", None):
            _patch(factory_class)


def _patch(factory_class: Any) -> None:
    """In place, because other modules import the class by name."""
    original = factory_class.__init__

    @functools.wraps(original)
    def initialize(factory: object, *args: Any, **kwargs: Any) -> None:
        original(factory, *args, **kwargs)
        try:
            from truecast.engines.tensorrt.rank import attach

            attach(factory, Path(os.environ[FOLDER_VARIABLE]))
        except Exception as error:  # The server notices that no report came; the rank must still start.
            print(f"Truecast's hook failed, so this rank compiles for itself: {error!r}", file=sys.stderr)

    factory_class.__init__ = initialize
