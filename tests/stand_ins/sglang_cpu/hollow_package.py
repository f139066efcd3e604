"""Makes a package in which every module and name can be imported."""

import importlib.abc
import importlib.machinery
import sys
from unittest.mock import MagicMock


class Hollow(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, package, on_call):
        self.package, self.on_call = package, on_call

    def find_spec(self, name, path, target=None):
        if name.startswith(f"{self.package}."):
            return importlib.machinery.ModuleSpec(name, self, is_package=True)
        return None

    def exec_module(self, module):
        def missing(name):
            if name.startswith("__"):
                raise AttributeError(name)
            return MagicMock(name=f"{module.__name__}.{name}", side_effect=self.on_call)

        module.__getattr__ = missing


def hollow_out(package, on_call=None):
    finder = Hollow(package, on_call)
    sys.meta_path.append(finder)
    finder.exec_module(sys.modules[package])
