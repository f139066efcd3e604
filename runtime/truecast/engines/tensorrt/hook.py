"""Patches TensorRT-LLM's classes as a rank imports them.

The engine starts each rank as a fresh interpreter, which a patch made in the server would not reach. So
truecast_hook.pth calls `install` as Python starts, but only in processes that have FOLDER_VARIABLE set.
"""

import functools
import os
import sys
from collections.abc import Callable, Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any, NoReturn

from truecast.engines.tensorrt.names import MATCHER_MODULE, NO_CODE_VARIABLE


def install() -> None:
    if _Finder not in map(type, sys.meta_path):  # Python may run a .pth file twice
        sys.meta_path.insert(0, _Finder())


def refuse_code(dynamic_module_utils: Any) -> None:
    """Patch Transformers to refuse a model's own code, all of which it fetches through get_cached_module_file."""

    def refuse(source: object, *_: object, **__: object) -> NoReturn:
        # PermissionError is an OSError, so Transformers treats optional code as absent.
        raise PermissionError(f"the code in {source} is not run unless you set spec.trustRemoteCode")

    dynamic_module_utils.get_cached_module_file = refuse


def _patch_transformers(module: ModuleType) -> None:
    if NO_CODE_VARIABLE in os.environ:
        refuse_code(module)


def _patch_method(class_name: str, method: str, action: str, module: ModuleType, *, before: bool = False) -> None:
    """Patch the method to also call the function `action` of rank.py with its instance.

    rank.py is imported only at that point, because it is slow to import. The class is changed in place, because other
    modules import it by name.
    """
    owner = getattr(module, class_name, None)
    if (original := getattr(owner, method, None)) is None or owner is None:
        return

    def act(instance: object) -> None:
        try:
            from truecast.engines.tensorrt import rank

            getattr(rank, action)(instance)
        except Exception as error:  # The server notices that no report came; the rank must still start.
            print(f"Truecast's hook failed in {class_name}.{method}: {error!r}", file=sys.stderr)

    @functools.wraps(original)
    def patched(instance: object, *args: Any, **kwargs: Any) -> Any:
        if before:
            act(instance)
        result = original(instance, *args, **kwargs)
        if not before:
            act(instance)
        return result

    setattr(owner, method, patched)


_PATCHES: dict[str, Callable[[ModuleType], None]] = {
    MATCHER_MODULE: functools.partial(_patch_method, "XGrammarMatcherFactory", "__init__", "attach"),
    "tensorrt_llm._torch.pyexecutor.model_engine": functools.partial(
        _patch_method, "PyTorchModelEngine", "__init__", "expose_vocabulary_size"
    ),
    "tensorrt_llm._torch.pyexecutor.py_executor": functools.partial(
        _patch_method, "PyExecutor", "start_worker", "watch_executor", before=True
    ),
    "transformers.dynamic_module_utils": _patch_transformers,
}


class _Finder(MetaPathFinder):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _PATCHES:
            return None
        spec = PathFinder.find_spec(name, path, target)
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _PatchingLoader(name, spec.loader.path)
        return spec


class _PatchingLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _PATCHES[self.name](module)
