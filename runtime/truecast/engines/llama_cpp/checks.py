"""What `truecast doctor` checks of llama.cpp."""

import importlib
import platform
from collections.abc import Iterator
from importlib.metadata import requires, version

from packaging.requirements import Requirement

from truecast.engines.checks import EngineChecks, Finding, failure, ok, warning

_PACKAGE = "llama-cpp-python"
_BUILD_IT = "use the llama.cpp image, or run `make llama-cpp`"


class LlamaCppChecks(EngineChecks):
    def installation(self) -> Iterator[tuple[str, Finding]]:
        yield "llama.cpp", check_build()


def check_build() -> Finding:
    (declared,) = {each.specifier for each in map(Requirement, requires("truecast") or ()) if each.name == _PACKAGE}
    if not declared.contains(release := version(_PACKAGE)):
        return failure(f"{_PACKAGE} is {release}, whose C API may differ", f"install {_PACKAGE}{declared}")
    try:
        library = importlib.import_module("truecast.engines.llama_cpp.library")
        features, gpus = library.features(), library.count_gpus()
    except Exception as error:
        return failure(f"it cannot be loaded ({error})", _BUILD_IT)
    found = f"{_PACKAGE} {release}, {gpus} GPUs, {features}"
    if platform.machine() == "x86_64" and "AVX2" not in features:
        return warning(found, f"without AVX2 it is several times slower; if this CPU has it, {_BUILD_IT}")
    return ok(found)
